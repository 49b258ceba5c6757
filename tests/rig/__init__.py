"""Real parts for tests: models, llama-server, mitmdump, a scripted model and a small agent.

    def test_the_reply_arrives(stage, start_proxy):     # `stage` needs no llama-server; `real_stage` has one
        agent = Agent(start_proxy(stage, notes="off").url, api="messages", stream=True)
        stage.say(calls(tool_call("bash", command="ls")), "Two files.")
        assert agent.ask("List the files.").calls[0]["function"]["name"] == "bash"
        assert agent.answer("a.py b.py").content == "Two files."
        assert "a.py" in stage.answers[-1].text         # what the model was shown

Fixtures (tests/conftest.py), all stopped for you:
    stage, real_stage         a scripted model with a 32K window, without and with llama-server behind it
    start_stage(server=None, window=..., script=...)
    start_server(model=None, *flags, window=32768, slots=None)
    start_proxy(upstream, *mitmdump_args, data=None, **options)      window=8192 sets mnemonic_window
    llama_server              the program's path; skips the test where it is absent

Models are files, cached under .tools/: `models.tiny(hybrid=False, template=...)`, `models.says(*pieces)`,
`models.smollm2()`, `models.tokenizer_file()`. `LlamaServer`, `Proxy` and `Stage` are also context managers.
A `Reply` can be slow, silent or broken. `stage.script = lambda body, purpose: ...` chooses words by the request.
"""

from . import models
from .agent import TOOLS, Agent, AgentError, Answer, tool
from .processes import LlamaServer, Process, Proxy, find_llama_server, free_port, wait_until
from .replies import NOTES, Reply, calls, text_of, tool_call
from .stage import Call, Stage

__all__ = [
    "NOTES",
    "TOOLS",
    "Agent",
    "AgentError",
    "Answer",
    "Call",
    "LlamaServer",
    "Process",
    "Proxy",
    "Reply",
    "Stage",
    "calls",
    "find_llama_server",
    "free_port",
    "models",
    "text_of",
    "tool",
    "tool_call",
    "wait_until",
]
