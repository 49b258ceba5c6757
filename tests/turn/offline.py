"""The real engine and archive in this process, with a scripted server that counts and refuses as a real one does."""

import json
import random
import re
from dataclasses import dataclass

from mitmproxy_mnemonic.server.client import Overflow, Server
from mitmproxy_mnemonic.server.counter import Counter
from mitmproxy_mnemonic.server.model import Model, Template
from mitmproxy_mnemonic.turn.engine import Engine
from mitmproxy_mnemonic.turn.settings import Settings
from mitmproxy_mnemonic.wire.events import CallArguments, CallStart, Finish, Reasoning, Text, Usage
from mitmproxy_mnemonic.wire.routes import DIALECTS
from mitmproxy_mnemonic.wire.upstream import chat_message, message_of
from tests.rig import NOTES, TOOLS, Reply, calls, text_of, tool_call

TEMPLATE = Template(per_message=5, per_result=12, per_call=15, specials=("</tool_response>", "[INST]"))
WORDS = re.findall(r"[a-z]{4,}", NOTES)


def count(text):
    return (len(text) + 3) // 4


def lines(seed, tokens, *planted):
    """Text of about this many tokens, in which no line repeats."""
    pick = random.Random(seed)
    rows = [f"{seed}.{n} " + " ".join(pick.choices(WORDS, k=5)) for n in range(max(1, tokens // 10))]
    return "\n".join([*rows[: len(rows) // 2], *planted, *rows[len(rows) // 2 :]])


@dataclass
class Seen:
    purpose: str
    body: dict
    tokens: int

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return "\n".join(map(text_of, self.messages))


class ScriptedServer(Server):
    def __init__(self, window, template=TEMPLATE, kind="vllm"):
        super().__init__("http://127.0.0.1:9")
        self.known = Model(name="m", kind=kind, window=window, identity="m", counter=Counter(count), template=template)
        self.window, self.inflation, self.notes = window, 1.0, NOTES
        self.reserves_max_tokens = False
        self.queue, self.seen, self.refused = [], [], 0

    async def model(self, name, auth):
        return self.known

    async def chat(self, model, body, auth, purpose):
        body = json.loads(body)
        tokens = int(self.inflation * self._count(body))
        if self.reserves_max_tokens and tokens + body["max_tokens"] > self.window:
            raise Overflow("too long with max_tokens", tokens, self.window)
        if tokens >= self.window:
            self.refused += 1
            if not model.truncates:
                raise Overflow("too long", tokens, self.window)
            yield [Text("an answer to half a prompt"), Finish("stop", Usage(self.window - 300, 0, 1))]
            return
        self.seen.append(Seen(purpose, body, tokens))
        words = {"notes": self.notes, "warm": ""}[purpose] if purpose in ("notes", "warm") else self.queue.pop(0)
        reply = Reply.of(words(self.seen[-1]) if callable(words) else words)
        yield [Reasoning(reply.reasoning)] * bool(reply.reasoning) + [Text(reply.content)] * bool(reply.content)
        for index, call in enumerate(reply.calls):
            arguments, size = call["function"]["arguments"], reply.piece or 4000
            yield [CallStart(index, call["id"], call["function"]["name"])]
            for start in range(0, len(arguments), size):
                yield [CallArguments(index, arguments[start : start + size])]
        yield [Finish(reply.finish or ("tool_calls" if reply.calls else "stop"), Usage(tokens, 0, 1))]

    def _count(self, body):
        messages = body["messages"]
        last_user = max(i for i, message in enumerate(messages) if message["role"] == "user")
        total = count(json.dumps(body.get("tools", []))) + 60
        for index, message in enumerate(messages):
            content = message["content"] if isinstance(message["content"], str) else text_of(message) + "x" * 4000
            total += count(content) + (12 if message["role"] == "tool" else 5)
            total += count(message.get("reasoning_content", "")) * (index > last_user)
            total += sum(15 + count(call["function"]["arguments"]) for call in message.get("tool_calls", []))
        return total


class Bench:
    def __init__(self, folder, window=8192, template=TEMPLATE, kind="vllm", **settings):
        self.server = ScriptedServer(window, template, kind)
        self.settings = Settings("http://127.0.0.1:9", folder, **settings)
        self.engine = Engine(self.settings, self.server)

    def restart(self):
        self.engine.close()
        self.engine = Engine(self.settings, self.server)

    def chat(self, **options):
        return Chat(self, **options)


class Chat:
    """An agent. Each method takes the replies that the model is to give, and returns the last prompt it saw."""

    def __init__(self, bench, system="You are a coding agent.", tools=TOOLS, session="", max_tokens=32000):
        self.bench, self.tools, self.max_tokens = bench, tools, max_tokens
        self.headers = {"x-session-id": session} if session else {}
        self.history = [{"role": "system", "content": system}]

    def fork(self, length=None):
        other = Chat(self.bench, tools=self.tools)
        other.headers, other.history = self.headers, json.loads(json.dumps(self.history[:length]))
        return other

    async def send(self, *replies):
        server, engine = self.bench.server, self.bench.engine
        server.queue, self.events = list(replies or ["Done."]), []
        body = {"messages": self.history, "max_tokens": self.max_tokens} | ({"tools": self.tools} if self.tools else {})
        with engine.serving():
            step = await engine.begin(DIALECTS["chat"].read(json.dumps(body).encode(), self.headers), {})
            await step.run(self.events.extend)
        self.report, self.reply = step.report(), message_of(self.events)
        self.history.append(chat_message(self.reply))
        return server.seen[-1]

    async def ask(self, text, *replies):
        self.history.append({"role": "user", "content": text})
        return await self.send(*replies)

    async def answer(self, outputs, *replies):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        for call, output in zip(self.history[-1]["tool_calls"], outputs, strict=True):
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        return await self.send(*replies)

    async def run(self, request, command, output):
        await self.ask(request, calls(tool_call("bash", command=command)))
        return await self.answer(output)

    async def bury(self, turns=6, tokens=2000):
        for _ in range(turns):
            number = len(self.history)
            seen = await self.run(f"Next, step {number}.", f"./step {number}", lines(number, tokens))
        return seen

    async def recall(self, **arguments):
        """What the model gets for this call, asked on a branch of its own."""
        seen = await self.fork().ask("Go on.", calls(tool_call("recall", **arguments)), "Done.")
        return seen.messages[-1]["content"]

    async def pause(self):
        await self.bench.engine.idle.settled()
