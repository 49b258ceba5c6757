"""Plays a conversation through a proxy into llama-server, with the words of the model scripted."""

import contextlib
import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.rig import NOTES, Agent, AgentError, LlamaServer, Reply, Stage, calls, models, text_of, tool_call
from tests.rig.backends import tokenize

from .contenders import PEER_NOTES
from .score import Step, lines_of, scorecard


@dataclass(frozen=True)
class Setting:
    window: int = 32768
    evaluate: bool = False  # otherwise prompts are only counted, which is several times faster
    hybrid: bool = False
    pause: float = 0.5
    restart_pause: float = 12
    slow_notes: float = 0


class Actor(Stage):
    """Says its cue. If the cue's values are out of view, it first calls recall, once."""

    def __init__(self, server, setting):
        super().__init__(server, dry=not setting.evaluate, script=self.speak)
        self.setting, self.cue, self.probe = setting, {}, {}

    def asks_for_notes(self, call):
        return super().asks_for_notes(call) or PEER_NOTES in text_of(call.body["messages"][-1])[:60]

    def speak(self, body, purpose):
        if purpose == "notes":
            return Reply(NOTES, silence=self.setting.slow_notes)
        recall = next((t["function"]["name"] for t in body.get("tools", []) if "recall" in t["function"]["name"]), None)
        if not recall or not self.probe.get("query"):
            return self.cue
        shown = "\n".join(map(text_of, body["messages"]))
        if all(value in shown for value in self.probe["expect"]):
            return self.cue
        search = tool_call(recall, query=self.probe.pop("query"))
        own = self.cue.get("tool_calls")
        return self.cue | {"tool_calls": [search, *own]} if own else calls(search)


def timed(agent, stage):
    """Sends the history. Returns the answer or error, the server's work meanwhile, and the seconds spent outside it."""
    body, start = agent.body(), time.perf_counter()
    try:
        answer = agent.post(body)
    except (AgentError, OSError) as error:
        answer = error
    end = time.perf_counter()
    work = [call for call in stage.calls[-50:] if call.end > start and call.start < end]
    busy, reached = 0.0, start
    for call in work:
        busy += max(0, min(call.end, end) - max(call.start, reached))
        reached = max(reached, min(call.end, end))
    return answer, work, end - start - busy


def pause(stage, quiet_s):
    """A person reads and types: the proxy may work until the server has been idle for `quiet_s`."""
    start = time.perf_counter()
    while (now := time.perf_counter()) < start + 30 + quiet_s:
        if now - max([start, *(call.end for call in stage.calls[-5:])]) >= quiet_s:
            return
        time.sleep(0.02)


def without_directions(entry):
    return {key: value for key, value in entry.items() if not key.startswith("x_")}


def tokens_in(message):
    """With an allowance for what the template adds."""
    functions = [call["function"] for call in message.get("tool_calls") or []]
    text = text_of(message | {"tool_calls": []}) + "".join(f["name"] + f["arguments"] for f in functions)
    return len(tokenize(message.get("reasoning_content", "") + text)) + 16 + 16 * len(functions)


def fault_in(answer, scripted):
    if isinstance(answer, Exception):
        return str(answer)
    said, wanted = Reply.of(answer.message()), Reply.of(scripted)
    if answer.finish != ("tool_calls" if wanted.calls else "stop"):
        return f"the reply ended with {answer.finish}"
    same_calls = [call["function"] for call in said.calls] == [call["function"] for call in wanted.calls]
    return None if same_calls and said.content.strip() == wanted.content.strip() else f"the reply was changed: {said}"


class Player:
    def __init__(self, script, stage, proxy):
        self.script, self.stage, self.proxy, self.setting = script, stage, proxy, stage.setting
        self.agent = Agent(proxy or stage, system=None, tools=script["tools"])
        self.steps, self.seen_lines = [], set()
        self.next = Step(new_tokens=len(tokenize(json.dumps(script["tools"]))))

    def play(self):
        for entry in self.script["messages"]:
            message = without_directions(entry)
            if message["role"] == "user":
                self.open_turn(entry)
            elif message["role"] == "tool":
                self.next.fresh |= lines_of(text_of(message))
            elif message["role"] == "assistant":
                if self.setting.hybrid:
                    message["reasoning_content"] = f"This is step {len(self.steps)}. I will check what to do next."
                self.request(message, entry.get("x_probe") or {})
                if self.steps[-1].error and not self.proxy:
                    break  # the history has outgrown the window for good
            self.agent.history.append(message)
            self.next.new_tokens += tokens_in(message)
        return self.steps

    def open_turn(self, entry):
        self.next.opens_turn = True
        if self.steps and self.setting.pause and self.proxy:
            pause(self.stage, self.setting.restart_pause if entry.get("x_restart") else self.setting.pause)
        if entry.get("x_new"):
            self.agent.history, self.seen_lines = self.agent.history[:1], set()
        if "x_system" in entry:
            self.agent.history[0] = {"role": "system", "content": entry["x_system"]}
        if entry.get("x_restart"):
            self.restart()

    def restart(self):
        """As after a reboot, both the server and the proxy start afresh."""
        processes = list(filter(None, [self.stage.server, self.proxy]))
        for process in reversed(processes):
            process.stop()
        self.stage.backend.cached = []
        for process in processes:
            process.start()
        self.next.after_restart = True

    def request(self, message, probe):
        step, self.next = self.next, Step()
        self.stage.cue, self.stage.probe = message, dict(probe)
        answer, step.calls, step.added_seconds = timed(self.agent, self.stage)
        self.seen_lines |= step.fresh
        step.error, step.probe, step.reply_tokens = fault_in(answer, message), probe, tokens_in(message)
        step.used = lines_of(text_of(message)) & self.seen_lines
        self.steps.append(step)


def measure(script, contender, setting):
    """Returns the scorecard and the steps."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (slots := folder / "slots").mkdir()
        options = {"window": setting.window, "slots": slots if setting.evaluate else None, "threads": 2}
        server = stack.enter_context(LlamaServer(models.tiny(setting.hybrid), "-np", 1, "--cache-ram", 0, **options))
        stage = stack.enter_context(Actor(server, setting))
        proxy = stack.enter_context(contender(stage, folder) or contextlib.nullcontext())
        steps = Player(script, stage, proxy).play()
        resources = {
            "state_windows": round(size_of(slots) / (models.STATE_BYTES_PER_TOKEN * setting.window), 2),
            "memory_mb": proxy.memory_mb() if proxy else 0,
        }
        return scorecard(steps, stage.calls) | resources, steps


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
