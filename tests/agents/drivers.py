"""Runs real agents without a terminal, in a home folder of their own and with nothing from our environment."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, field

from tests.rig.places import ROOT, TOOLS_FOLDER

PATH = os.pathsep.join([f"{TOOLS_FOLDER}/node/bin", f"{TOOLS_FOLDER}/agents/node_modules/.bin", os.environ["PATH"]])
USUAL_URL = "http://127.0.0.1:8080"


@dataclass(frozen=True)
class Driver:
    """What a test adds to the user's set-up: no prompts for permission, and no calls to the agent's vendor."""

    page: str
    shell_tool: str
    arguments: str
    resume: str
    env: dict = field(default_factory=dict)


DRIVERS = {
    "opencode": Driver(
        "opencode.md",
        "bash",
        "run --pure {resume}",
        "-c",
        {f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")}
        | {"npm_config_offline": "true"},
    ),
    "pi": Driver("pi.md", "bash", "{resume} -p", "-c", {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}),
    "codex": Driver(
        "codex.md",
        "exec_command",
        # Its sandbox needs kernel features that containers lack; the only commands are our own `cat`s.
        "-c sandbox_mode=danger-full-access -c check_for_update_on_startup=false -c analytics.enabled=false "
        "-c features.plugins=false -c features.apps=false exec --skip-git-repo-check {resume}",
        "resume --last",
    ),
    "claude": Driver(
        "claude-code.md",
        "Bash",
        "--allowedTools=Bash(cat:*) {resume} -p",
        "-c",
        {"DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    "qwen": Driver("qwen-code.md", "run_shell_command", "--yolo {resume} -p", "-c"),
}
QUIET_QWEN = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}


def is_installed(name):
    return shutil.which(name, path=PATH) is not None


def page_of(name):
    return (ROOT / "docs" / "agents" / DRIVERS[name].page).read_text()


def by_mnemonic_run(name, url, home):
    """The first command on the agent's page."""
    program, *words = shlex.split(_commands(page_of(name))[0])
    assert program == "mnemonic"
    mnemonic = ["env", f"PYTHONPATH={ROOT / 'addon'}", sys.executable, "-m", "mitmproxy_mnemonic.cli"]
    return [*mnemonic, *words, "--url", url, "--"]


def by_own_settings(name, url, home):
    """The settings file and the last command on the agent's page."""
    assert USUAL_URL in page_of(name)
    page = page_of(name).replace(USUAL_URL, url)
    for path, text in re.findall(r"`~/(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    return ["env", *shlex.split(_commands(page)[-1])]


def _commands(page):
    return re.findall(r"```sh\n(.*?)\n```", page, re.DOTALL)


class Session:
    """One conversation. Each turn is a new process, which resumes the one before."""

    def __init__(self, name, set_up, url, folder):
        self.driver, self.turns = DRIVERS[name], 0
        self.project, home, quiet = folder / "project", folder / "home", folder / "quiet-qwen.json"
        self.project.mkdir()
        home.mkdir()
        quiet.write_text(json.dumps(QUIET_QWEN))
        self.env = {"PATH": PATH, "HOME": str(home), "PWD": str(self.project), "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        self.env |= {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(quiet)} | self.driver.env
        self.command = set_up(name, url, home)

    def ask(self, text):
        """Returns what the agent printed."""
        arguments = self.driver.arguments.format(resume=self.driver.resume if self.turns else "").split()
        self.turns += 1
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*self.command, *arguments, text]
        with subprocess.Popen(command, cwd=self.project, env=self.env, start_new_session=True, **streams) as agent:
            try:
                printed, complaints = agent.communicate(timeout=300)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(agent.pid, signal.SIGKILL)
        assert agent.returncode == 0, (printed + complaints)[-3000:]
        return printed
