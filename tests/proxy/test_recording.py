"""`mitmdump -w`, and what can be done with the file afterwards."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mitmproxy_mnemonic.proxy import recordings
from mitmproxy_mnemonic.proxy.flows import attach
from tests.flows.record import FLOWS
from tests.flows.replaying import assert_replays, replay
from tests.flows.sessions import KEY, pause_for, scenes_in
from tests.flows.work import BUILD_ID, MODULES, QUESTION, Work, source
from tests.rig import NOTES, Agent, AgentError, Proxy, Reply, tool_call, wait_until


@pytest.fixture
def stage(start_stage):
    return start_stage(window=8192)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.flow"


def test_a_flow_grows_with_the_window_and_not_with_the_history(stage, start_proxy, path):
    proxy = start_proxy(stage, "-w", path, notes="off", auto_recall="false")
    agents = [Agent(proxy.url, api, headers={"x-session-id": api}) for api in ("chat", "messages")]
    for turn in range(30):
        for agent in agents:
            if turn:  # as agents do to their reminders
                agent.history[1]["content"] = f"<system-reminder>Turn {turn}.</system-reminder>Hello."
            agent.ask(source(f"{agent.dialect.path} {turn}", 40) if turn else "Hello.")
    proxy.stop()
    flows = [recorded.flow for recorded in scenes_in(path) if recorded.scene.path]
    sizes = [len(flow.request.content) + len(flow.metadata["mnemonic"]) for flow in flows]
    assert max(sizes) < len(agents[0].body()) / 4
    assert max(sizes[40:]) < 1.3 * max(sizes[:20])
    assert_replays(path, 60)

    lines = proxy.log.splitlines()
    assert len([line for line in lines if " → " in line]) == 60
    assert len(lines) < 60 + 10


def test_a_request_without_tools_that_the_server_finds_too_long_is_repaired_and_replays(stage, start_proxy, path):
    proxy = start_proxy(stage, "-w", path, window=32768, notes="off")
    Agent(proxy.url, tools=[]).ask(source("billing", 600) + "\nSum this up.")
    proxy.stop()
    assert stage.of_kind("refused") and "Sum this up." in stage.answers[-1].text
    recorded = scenes_in(path)[0]
    assert recorded.scene.picture and json.loads(recorded.flow.request.content) == stage.answers[-1].body
    assert_replays(path)


def test_a_recording_can_begin_in_the_middle_of_a_conversation(stage, start_proxy, path):
    earlier = start_proxy(stage)
    agents = [Agent(earlier.url, headers={"x-session-id": name}) for name in ("pruning", "compacting")]
    for agent in agents:
        Work(stage, agent).build()
        Work(stage, agent).review(*MODULES[:6])
    agents[0].history[3]["content"] = "[Old output cleared]"
    agents[1].history[1:] = [{"role": "user", "content": "Summary: we reviewed some modules."}]
    agents[1].send()
    earlier.stop()

    proxy = start_proxy(stage, "-w", path, port=earlier.port)
    for agent in agents:
        Work(stage, agent).recall()
        assert BUILD_ID in stage.answers[-1].body["messages"][-1]["content"]
    proxy.stop()
    assert_replays(path, 2)

    flows = recordings.read(path)
    for recorded in recordings.runs_in(flows)[0].scenes:
        recorded.scene.origin = b""
        attach(recorded.flow, recorded.scene)
    recordings.write(path, flows)
    assert replay(path).exit_code == 1


def test_failures_and_interruptions_replay_and_hold_no_key(start_stage, start_proxy, path):
    notes_may_end = threading.Event()
    script = lambda _, purpose: Reply(NOTES, gate=notes_may_end) if purpose == "notes" else None  # noqa: E731
    stage = start_stage(window=8192, script=script)
    proxy = start_proxy(stage, "-w", path)
    other_key = "gateway-0123456789"
    agent = Agent(proxy.url, headers={"authorization": f"Bearer {KEY}", "x-gateway-token": other_key})
    work = Work(stage, agent)
    work.turn("Show the settings.", [(tool_call("bash", command="env"), f"API_KEY={KEY}")], f"The key is {KEY}.")
    assert KEY in stage.answers[-1].text
    work.review(*MODULES[:4])
    wait_until(lambda: stage.of_kind("notes"))
    work.turn("This calls the notes off.", [], "Yes.")
    notes_may_end.set()
    pause_for(path)()

    agent.history.append({"role": "user", "content": QUESTION})
    failures = [Reply(f"Bad key {KEY}", status=401), Reply("a" * 99, fail_after=2), Reply("a" * 99, drop_after=2)]
    for failure in failures:
        stage.say(failure)
        with pytest.raises(AgentError):
            agent.send()
    with pytest.raises(AgentError):
        agent.post(json.dumps({"messages": 7, "note": KEY}).encode())
    stage.say(Reply("a" * 999, delay=0.05, piece=1))
    with agent.events() as events:
        next(events)
    wait_until(lambda: "hung up" in proxy.log)

    never, asked = threading.Event(), len(stage.answers)
    stage.say(Reply("Too late.", gate=never))
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.send)
        wait_until(lambda: len(stage.answers) > asked)
        proxy.stop()

    assert stage.answers[-1].headers["x-gateway-token"] == other_key
    for key in (KEY, other_key):
        assert key not in proxy.log
        assert key.encode() not in path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600
    scenes = [recorded.scene for recorded in scenes_in(path)]
    assert any(scene.interrupted and scene.calls[-1].purpose == "notes" for scene in scenes if scene.calls)
    endings = [scene.failure.status if scene.failure else scene.interrupted for scene in scenes if scene.path]
    assert endings[-6:] == [401, 500, 502, 400, True, True]
    assert_replays(path)


def test_a_file_that_is_added_to_replays_with_each_runs_settings(stage, start_proxy, path):
    stage.backend.backend.props["model_path"] = "/nowhere.gguf"  # so the server has to count
    proxy = start_proxy(stage, "-w", f"+{path}", notes="always")
    work = Work(stage, Agent(proxy.url, "responses", stream=False))
    work.turn("Review them.", [step for module in MODULES[:6] for step in work.steps(module)], "Done.")
    assert stage.of_kind("notes")
    Agent(proxy.url, tools=None).ask("Give this a title.")
    proxy.stop()
    assert "counted by the server" in proxy.log
    proxy = start_proxy(stage, "-w", f"+{path}", notes="off", port=proxy.port)
    work.review(MODULES[6])
    proxy.stop()
    assert_replays(path, 17)


@pytest.mark.parametrize("flags", [[], ["-n"]])
def test_mitmproxys_own_replay_sends_each_request_as_it_was_recorded(start_stage, tmp_path, flags):
    stage, recorded = start_stage(), FLOWS / "receipts.flow"
    command = Proxy(stage, tmp_path / "data", "-C", recorded, *flags).command
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=60)
    flows = [flow for flow in recordings.read(recorded) if flow.request.path == "/v1/chat/completions"]
    sent = [call.body for call in stage.calls if call.path == "/v1/chat/completions"]  # not the start-up probes
    assert sent == [flow.request.json() for flow in flows]
