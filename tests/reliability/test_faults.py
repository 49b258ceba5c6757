"""Real processes, and the things that go wrong around them."""

import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.rig import Agent, AgentError, Proxy, Reply, calls, tool_call, wait_until
from tests.rig.places import ROOT

from . import kills
from .work import Worker, children, obey, wait_for_end

SCRIPT = ROOT / "addon" / "mnemonic.py"
SMALL_DISK = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"']
BUGS = """
from mitmproxy_mnemonic.proxy import addon, keeper
from mitmproxy_mnemonic.turn import engine, step
from mitmproxy_mnemonic.wire import chat_writer

def spoil(owner, name):
    sound = getattr(owner, name)
    def spoilt(*arguments, **options):
        return 1 / 0 if open(__file__ + ".bug").read() == name else sound(*arguments, **options)
    setattr(owner, name, spoilt)

spoil(keeper.Keeper, "recorder")
spoil(addon, "check_access")
spoil(engine.Engine, "begin")
spoil(step.Step, "_prepare_server")
spoil(step.Step, "_remember")
spoil(step.Step, "_conclude")
spoil(chat_writer.ChatWriter, "write")
"""


@pytest.fixture
def stage(start_stage):
    return start_stage(window=8192, script=obey)


@pytest.fixture
def start_copy(stage, running, tmp_path):
    """A proxy whose script may be changed."""

    def start(text, *arguments):
        (script := tmp_path / "script.py").write_text(text)
        proxy = Proxy(stage, tmp_path / "data", *arguments, env={"PYTHONPATH": str(SCRIPT.parent)})
        proxy.command[proxy.command.index(SCRIPT)] = script
        return running.enter_context(proxy), script

    return start


def test_kills_lose_nothing_and_leave_no_worker(tmp_path):
    result = kills.run(tmp_path, 2)
    assert result["ids shown"] and (result["lost"], result["conversations"], result["integrity"]) == ([], 1, "ok")


@pytest.mark.skipif(not psutil.LINUX, reason="it needs a mount namespace, or to set another process's limits")
def test_a_full_disk_refuses_the_request_until_there_is_room(stage, running, tmp_path):
    proxy = Proxy(stage, tmp_path)
    can_mount = shutil.which("unshare") and not subprocess.run([*SMALL_DISK, tmp_path, "true"]).returncode
    proxy.command = [*SMALL_DISK, tmp_path, *proxy.command] if can_mount else proxy.command
    worker = Worker(running.enter_context(proxy), "full", clears=True).work(5, 2000)
    worker.step()

    make_room = (_fill_disk if can_mount else _limit_file_size)(proxy)
    asked = len(stage.answers)
    for _ in range(2):
        with pytest.raises(AgentError, match=r"507.*cannot write its archive.*disk"):
            worker.step(20_000)
    assert len(stage.answers) == asked

    make_room()
    assert worker.work(3).lost() == []


def _fill_disk(proxy):
    filler = Path(f"/proc/{proxy.child.pid}/root{proxy.data}/filler")  # only the proxy has the mount
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(17 << 20))
    return filler.unlink


def _limit_file_size(proxy):
    process = psutil.Process(proxy.child.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1 << 16, usual[1]))
    return lambda: process.rlimit(psutil.RLIMIT_FSIZE, usual)


def test_the_index_may_be_damaged_or_deleted_at_any_time(stage, start_proxy):
    proxy = start_proxy(stage)
    worker, index = Worker(proxy, "indexed", clears=True).work(6, 2000), proxy.data / "index"
    wanted = next(line for line in worker.outputs[3].splitlines() if line.startswith("seal3 "))
    wait_until(lambda: list(index.glob("*/seal")), 120)
    assert wanted in worker.recall(query="seal3")
    for segment in index.glob("*/*.seg"):
        segment.write_bytes(worker.random.randbytes(segment.stat().st_size))
    assert wanted in worker.recall(query=wanted.split()[-1])
    shutil.rmtree(index, ignore_errors=True)
    assert wanted in worker.recall(query="seal3 is")
    assert worker.work(1).lost() == []


def test_a_stream_outlives_a_reload_and_a_broken_script_lets_nothing_through(stage, start_copy, tmp_path):
    proxy, script = start_copy(SCRIPT.read_text(), "-w", tmp_path / "flows")
    worker = Worker(proxy, "reloaded", clears=True, headers={"authorization": "Bearer open-sesame"}).work(4, 2000)
    indexers = children(proxy)

    def reload(text):
        loads = proxy.log.count("loaded!")
        script.write_text(f"print('loaded!')\n{text}")
        wait_until(lambda: proxy.log.count("loaded!") > loads)

    for text in (SCRIPT.read_text(), "raise RuntimeError('a typo')"):
        gate = threading.Event()
        stage.say(calls(tool_call("recall", id="1"), content="Early.", piece=50), Reply("Late.", gate=gate))
        with worker.events(_asking(worker, "Stream it.")) as events:
            assert any("Early." in json.dumps(event) for event in events)
            reload(text)
            gate.set()
            rest = json.dumps(list(events))
            assert "Late." in rest and '"finish_reason": "stop"' in rest

    asked = len(stage.answers)
    with pytest.raises(AgentError, match=r"503.*script failed to load"):
        worker.step()
    assert len(stage.answers) == asked

    reload(SCRIPT.read_text())
    assert worker.work(1).lost() == [] and children(proxy) == indexers
    proxy.stop()
    wait_for_end(indexers)
    assert b"open-sesame" not in (tmp_path / "flows").read_bytes()


def _asking(agent, text):
    agent.history.append({"role": "user", "content": text})
    body = agent.body()
    agent.history.pop()
    return body


def test_a_bug_gives_an_error_and_never_an_unrewritten_request(stage, start_copy, tmp_path):
    (bug := tmp_path / "script.py.bug").write_text("")
    proxy, _ = start_copy(SCRIPT.read_text() + BUGS)
    for place in ("recorder", "check_access", "begin", "_prepare_server", "_remember", "write"):
        logged = proxy.log.count("ZeroDivisionError: ")
        bug.write_text(place)
        with pytest.raises(AgentError, match=r"Mnemonic.*log"):
            Agent(proxy).ask(f"Try {place}.")
        wait_until(lambda: proxy.log.count("ZeroDivisionError: ") > logged)  # noqa: B023
    for place in ("_conclude", ""):  # the reply is whole by then
        bug.write_text(place)
        assert Agent(proxy).ask("And now?").content == "Done."
    assert all("recall" in json.dumps(call.body["tools"]) for call in stage.answers)


def test_a_second_proxy_on_the_folder_stops_and_disturbs_nothing(stage, start_proxy):
    proxy = start_proxy(stage)
    worker, second = Worker(proxy, "first", clears=True).work(3), Proxy(stage, proxy.data)
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="Another Mnemonic is using"):
        starting = pool.submit(second.start)
        worker.work(3)
        starting.result()
    assert "Traceback" not in second.log and worker.work(1).lost() == []
