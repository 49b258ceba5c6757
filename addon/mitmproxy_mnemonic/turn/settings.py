"""What the user may choose."""

from dataclasses import dataclass
from pathlib import Path

NOTES_MODES = ("idle", "always", "off")


@dataclass(frozen=True)
class Settings:
    upstream: str
    data: Path
    slots: Path | None = None
    window: int = 0
    tokenizer: str = ""
    notes: str = "idle"
    state_limit: int = 8 << 30
    auto_recall: bool = True
