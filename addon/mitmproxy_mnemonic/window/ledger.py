"""The mechanical record of what left the prompt: the latest in full, older requests and files folded."""

from collections.abc import Container, Iterable, Iterator

from ..wire.entry import Entry
from .receipts import facts, one_line
from .sheet import Sheet

RECENT_SHARE = 0.6
REQUEST_LENGTH = 140
FOLDED_REQUEST_LENGTH = 60
GIST_LENGTH = 100


def ledger(sheet: Sheet, kept: Container[int], tokens: int) -> str:
    gone = [entry for entry in reversed(sheet.entries[: sheet.length]) if entry.id not in kept]
    recent = _within(sheet, _lines(sheet, gone), int(tokens * RECENT_SHARE))
    older = [entry for entry in gone if not recent or entry.id < recent[-1][0]]
    if not any(entry.asks or entry.cause for entry in older):
        return "\n".join(line for _, line in reversed(recent))
    share = int(tokens * (1 - RECENT_SHARE)) - 40
    folded = [f"#{older[-1].id}-{older[0].id}, turns {older[-1].turn}-{older[0].turn}, in short:"]
    for label, items, part in (
        ("requests", _requests(older), 0.5),
        ("files written", _files(older, ("write", "edit")), 0.25),
        ("files read", _files(older, ("read",)), 0.25),
    ):
        if chosen := _within(sheet, items, int(share * part)):
            folded.append(f"  latest {label}: " + "; ".join(text for _, text in reversed(chosen)))
    return "\n".join([*folded, *(line for _, line in reversed(recent))])


def _lines(sheet: Sheet, newest_first: list[Entry]) -> Iterator[tuple[int, str]]:
    seen = set()
    for entry in newest_first:
        if entry.asks:
            yield entry.id, f'#{entry.id} turn {entry.turn}, the user wrote: "{one_line(entry.words, REQUEST_LENGTH)}"'
        elif (cause := entry.cause) and cause.kind != "todo" and (cause.tool, cause.subject) not in seen:
            seen.add((cause.tool, cause.subject))
            yield entry.id, f"#{entry.id} {facts(sheet, entry, min(GIST_LENGTH, len(entry.text) // 12))}"


def _requests(newest_first: list[Entry]) -> Iterator[tuple[int, str]]:
    return ((e.id, f'#{e.id} "{one_line(e.words, FOLDED_REQUEST_LENGTH)}"') for e in newest_first if e.asks)


def _files(newest_first: list[Entry], kinds: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    seen = set()
    for entry in newest_first:
        if entry.cause and entry.cause.kind in kinds and entry.cause.path not in seen:
            seen.add(entry.cause.path)
            yield entry.id, f"#{entry.id} {one_line(entry.cause.path, 120)}"


def _within(sheet: Sheet, items: Iterable[tuple[int, str]], tokens: int) -> list[tuple[int, str]]:
    chosen = []
    for item in items:
        tokens -= sheet.scales.text(item[1]) + 1
        if tokens < 0:
            break
        chosen.append(item)
    return chosen
