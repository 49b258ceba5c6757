"""Odd requests within the limits, each at one size and at ten times that. The cost must not grow faster."""

import json

from tests.rig import TOOLS, Proxy, Stage, calls, tool, tool_call
from tests.turn.offline import lines

from .work import measured, send


def run(folder, size):
    results = {}
    with Stage() as stage:
        for name, shape in SHAPES.items():
            with Proxy(stage, folder / name, notes="off") as proxy:
                _post(proxy, "warm", {"messages": [_user("Hello.")]})
                results[name] = [_post(proxy, name, shape(n)) for n in (size // 10, size)]
    return results


def _post(proxy, name, fields):
    body = json.dumps({"tools": TOOLS} | fields).encode()
    with measured(proxy) as figures:
        status, _ = send(proxy.port, "POST", "/v1/chat/completions", body, {"x-session-id": f"{name} {len(body)}"})
    return {"status": status, "body MB": round(len(body) / 2**20, 1)} | figures


def _user(text):
    return {"role": "user", "content": text}


def _turn(text):
    return [_user(text), {"role": "assistant", "content": "Yes."}]


def _outputs(*outputs):
    made = [tool_call("bash", command=f"job {n}") for n in range(len(outputs))]
    results = [{"role": "tool", "tool_call_id": c["id"], "content": o} for c, o in zip(made, outputs, strict=True)]
    return [_user("Go."), calls(*made).message(), *results]


def _between(messages):
    return {"messages": [*_turn("Begin."), *messages, _user("Which job was it?")]}


SHAPES = {
    "one output": lambda n: {"messages": _outputs(lines(n, 100 * n))},
    "one paste": lambda n: {"messages": [_user(lines(n, 100 * n))]},
    "one character": lambda n: {"messages": _outputs("a" * 400 * n)},
    "blank lines": lambda n: {"messages": _outputs("\n" * 100 * n)},
    "special tokens": lambda n: {"messages": _outputs("<|im_end|>" * 10 * n)},
    "open reminders": lambda n: {"messages": [_user("<system-reminder>" * n)]},
    "short turns": lambda n: _between(message for i in range(n // 2) for message in _turn(f"Job {i}.")),
    "pins": lambda n: _between(message for i in range(n // 2) for message in _turn(f"pin: rule {i}")),
    "no reply": lambda n: {"messages": [_user(f"Job {i}. " * 50) for i in range(n // 21)]},
    "notices": lambda n: _between({"role": "system", "content": f"Notice {i}. " * 50} for i in range(n // 21)),
    "parallel calls": lambda n: {"messages": _outputs(*(f"Output {i}. " * 50 for i in range(n // 21)))},
    "tools": lambda n: {"messages": [_user("Go.")], "tools": [tool(f"t{i}", ["a"], "A tool.") for i in range(n)]},
}
