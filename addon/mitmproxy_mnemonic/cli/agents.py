"""How each coding agent is pointed at the proxy for one run.

Only flags, variables and overlay files of ours are used, so the user's own configuration and sessions stay as they
are. Every agent is told a huge window, which keeps its own compaction quiet. The key travels in the environment alone.
"""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

WINDOW = 10_000_000
REPLY = 32_000  # the proxy clamps this to the room that is left
PATIENCE_MS = 1_800_000  # a slow machine can read a prompt for many minutes
KEY = "MNEMONIC_KEY"
NO_KEY = "none"  # the agents refuse to start without one


class SettingsError(Exception):
    """Settings that our overlay has to build on cannot be read."""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    """The user's own arguments go after these."""
    env: dict[str, str]
    """To be added to the user's environment."""
    files: dict[Path, str] = field(default_factory=dict)

    def write_files(self) -> None:
        for path, text in self.files.items():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_text(text, encoding="utf-8")


@dataclass(frozen=True)
class Target:
    url: str
    folder: Path
    model: str
    key: str


@dataclass(frozen=True)
class Agent:
    package: str
    """Its name on npm."""
    configure: Callable[[Target], Launch]

    def launch(self, url: str, folder: Path, model: str = "local") -> Launch:
        """What to run, given the proxy's address (without /v1) and a folder for overlay files. Writes nothing."""
        return self.configure(Target(url.rstrip("/"), folder.absolute(), model, server_key() or NO_KEY))


def server_key() -> str:
    """Never OPENAI_API_KEY or ANTHROPIC_API_KEY: those belong to other servers."""
    return os.environ.get(KEY) or os.environ.get("LLAMA_API_KEY", "").split(",")[0]


def _opencode(to: Target) -> Launch:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "name": "Mnemonic",
        "options": {"baseURL": f"{to.url}/v1", "apiKey": f"{{env:{KEY}}}"},
        "models": {to.model: {"limit": {"context": WINDOW, "output": REPLY}}},
    }
    ours = {
        "model": f"mnemonic/{to.model}",
        "small_model": f"mnemonic/{to.model}",
        "compaction": {"auto": False, "prune": False},
        "provider": {"mnemonic": provider},
    }
    name = "OPENCODE_CONFIG_CONTENT"
    return Launch(["opencode"], {name: json.dumps(_overlay(name, os.environ.get(name, ""), ours)), KEY: to.key})


def _pi(to: Target) -> Launch:
    model = {
        "id": to.model,
        "name": to.model,
        "reasoning": True,
        "input": ["text"],
        "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
        "contextWindow": WINDOW,
        "maxTokens": REPLY,
        "compat": {"sendSessionAffinityHeaders": True},
    }
    provider = {"baseUrl": f"{to.url}/v1", "apiKey": f"${KEY}", "api": "openai-completions", "models": [model]}
    path = to.folder / "pi-mnemonic.js"
    extension = f'export default (pi) => pi.registerProvider("mnemonic", {json.dumps(provider, indent=2)});\n'
    return Launch(["pi", "--extension", str(path), "--model", f"mnemonic/{to.model}"], {KEY: to.key}, {path: extension})


def _codex(to: Target) -> Launch:
    provider = {
        "name": "Mnemonic",
        "base_url": f"{to.url}/v1",
        "wire_api": "responses",
        "env_key": KEY,
        "stream_idle_timeout_ms": PATIENCE_MS,
    }
    settings = {
        "model": to.model,
        "model_provider": "mnemonic",
        "model_context_window": WINDOW,
        "web_search": "disabled",  # a tool that only OpenAI's own servers run
        **{f"model_providers.mnemonic.{name}": value for name, value in provider.items()},
    }
    # JSON's strings and integers are TOML's too.
    flags = [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    return Launch(["codex", *flags], {KEY: to.key})


def _claude(to: Target) -> Launch:
    tiers = {f"ANTHROPIC_DEFAULT_{tier}_MODEL": to.model for tier in ("HAIKU", "SONNET", "OPUS")}
    env = {
        "ANTHROPIC_BASE_URL": to.url,
        "ANTHROPIC_API_KEY": "",
        "ANTHROPIC_MODEL": to.model,
        **tiers,
        "DISABLE_AUTO_COMPACT": "1",
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(PATIENCE_MS),
    }
    # The `env` of the user's settings beats the real environment, and --settings beats both.
    path = to.folder / "claude-mnemonic.json"
    files = {path: json.dumps({"env": env}, indent=2)}
    return Launch(["claude", "--settings", str(path)], {**env, "ANTHROPIC_AUTH_TOKEN": to.key}, files)


def _qwen(to: Target) -> Launch:
    generation = {"contextWindowSize": WINDOW, "streamIdleTimeoutMs": 0}
    ours = {
        "security": {"auth": {"selectedType": "openai"}},
        "outboundCorrelation": {"allowDynamicHeaderValues": True},
        "context": {"clearContextOnIdle": {"toolResultsThresholdMinutes": -1, "toolResultsTotalCharsThreshold": -1}},
        "model": {"generationConfig": {**generation, "customHeaders": {"x-session-id": "${session_id}"}}},
    }
    # Ours takes the place of the machine's settings file, so whatever an administrator put there is carried over.
    name = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
    usual = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
    system = Path(os.environ.get(name) or f"{usual}/settings.json")
    settings = _overlay(str(system), system.read_text(encoding="utf-8-sig") if system.exists() else "", ours)
    path = to.folder / "qwen-mnemonic.json"
    env = {name: str(path), "OPENAI_API_KEY": to.key, "QWEN_STREAM_MAX_LIFETIME_MS": str(4 * PATIENCE_MS)}
    argv = ["qwen", "--auth-type", "openai", "--openai-base-url", f"{to.url}/v1", "--model", to.model]
    return Launch(argv, env, {path: json.dumps(settings, indent=2)})


def _overlay(source: str, theirs: str, ours: dict[str, Any]) -> Any:
    try:
        return _merge(json.loads(theirs or "{}"), ours)
    except ValueError as error:
        raise SettingsError(f"{source} is not plain JSON, so its settings cannot be carried over: {error}") from error


def _merge(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merge(under.get(name), value) for name, value in over.items()}


AGENTS: dict[str, Agent] = {
    "opencode": Agent("opencode-ai", _opencode),
    "pi": Agent("@earendil-works/pi-coding-agent", _pi),
    "codex": Agent("@openai/codex", _codex),
    "claude": Agent("@anthropic-ai/claude-code", _claude),
    "qwen": Agent("@qwen-code/qwen-code", _qwen),
}
