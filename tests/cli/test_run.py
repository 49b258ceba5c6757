import json
import os
import subprocess
import sys

import pytest

from mitmproxy_mnemonic.cli.agents import AGENTS, WINDOW

URL = "http://127.0.0.1:4321"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a program on PATH that prints how it was started. tests/agents runs the real ones."""

    def stand_in(name):
        program = tmp_path / "bin" / name
        program.parent.mkdir(exist_ok=True)
        report = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)])); sys.exit(7)"
        program.write_text(f"#!{sys.executable}\n{report}\n")
        program.chmod(0o700)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.defpath}")

    return stand_in


@pytest.mark.parametrize("name", AGENTS)
def test_the_printed_settings_start_the_agent_and_never_hold_the_key(mnemonic, folder, stand_in, monkeypatch, name):
    monkeypatch.setenv("LLAMA_API_KEY", "hush-1,hush-2")
    stand_in(name)
    script = mnemonic("run", name, "--url", "127.0.0.1:4321/v1/", "--print", "--", "-p", "it's $HOME")
    assert "hush" not in script
    assert URL in script
    assert "/v1/v1" not in script
    assert name == "claude" or str(WINDOW) in script  # Claude Code assumes a huge window by itself
    assert not folder.root.exists()
    args, env = json.loads(subprocess.run(["sh", "-c", script], capture_output=True).stdout)
    assert args[-2:] == ["-p", "it's $HOME"]
    assert "hush-1" in env.values()


@pytest.mark.parametrize(("name", "variable"), [("claude", "ANTHROPIC_API_KEY"), ("qwen", "OPENAI_API_KEY")])
def test_a_cloud_key_is_not_sent_to_the_local_server(folder, monkeypatch, name, variable):
    monkeypatch.setenv(variable, "cloud")
    assert "cloud" not in (os.environ | AGENTS[name].launch(URL, folder.root).env).values()


def test_settings_that_our_overlay_would_hide_are_carried_over(mnemonic, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"provider": {"mine": {}}}')
    config = json.loads(AGENTS["opencode"].launch(URL, folder.root).env["OPENCODE_CONFIG_CONTENT"])
    assert set(config["provider"]) == {"mine", "mnemonic"}

    system = tmp_path / "system.json"
    system.write_text('{"security": {"folderTrust": {"enabled": true}}}')
    monkeypatch.setenv("QWEN_CODE_SYSTEM_SETTINGS_PATH", str(system))
    (text,) = AGENTS["qwen"].launch(URL, folder.root).files.values()
    assert set(json.loads(text)["security"]) == {"folderTrust", "auth"}
    system.write_text("{broken")
    assert str(system) in mnemonic("run", "qwen", "--print", status=1)


def test_the_agent_takes_over_with_its_arguments_and_exit_status(folder, stand_in, stage, start_proxy):
    proxy = start_proxy(stage)
    stand_in("pi")
    command = [sys.executable, "-m", "mitmproxy_mnemonic.cli", "run", "pi", "--url", proxy.url, "--", "--print", "hi"]
    done = subprocess.run(command, capture_output=True)
    args, _ = json.loads(done.stdout)
    assert (done.returncode, args[-2:]) == (7, ["--print", "hi"])
    (extension,) = folder.root.glob("agents/*/*")
    assert str(extension) in args
    assert proxy.url in extension.read_text()
    assert extension.stat().st_mode & 0o777 == 0o600


def test_what_is_missing_is_named(mnemonic, stand_in, stage):
    stand_in("pi")
    assert "mnemonic serve" in mnemonic("run", "pi", "--url", stage.url, status=1)
    assert "npm install -g @openai/codex" in mnemonic("run", "codex", "--url", stage.url, status=1)
    assert "not an address" in mnemonic("run", "pi", "--url", "http://127.0.0.1:port", status=2)
