"""What is measured: our proxy, the peer, and no proxy. Each makes a process, or None, from (stage, folder)."""

import json
import subprocess
import sys

from tests.rig import Process, Proxy, free_port, models
from tests.rig.places import TOOLS_FOLDER

PEER_VERSION = "0.3.12"
PEER_NOTES = "handoff notes request]"  # how the peer's request for notes begins

# Its llama-server example, but saving sooner and counting tokens in process, which is faster.
_DEFAULT = {"slot_save": True, "autosave": True, "autosave_idle_s": 2, "mask_anchor": True, "mask_tool_args": True}
# Its 32K quick start, plus automatic recall.
_TUNED = _DEFAULT | {
    "auto_recall": True,
    "autosave_min_tokens": 4096,
    "keep_recent_tokens": 1600,
    "mask_target": 8000,
    "mask_trigger": 14000,
    "min_age_turns": 1,
    "min_batch_tokens": 2000,
}
# Every search feature that it has.
_SEARCH = _TUNED | {
    "auto_recall_max_tokens": 2000,
    "recall_flex": True,
    "recall_max_tokens": 6000,
    "recall_multi": True,
    "recall_struct": True,
    "recall_struct_max_tokens": 3500,
    "response_floor": 4096,
}
PRESETS = {"default": _DEFAULT, "tuned": _TUNED, "search": _SEARCH}


def ours(stage, folder):
    return Proxy(stage, folder / "data", slots=folder / "slots")


def no_proxy(stage, folder):
    return None


def peer(preset):
    def make(stage, folder):
        config, port = folder / "peer.json", free_port()
        config.write_text(json.dumps(PRESETS[preset] | {"slot_dir": str(folder / "slots")}))
        flags = ["--upstream", stage.url, "--port", port, "--data", folder / "data", "--config", config]
        return Process([_install_peer(), *flags, "--tokenizer", models.tokenizer_file()], port)

    return make


def _install_peer():
    """Mnemonic Proxy gets an environment of its own, as it needs an older `tokenizers`."""
    venv = TOOLS_FOLDER / f"peer-{PEER_VERSION}"
    program = venv / "bin" / "mnemonic-proxy"
    if not program.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
        packages = [f"mnemonic-proxy=={PEER_VERSION}", "tokenizers<1"]
        subprocess.run([*uv, "pip", "install", "--python", venv, *packages], check=True)
    return program
