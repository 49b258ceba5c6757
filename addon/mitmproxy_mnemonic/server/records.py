"""Our records of saved state, one JSON file for each conversation. Cheap to import, for the command line.

A record is the only way from the data folder to a state file, which lies in the server's folder.
"""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

STATE_NAME = re.compile(r"mnemonic-[0-9a-f]{8}-[0-9a-f]{12}\.bin")
_CONVERSATION = re.compile(r"[0-9a-f]{12}")


class Binding(msgspec.Struct, frozen=True):
    """Stands for the start of a chat request."""

    messages: int
    digest: str


class Record(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    size: int
    identity: str
    """Of the model."""
    binding: Binding
    tokens: int
    token_digest: str
    process: str
    task: int
    """The server's process, and its last task in the slot, at the time of saving."""
    save_ms: float
    read_ms: float
    """How long reading these tokens again would take; 0 if unknown."""
    used: float
    checksum: str = ""
    """Of the file. Empty if we may not read it."""


def read_records(records: Path) -> dict[str, Record]:
    """Leaves out whatever is damaged, or names a file that is not ours."""
    found = {}
    for file in records.glob("*.json"):
        with suppress(OSError, ValueError):
            record = msgspec.json.decode(file.read_bytes(), type=Record)
            if STATE_NAME.fullmatch(Path(record.path).name) and record.path.endswith(f"-{file.stem}.bin"):
                found[file.stem] = record
    return found


def write_record(records: Path, conversation: str, record: Record) -> None:
    records.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = _file(records, conversation)
    draft = file.with_suffix(".tmp")
    draft.touch(mode=0o600)
    draft.write_bytes(msgspec.json.encode(record))
    draft.replace(file)


def forget_states(records: Path, conversation: str) -> None:
    """Deletes a conversation's state file and its record. Raises `OSError` if the file has to stay."""
    file = _file(records, conversation)
    if record := read_records(records).get(conversation):
        Path(record.path).unlink(missing_ok=True)
    file.unlink(missing_ok=True)


def state_sizes(records: Path) -> dict[str, int]:
    """Bytes on disk, by conversation."""
    sizes = {}
    for conversation, record in read_records(records).items():
        with suppress(OSError):
            sizes[conversation] = Path(record.path).stat().st_size
    return sizes


def _file(records: Path, conversation: str) -> Path:
    if not _CONVERSATION.fullmatch(conversation):
        raise ValueError(f"{conversation!r} is not a conversation id")
    return records / f"{conversation}.json"
