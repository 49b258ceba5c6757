"""Builds conversations: plain Chat Completions JSON, with a few extra keys.

On an assistant message, `x_probe` names values that the model needs at that point and the recall
query it would try; with `foreign`, they belong to another conversation and must stay away.
On a user message, `x_restart` restarts the server first, `x_new` begins a new conversation and
`x_system` replaces the system prompt.
"""

import json
import random
import re
import string
from pathlib import Path
from pydoc_data.topics import topics

import click

from tests.rig import tool

SOURCES = Path(click.__file__).parent
READ_CAP = 50_000  # bytes in one page, as in opencode
TOOLS = {
    "bash": ["command"],
    "read": ["filePath", "offset"],
    "write": ["filePath", "content"],
    "edit": ["filePath", "oldString", "newString"],
    "grep": ["pattern"],
    "glob": ["pattern"],
    "task": ["prompt"],
    "todowrite": ["todos"],
    "webfetch": ["url"],
}


class Script:
    """Builds a conversation whose system prompt and tools weigh about what opencode's do."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        prose = " ".join(" ".join(topics[key] for key in sorted(topics)).split())
        self.messages = [{"role": "system", "content": "You are a coding agent. " + prose[:9000]}]
        self.tools = [
            tool(name, arguments, prose[9000 + 1800 * i :][:1800]) for i, (name, arguments) in enumerate(TOOLS.items())
        ]

    def json(self):
        return {"tools": self.tools, "messages": self.messages}

    def code(self, length=8):
        return "".join(self.random.choices(string.ascii_uppercase + string.digits, k=length))

    def user(self, text, **extra):
        self.messages.append({"role": "user", "content": text, **extra})

    def say(self, text, **extra):
        self.messages.append({"role": "assistant", "content": text, **extra})

    def call(self, name, output, **arguments):
        id = self.code(9)
        function = {"name": name, "arguments": json.dumps(arguments)}
        self.say("", tool_calls=[{"id": id, "type": "function", "function": function}])
        self.messages.append({"role": "tool", "tool_call_id": id, "content": output})

    def probe(self, name, question, expect, query):
        self.user(question)
        self.say("Done.", x_probe={"name": name, "expect": expect, "query": query})

    def read(self, path, text, cap=READ_CAP):
        lines, start = text.splitlines(), 0
        while start < len(lines):
            end, size = start, 0
            while end < len(lines) and (size := size + len(lines[end]) + 1) <= cap:
                end += 1
            page = "\n".join(f"{n + 1}: {lines[n]}" for n in range(start, end))
            more = f"(Use offset={end + 1} to continue.)" if end < len(lines) else "(End of file)"
            self.call("read", f"<path>{path}</path>\n{page}\n\n{more}", filePath=path, offset=start + 1)
            start = end

    def document(self, *modules):
        self.user(f"Read {' and '.join(modules)} in full, then document the public classes and functions.")
        outline = []
        for module in modules:
            self.read(f"click/{module}", text := (SOURCES / module).read_text())
            outline += re.findall(r"^(?:class|def) [A-Za-z].*", text, re.MULTILINE)
        page = "".join(f"```\n{line}\n```\nWhat it is for, and its main methods.\n\n" for line in outline)
        self.call("write", "Wrote file successfully.", filePath=f"docs/{modules[0][:-3]}.md", content=page)
        self.say("The document is written.")

    def develop(self, module, rounds):
        """Reads a module, then edits it again and again, running the tests in between."""
        path, text = f"click/{module}", (SOURCES / module).read_text()
        self.read(path, text)
        targets = [line for line in text.splitlines() if len(line.strip()) > 40]
        for line in self.random.sample(targets, min(rounds, len(targets))):
            self.call("edit", "Edit applied.", filePath=path, oldString=line, newString=line + "  # checked")
            cases = (f"tests/test_{module}::test_case_{self.random.randrange(999)} PASSED" for _ in range(40))
            self.call("bash", "\n".join(cases) + "\n40 passed", command="python -m pytest -v")
        self.say("The change is in and the tests pass.")

    def log(self, lines, *planted):
        verbs = ["checking", "resolving", "linking", "warming", "verifying", "mounting", "compiling"]
        nouns = ["cache", "schema", "worker pool", "toolchain", "fixtures", "queue", "index", "volume"]
        pick = self.random.choice
        rows = [f"{pick(verbs)} {pick(nouns)} ... ok ({self.random.randrange(900)} ms)" for _ in range(lines)]
        for line in planted:
            rows[self.random.randrange(lines // 5, lines * 4 // 5)] += "\n" + line
        return "\n".join(f"[{n:04}] {row}" for n, row in enumerate("\n".join(rows).splitlines()))


def load(path):
    """A recorded conversation. If it lacks a system prompt, it gets one and tools of a real agent's weight."""
    script, model = json.loads(path.read_text()), Script(0)
    if script["messages"][0]["role"] != "system":
        script["messages"].insert(0, model.messages[0])
        names = {t["function"]["name"].lower() for t in script["tools"]}
        for declared, weighty in zip(script["tools"], model.tools, strict=False):
            declared["function"]["description"] = weighty["function"]["description"]
        spare = [t for t in model.tools if t["function"]["name"] not in names]
        script["tools"] += spare[: max(0, len(model.tools) - len(script["tools"]))]
    return script
