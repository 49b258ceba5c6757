import signal
import socket
import subprocess
import sys

import psutil
import pytest

from mitmproxy_mnemonic.cli.launch import proxy_command, proxy_version
from tests.rig import Agent, Process, free_port, models, wait_until

SERVE = [sys.executable, "-m", "mitmproxy_mnemonic.cli", "serve"]


class Serve(Process):
    def ready(self):
        return proxy_version(self.url)


@pytest.fixture
def serve(folder, running, tmp_path):
    def serve(*args):
        port = free_port()
        return running.enter_context(Serve([*SERVE, "-p", port, "--set", f"confdir={tmp_path}", *args], port))

    return serve


@pytest.fixture
def with_model(llama_server, monkeypatch):
    monkeypatch.setenv("LLAMA_SERVER", llama_server)
    return ["--model", str(models.tiny()), "--server-args", "-t 1 -c 8192"]


def test_serve_archives_to_the_folder_that_the_other_commands_read(serve, stage, mnemonic):
    proxy = serve("--set", f"mnemonic_upstream={stage.url}")
    assert Agent(proxy).ask("Hello there.").content == "Done."
    (conversation,) = mnemonic("list", "--json")
    assert "Done." in mnemonic("show", conversation["id"])


def test_the_users_own_setting_replaces_ours():
    command = proxy_command({"mnemonic_data": "ours"}, ["--set", "mnemonic_data=theirs"])
    assert [arg for arg in command if "mnemonic_data" in arg] == ["mnemonic_data=theirs"]
    assert "--set=listen_host=127.0.0.1" in command


def test_a_model_is_served_with_saved_state_until_a_signal(serve, with_model, folder, mnemonic):
    proxy = serve(*with_model)
    assert "8,192" in mnemonic("check", "--url", proxy.url)
    Agent(proxy, max_tokens=2).ask("\n".join(f"line {n}" for n in range(600)))
    wait_until(lambda: mnemonic("stats", "--json")["saved_state_bytes"])
    assert [path for path in folder.root.rglob("*") if path.stat().st_mode & 0o077] == []
    children = psutil.Process(proxy.child.pid).children(recursive=True)
    assert len(children) >= 2
    proxy.child.send_signal(signal.SIGTERM)
    proxy.child.wait(30)
    assert [child for child in children if child.is_running()] == []


def test_the_server_stops_when_the_proxy_cannot_start(with_model, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        args = ["-p", str(taken.getsockname()[1]), "--set", f"confdir={tmp_path}"]
        # A server left behind would hold the pipe open.
        done = subprocess.run([*SERVE, *with_model, *args], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "in use" in done.stdout + done.stderr


def test_a_file_that_is_no_model_is_reported(with_model, mnemonic):
    assert "llama-server ended" in mnemonic("serve", "--model", __file__, status=1)


def test_what_is_missing_or_contradictory_is_named(mnemonic, monkeypatch, tmp_path):
    monkeypatch.setenv("LLAMA_SERVER", str(tmp_path / "absent"))
    assert "Install llama.cpp" in mnemonic("serve", "--model", __file__, status=1)
    assert "not both" in mnemonic("serve", "--model", __file__, "--hf", "a/b", status=2)
    assert "does not exist" in mnemonic("serve", "--model", tmp_path / "absent.gguf", status=2)
