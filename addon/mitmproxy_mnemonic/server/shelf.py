"""The state files in the server's folder: one for each conversation, under one budget. All of it blocks."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh3_64, xxh32_hexdigest

from .records import STATE_NAME, Record, forget_states, read_records, state_sizes, write_record


class Shelf:
    def __init__(self, records: Path, slots: Path, limit_bytes: int) -> None:
        self._folder = records
        self._slots = slots.expanduser().absolute()
        self._limit = limit_bytes
        # Proxies with different data folders can share a server, and must leave each other's files alone.
        self._prefix = f"mnemonic-{xxh32_hexdigest(bytes(records.resolve()))}-"
        self.draft = self._slots / f"{self._prefix}draft.tmp"
        """Where the server writes. With one name, a folder that we cannot see gathers one stray file at most."""
        self.records: dict[str, Record] = {}
        with suppress(OSError):
            self._tidy()

    def path_for(self, conversation: str) -> Path:
        return self._slots / f"{self._prefix}{conversation}.bin"

    def holds(self, record: Record) -> bool:
        """The file is whole, and where the server looks for it."""
        path = Path(record.path)
        return path.parent == self._slots and path.is_file() and path.stat().st_size == record.size

    def is_intact(self, record: Record) -> bool:
        """The server checks only a file's header, and would reason from damaged state without a word."""
        return self.holds(record) and _checksum(Path(record.path)) == record.checksum

    def adopt(self, conversation: str, record: Record) -> None:
        """Makes the draft this conversation's file. A crash at any point leaves no record of the wrong file."""
        if not self.draft.is_file():
            raise OSError(f"the file did not appear in {self._slots}; mnemonic_slots must be its --slot-save-path")
        if self.draft.stat().st_size != record.size:
            raise OSError("the file was cut short; the disk may be full")
        if record.size > self._limit:
            raise OSError(f"its {record.size:,} bytes are more than mnemonic_state_limit")
        with suppress(PermissionError):  # the server may run as another user
            self.draft.chmod(0o600)
        record = replace(record, checksum=_checksum(self.draft))
        self.drop(conversation)
        write_record(self._folder, conversation, record)  # first, as `forget` finds a file only by its record
        self.draft.replace(record.path)
        self.records[conversation] = record
        self._trim()

    def touch(self, conversation: str, record: Record) -> None:
        self.records[conversation] = record = replace(record, used=time.time())
        write_record(self._folder, conversation, record)

    def drop(self, conversation: str) -> None:
        self.records.pop(conversation, None)
        forget_states(self._folder, conversation)
        self.path_for(conversation).unlink(missing_ok=True)  # its record may have been deleted

    def discard_draft(self) -> None:
        with suppress(OSError):
            self.draft.unlink()

    def _trim(self) -> None:
        sizes = {name: record.size for name, record in self.records.items() if self.holds(record)}
        total = sum(sizes.values())
        for conversation, _ in sorted(self.records.items(), key=lambda item: item[1].used):
            if total > self._limit:
                total -= sizes.get(conversation, 0)
                self.drop(conversation)

    def _tidy(self) -> None:
        """Clears up after a crash."""
        self.records = read_records(self._folder)
        self.discard_draft()
        recorded = {Path(record.path).name for record in self.records.values()}
        for file in self._slots.glob(f"{self._prefix}*.bin"):
            if STATE_NAME.fullmatch(file.name) and file.name not in recorded:
                file.unlink()
        for conversation in self.records.keys() - state_sizes(self._folder).keys():
            self.drop(conversation)
        self._trim()


def _checksum(file: Path) -> str:
    try:
        with file.open("rb") as data:
            return hashlib.file_digest(data, xxh3_64).hexdigest()
    except PermissionError:
        return ""
