"""Our options, and the settings that they add up to."""

from pathlib import Path
from urllib.parse import urlsplit

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader
from mitmproxy.exceptions import OptionsError
from mitmproxy.utils.human import parse_size

from ..memory.folder import default_root
from ..turn.settings import NOTES_MODES, Settings

DEFAULT_UPSTREAM = "http://127.0.0.1:8090"
LEAST_WINDOW = 2048


def declare(loader: Loader) -> None:
    add = loader.add_option
    add("mnemonic_upstream", str, "", f"The model server's address. Default: {DEFAULT_UPSTREAM}.")
    add("mnemonic_data", str, "", "The folder for the archive. Default: mnemonic in your user data folder.")
    add("mnemonic_slots", str, "", "The folder that llama-server was given as --slot-save-path. Turns on saved state.")
    add("mnemonic_state_limit", str, "8g", "Disk budget for saved state, such as 500m or 8g.")
    add("mnemonic_window", int, 0, "The model's window in tokens. Default: what the server says.")
    add("mnemonic_tokenizer", str, "", "A tokenizer.json or a Hugging Face name. Default: the server's own.")
    add("mnemonic_notes", str, "idle", "When the model writes handoff notes.", choices=NOTES_MODES)
    add("mnemonic_auto_recall", bool, True, "Attach archived lines that a request needs, without being asked.")
    add("mnemonic_key", str, "", "The API key that agents on other machines must send. Without it they are refused.")


def read_settings(reverse_target: str) -> Settings:
    """`reverse_target` is the address in the user's own `--mode reverse:...`, if any."""
    options = ctx.options
    if options.mnemonic_window and options.mnemonic_window < LEAST_WINDOW:
        raise OptionsError(f"mnemonic_window is in tokens, such as 32768, and at least {LEAST_WINDOW}.")
    slots = _path(options.mnemonic_slots) if options.mnemonic_slots else None
    if slots and not slots.is_dir():
        raise OptionsError(f"mnemonic_slots: {slots} is not a folder. Name the server's --slot-save-path.")
    return Settings(
        upstream=_url(options.mnemonic_upstream or reverse_target or DEFAULT_UPSTREAM),
        data=_path(options.mnemonic_data) if options.mnemonic_data else default_root(),
        slots=slots,
        window=options.mnemonic_window,
        tokenizer=options.mnemonic_tokenizer,
        notes=options.mnemonic_notes,
        state_limit=_size(options.mnemonic_state_limit),
        auto_recall=options.mnemonic_auto_recall,
    )


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _url(text: str) -> str:
    url = text.strip().rstrip("/")
    url = url if "://" in url else f"http://{url}"
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return url
    except ValueError:
        pass
    raise OptionsError(f"mnemonic_upstream must be an address such as {DEFAULT_UPSTREAM}, without a user name.")


def _size(text: str) -> int:
    try:
        size = parse_size(text.lower().replace(" ", "").removesuffix("b").removesuffix("i"))
    except ValueError:
        size = None
    if size is None or size < 0:
        raise OptionsError(f"mnemonic_state_limit must be a whole size such as 500m or 8g, not {text!r}.")
    return size
