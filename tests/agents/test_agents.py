"""Real agents, through real mitmdump, into real llama-server. Only the model's words are scripted."""

import json
import re
from itertools import pairwise

import pytest

from mitmproxy_mnemonic.cli.agents import AGENTS
from tests.agents.drivers import DRIVERS, Session, by_mnemonic_run, by_own_settings, is_installed, page_of
from tests.agents.tap import Tap
from tests.bench.conversation import Script
from tests.rig import calls, text_of, tool_call
from tests.rig.backends import tokenize
from tests.rig.places import ROOT

LOGS, LOG_LINES = 80, 70  # about 1,300 tokens in each
ERROR_EVENT = re.compile(rb'^(event: (error|response\.failed)|data: ?\{"error")', re.MULTILINE)


class Model:
    """Follows a plan for each turn. It knows no value: it can only repeat what its prompt holds."""

    def __init__(self, shell_tool):
        self.shell_tool, self.plan, self.prompts, self.noted = shell_tool, [], [], set()

    def __call__(self, body, purpose):
        tools = [tool["function"] for tool in body.get("tools", [])]
        self.shell = next((tool for tool in tools if tool["name"].endswith(self.shell_tool)), None)
        if purpose == "notes" or not self.shell or not self.plan:
            return None  # notes, or one of the agent's side requests, such as for a title
        self.prompts.append(body)
        return self.plan.pop(0)("\n".join(map(text_of, body["messages"])))

    def cat(self, name):
        def step(shown):
            arguments = dict.fromkeys(self.shell["parameters"]["required"], f"cat {name}")
            return calls(tool_call(self.shell["name"], **arguments), reasoning=f"Next comes {name}.")

        return step

    def recall(self, query):
        return lambda shown: calls(tool_call("recall", query=query), content="Let me look that up. ")

    def note(self, pattern, then):
        def step(shown):
            self.noted = set(re.findall(pattern, shown))
            return then(shown)

        return step

    def report(self, shown):
        return f"I saw: {sorted(self.noted)}"


def converse(session, model):
    """Turn 1 prints two values. After 100K tokens the model looks one up, and then the user asks for the other."""
    script = Script(1)
    build, mirror = f"BLD-{script.code()}", f"MIR-{script.code()}"
    setup = "\n".join([script.log(40, f"build id {build}"), script.log(40, f"mirror handle {mirror}")])
    (session.project / "setup.log").write_text(setup)
    for n in range(LOGS):
        (session.project / f"job{n}.log").write_text(script.log(LOG_LINES))
    reads = [model.cat(f"job{n}.log") for n in range(LOGS)]

    def turn(request, *plan):
        model.plan = list(plan)
        printed = session.ask(request)
        assert not model.plan, f"the agent stopped early: {printed}"
        return printed

    turn("Show the set-up log, then the first job logs.", model.cat("setup.log"), *reads[:40], lambda _: "All is well.")
    looking_up = [model.recall("mirror handle"), model.note(r"MIR-\w+", then=reads[-2])]
    assert mirror in turn("Go through the other job logs.", *reads[40:-2], *looking_up, reads[-1], model.report)
    assert build in turn("What was the build id?", model.note(r"BLD-\w+", then=model.report))
    assert setup not in "\n".join(map(text_of, model.prompts[-1]["messages"]))


def history_tokens(body):
    def strings(value):
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from strings(part)

    request = json.loads(body)
    return len(tokenize("\n".join(strings(request.get("messages") or request["input"]))))


def figures_of(tap, stage, model):
    steps = [call for call in stage.answers if any(call.body is body for body in model.prompts)]
    # A cut shrinks the prompt. Whatever else breaks the cache counts against us.
    between_cuts = [(before, call) for before, call in pairwise(steps) if call.prompt >= before.prompt]
    prompted, read = (sum(getattr(call, part) for _, call in between_cuts) for part in ("prompt", "read"))
    return {
        "requests": len(tap.exchanges),
        "failed": sum(e.status != 200 or bool(ERROR_EVENT.search(e.received)) for e in tap.exchanges),
        "refused": [call.refusal for call in stage.of_kind("refused")],
        "recalls_seen": sum(bool(re.search(rb'"name": ?"recall"', e.sent + e.received)) for e in tap.exchanges),
        "history_tokens": history_tokens(max((exchange.sent for exchange in tap.exchanges), key=len)),
        "largest_prompt": max(call.prompt for call in steps),
        "least_room": min(call.room for call in steps),
        "cuts": len(steps) - 1 - len(between_cuts),
        "cached": round(1 - read / prompted, 3),
        "read_twice": sum(max(0, before.prompt - (call.prompt - call.read)) for before, call in between_cuts),
    }


def cases():
    for name in DRIVERS:
        for set_up in (by_mnemonic_run, by_own_settings):
            always = (name, set_up) == ("opencode", by_mnemonic_run)
            yield pytest.param(name, set_up, id=f"{name}-{set_up.__name__}", marks=[] if always else pytest.mark.agents)


@pytest.mark.parametrize(("name", "set_up"), list(cases()))
def test_an_agent_works_far_beyond_the_window(name, set_up, start_server, start_stage, start_proxy, running, tmp_path):
    if not is_installed(name):
        pytest.skip(
            f"{name} is not installed: run scripts/install-tools {'opencode' if name == 'opencode' else 'agents'}"
        )
    model = Model(DRIVERS[name].shell_tool)
    # The second set-up only has to show that the page is right, so its prompts are counted and not evaluated.
    stage = start_stage(start_server(), script=model, dry=set_up is by_own_settings)
    tap = running.enter_context(Tap(start_proxy(stage)))

    converse(Session(name, set_up, tap.url, tmp_path), model)

    figures = figures_of(tap, stage, model)
    print(f"\n{name} {set_up.__name__}{' (cache modelled)' if set_up is by_own_settings else ''}: {figures}")
    assert (figures["failed"], figures["refused"], figures["recalls_seen"]) == (0, [], 0)
    assert figures["history_tokens"] > 100_000
    assert figures["least_room"] >= 2000
    assert figures["cached"] > 0.9


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_has_a_page_that_names_the_tested_version(name):
    versions = json.loads((ROOT / "tests" / "agents" / "package.json").read_text())["dependencies"]
    assert versions[AGENTS[name].package] in page_of(name)
