"""Starting the proxy, with and without a server."""

import subprocess
import time

import pytest

from tests.rig import Agent, AgentError, Proxy, Stage, free_port, wait_until


def failure_of(proxy):
    ended = subprocess.run(list(map(str, proxy.command)), capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and "Traceback" not in ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def test_it_waits_for_a_server_and_follows_its_window(start_proxy):
    port = free_port()
    proxy = start_proxy(f"http://127.0.0.1:{port}")
    with pytest.raises(AgentError, match=f"503.*llama-server.*--port {port}"):
        Agent(proxy).ask("Hello.")
    agent = Agent(proxy, max_tokens=32000)
    for window in (32768, 8192):
        with Stage(port=port, window=window) as stage:
            agent.ask("a line of a paste\n" * 3000)
            assert window // 3 < stage.answers[-1].prompt and not stage.of_kind("refused")
        time.sleep(0.5)  # no real server restarts faster
    wait_until(lambda: f"point your agent at {proxy.url}/v1" in proxy.log)


def test_a_reverse_mode_names_the_server(stage, running, tmp_path):
    proxy = Proxy(stage, tmp_path, "--mode", f"reverse:{stage.url}")
    proxy.command[proxy.command.index(f"mnemonic_upstream={stage.url}")] = "mnemonic_window=9000"
    running.enter_context(proxy)
    Agent(proxy, max_tokens=32000).ask("Hello.")
    assert 8000 < stage.answers[-1].body["max_tokens"] < 9000


def test_a_taken_port_is_explained(stage, tmp_path):
    assert "restart it with `--port 8090`" in failure_of(Proxy("http://127.0.0.1:9", tmp_path, port=stage.port))


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("upstream", "ftp://x", "mnemonic_upstream must be"), ("slots", "/no/such", "is not a folder")],
)
def test_a_bad_option_stops_it_with_the_cause(tmp_path, option, value, cause):
    proxy = Proxy("http://127.0.0.1:9", tmp_path, "--set", f"mnemonic_{option}={value}")
    proxy.command = [word for word in proxy.command if word != f"mnemonic_{option}=http://127.0.0.1:9"]
    proxy.command = [a for a, b in zip(proxy.command, [*proxy.command[1:], ""], strict=True) if not a == b == "--set"]
    assert cause in failure_of(proxy)
