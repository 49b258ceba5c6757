"""The message that opens a segment: what must survive a cut, the model's notes and the ledger."""

import re
from collections.abc import Container

from ..wire.entry import Entry
from . import wording
from .ledger import ledger
from .receipts import excerpt, one_line
from .sheet import Sheet

PIN = re.compile(r"""[\s\ufeff"']*((?:📌|pin[:：]).*\S)""", re.IGNORECASE)
INSTRUCTION_FILE = re.compile(r"\b(?:AGENTS?|CLAUDE|QWEN|GEMINI|CONVENTIONS)(?:\.\w+)?\.md\b")
STALE_READS = 6
LEDGER_SHARE = 1 / 24


class Opener:
    def __init__(self, sheet: Sheet, room: int) -> None:
        self.sheet = sheet
        self.ledger_tokens = int(room * LEDGER_SHARE)
        notes = sheet.marks.notes
        self._notes = wording.NOTES.format(turn=notes.turn, text=notes.text) if notes else ""
        self._standing = [_instructions(sheet, room // 4), _pins(sheet, room // 3), _todo(sheet, room // 8)]
        self.least = sheet.scales.text(self._joined([])) + sheet.scales.rules.per_message
        self._notes_tokens = sheet.scales.text(self._notes) + 2
        self.most = self.least + self._notes_tokens + self.ledger_tokens

    def text(self, kept: Container[int], tokens: int, last: str = "") -> str:
        """Notes and ledger take what `tokens` leaves them. The rest always stays."""
        spare = tokens - self.least
        notes = self._notes if spare >= self._notes_tokens else ""
        spare = min(self.ledger_tokens, spare - (self._notes_tokens if notes else 0)) - 10
        stale = _stale_reads(self.sheet, kept) if spare > 60 else ""
        spare -= self.sheet.scales.text(stale)
        lines = ledger(self.sheet, kept, spare) if spare > 60 else ""
        return self._joined([notes, wording.LEDGER.format(text=lines) if lines else "", stale], last)

    def _joined(self, record: list[str], last: str = "") -> str:
        sheet = self.sheet
        is_past = bool(sheet.opening) and sheet.last_request not in sheet.opening
        first = wording.FIRST_REQUEST.format(turn=sheet[sheet.opening[-1]].turn) if is_past else ""
        parts = [wording.OPENER.format(first=first), *record, *self._standing, last, wording.OPENER_END]
        return "\n\n".join(filter(None, parts))


def _stale_reads(sheet: Sheet, kept: Container[int]) -> str:
    changed, stale = set(), []
    for entry in reversed(sheet.entries[: sheet.length]):
        if entry.cause and entry.cause.kind in ("edit", "write") and entry.id not in kept:
            changed.add(entry.cause.path)
        elif entry.cause and entry.cause.kind == "read" and entry.id in kept and entry.cause.path in changed:
            stale.append(f"#{entry.id} {one_line(entry.cause.subject, 80)}")
    return wording.STALE.format(reads=", ".join(stale[-STALE_READS:])) if stale else ""


def _pins(sheet: Sheet, tokens: int) -> str:
    lines: dict[str, str] = {}
    for entry in sheet.entries[: sheet.length]:
        if entry.asks:
            if entry not in sheet.memo.pins:
                sheet.memo.pins[entry] = [pin[1] for pin in map(PIN.match, entry.words.splitlines()) if pin]
            lines |= {t: wording.PIN.format(id=entry.id, turn=entry.turn, text=t) for t in sheet.memo.pins[entry]}
    fitting = []
    for line in reversed(lines.values()):
        if (size := sheet.scales.text(line) + 1) <= tokens:
            tokens -= size
            fitting.append(line)
    if left_out := len(lines) - len(fitting):
        fitting.append(wording.PINS_LEFT_OUT.format(count=left_out))
    return wording.PINS.format(text="\n".join(reversed(fitting))) if fitting else ""


def _todo(sheet: Sheet, tokens: int) -> str:
    for entry in reversed(sheet.entries[: sheet.length]):
        for call, action in zip(entry.message.calls[::-1], entry.actions[::-1], strict=True):
            if action.kind == "todo":
                text = excerpt(sheet, entry, tokens, call.arguments)
                return wording.TODO.format(id=entry.id, turn=entry.turn, text=text)
    return ""


def _instructions(sheet: Sheet, tokens: int) -> str:
    """The latest that the agent sent in mid-history. Those in the opening stay where they are."""
    for id in range(sheet.length, sheet.opening.stop, -1):
        if _gives_instructions(sheet, entry := sheet[id]):
            return wording.INSTRUCTIONS.format(id=id, turn=entry.turn, text=excerpt(sheet, entry, tokens))
    return ""


def _gives_instructions(sheet: Sheet, entry: Entry) -> bool:
    precedes_request = entry.asks and entry.id < sheet.length and sheet[entry.id + 1].asks
    if not (entry.is_notice or (precedes_request and entry.words.startswith(("#", "<")))):
        return False
    return bool(INSTRUCTION_FILE.search(entry.text, 0, 400))
