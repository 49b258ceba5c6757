"""A real llama-server that dies, and saved state that is damaged or must go."""

import math
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from mitmproxy_mnemonic.server.records import read_records
from tests.rig import Agent, AgentError, Reply, calls, models, tool_call, wait_until
from tests.rig.places import ROOT
from tests.turn.offline import lines

from .work import Worker, obey


@pytest.fixture
def slots(tmp_path):
    return tmp_path / "slots"


@pytest.fixture
def server(start_server, slots):
    return start_server(models.tiny(hybrid=True), "-np", "1", window=8192, slots=slots)


def saved(proxy, beyond=0):
    """Waits for a state file with more tokens than `beyond`."""

    def find():
        records = read_records(proxy.data / "states").values()
        return next((record for record in records if record.tokens > beyond and Path(record.path).exists()), None)

    return wait_until(find, 60)


def test_a_server_that_dies_in_mid_stream_is_an_error_and_the_conversation_goes_on(server, start_proxy):
    agent = Agent(start_proxy(server), max_tokens=4000, ignore_eos=True, logit_bias=[[" river", 100]])
    agent.history.append({"role": "user", "content": "Talk."})
    with agent.events() as events:
        assert any("river" in str(event) for event in events)
        server.kill()
        assert "broke off" in list(events)[-1]["error"]["message"]
    with pytest.raises(AgentError, match=r"503.*cannot reach"):
        agent.send()
    server.start()
    agent.max_tokens = 2
    assert "river" in agent.send().content


@pytest.mark.skipif(not psutil.LINUX, reason="it sets another process's limits")
def test_a_server_that_dies_in_mid_save_leaves_the_last_file(server, slots, start_stage, start_proxy):
    stage = start_stage(server, script=obey)
    proxy = start_proxy(stage, slots=slots, notes="off")
    worker = Worker(proxy, "saving").work(1, 300)
    before = saved(proxy)
    (file,) = slots.iterdir()
    # The next file is larger, so the kernel kills the server in the middle of writing it.
    psutil.Process(server.child.pid).rlimit(psutil.RLIMIT_CORE, (0, 0))
    psutil.Process(server.child.pid).rlimit(psutil.RLIMIT_FSIZE, (before.size, before.size))
    worker.work(1, 300)
    assert server.child.wait(60) == -signal.SIGXFSZ
    wait_until(lambda: "Saving the server's state failed" in proxy.log and list(slots.iterdir()) == [file])
    server.start()
    worker.work(1, 300)
    assert "state restored" in proxy.log
    saved(proxy, before.tokens)
    assert list(slots.iterdir()) == [file] and worker.lost() == []


def test_damaged_or_deleted_state_is_never_restored_and_is_saved_again(server, slots, start_stage, start_proxy):
    def overwrite_the_middle(file):
        data = file.read_bytes()
        file.write_bytes(data[: len(data) // 2] + b"\xff" * 64 + data[len(data) // 2 + 64 :])

    stage = start_stage(server, script=obey)
    proxy = start_proxy(stage, slots=slots, notes="off")
    worker = Worker(proxy, "damaged").work(1, 200)
    for damage in (overwrite_the_middle, os.unlink):
        before = saved(proxy)
        damage(*slots.iterdir())
        server.kill()
        server.start()
        worker.work(1, 200)
        saved(proxy, before.tokens)
    assert "state restored" not in proxy.log
    shutil.rmtree(proxy.data / "states")
    worker.work(1, 200)
    saved(proxy)
    assert len(list(slots.iterdir())) == 1 and worker.lost() == []
    assert not any(file.stat().st_mode & 0o077 for file in [*slots.iterdir(), *proxy.data.rglob("*")])


def test_forgetting_during_a_reply_leaves_nothing(server, slots, start_stage, start_proxy):
    stage, gate = start_stage(server), threading.Event()
    proxy = start_proxy(stage, slots=slots)
    stage.say(calls(tool_call("recall", id="1")), Reply("A zebrafinch.", gate=gate))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(Agent(proxy).ask, lines("zebrafinch", 400))
        (index,) = wait_until(lambda: list(proxy.data.glob("index/*")), 120)
        env = os.environ | {"MNEMONIC_DATA": str(proxy.data), "PYTHONPATH": str(ROOT / "addon")}
        subprocess.run([sys.executable, "-m", "mitmproxy_mnemonic.cli", "forget", index.name, "--yes"], env=env)
        gate.set()
        assert reply.result().content == "A zebrafinch."
    wait_until(lambda: any(call.end < math.inf for call in stage.of_kind("slot") if "draft" in str(call.body)))
    Agent(proxy).ask(lines("heron", 400))  # its save comes after the other has been dealt with
    wait_until(lambda: read_records(proxy.data / "states").keys() - {index.name}, 60)
    files = [*slots.iterdir(), *proxy.data.rglob("*")]
    assert not [file for file in files if index.name in file.name]
    assert not [
        file for file in files if file.parent == proxy.data and file.is_file() and b"zebra" in file.read_bytes()
    ]
    assert "cannot write" not in proxy.log
