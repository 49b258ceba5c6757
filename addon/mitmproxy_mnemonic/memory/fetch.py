"""`recall` with an id: one item page by page, or several in a row."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence

from ..wire.entry import Entry
from .quotes import label
from .scope import Scope

NUMBER = r"(?:ids?\W{0,3}|#)?(\d{1,12})"
PAGE = re.compile(rf"{NUMBER}(?:\s*:\s*(\d{{1,12}}))?")
RANGE = re.compile(rf"{NUMBER}\s*(?:-|–|\.\.|to)\s*{NUMBER}")
TURN = re.compile(r"t(?:urns?)?\W{0,3}(\d{1,12})(?:\s*-\s*(\d{1,12}))?")
NO_ROOM = "There is no room in the window for this result. Go on without it, or ask again in your next step."
CHARACTERS_PER_TOKEN = 12  # more than text ever has, short of one repeated character


def tidy(id: str) -> str:
    return id.strip(" \n\"'[]()<>").lower()


def select(entries: Sequence[Entry], id: str) -> list[Entry]:
    """The entries that "12", "12:4000", "12-18", "12, 15" or "turn 3" names."""
    found: dict[int, Entry] = {}
    for part in map(tidy, id.split(",")[:50]):
        if page := PAGE.fullmatch(part):
            found.update({entry.id: entry for entry in entries[max(0, int(page[1]) - 1) : int(page[1])]})
        elif ends := RANGE.fullmatch(part):
            first, last = sorted(map(int, ends.groups()))
            found.update({entry.id: entry for entry in entries[max(0, first - 1) : last]})
        elif (turn := TURN.fullmatch(part)) and not found:
            found.update({e.id: e for e in entries if int(turn[1]) <= e.turn <= int(turn[2] or turn[1])})
    return list(found.values())


def unknown(scope: Scope, id: str) -> str:
    return (
        f"There is no id {id[:40]!r}. Ids go from 1 to {len(scope.entries)}; "
        'ask for "12", "12-18" or "turn 3", or search with query.'
    )


def fetch(scope: Scope, id: str, budget: int) -> str:
    name, _, offset = id.rpartition(":")
    name, start = (name, int(offset)) if offset.isdecimal() and len(offset) < 12 else (id, 0)
    if name in scope.documents:
        return _page(scope, name, f"[id {name}]", scope.documents[name], start, budget)
    match select(scope.entries, id):
        case []:
            return unknown(scope, id)
        case [entry]:
            page = PAGE.fullmatch(tidy(id))
            return _page(scope, str(entry.id), label(entry), entry.text, int((page and page[2]) or 0), budget)
        case entries:
            return listing(scope, entries, budget)


def listing(scope: Scope, entries: list[Entry], budget: int, opening: str = "") -> str:
    """Several entries in order. The long ones are cut short alike; if even that is too much, the list is."""

    def render(number: int, size: int) -> str:
        blocks = [opening] if opening else []
        for entry in entries[:number]:
            rest = f'\n[More: id="{entry.id}:{size}"]' if len(entry.text) > size > 0 else ""
            blocks.append(f"{label(entry)}\n{entry.text[:size]}{rest}".rstrip("\n"))
        if left := entries[number:]:
            blocks.append(f"[{len(left)} more, from id {left[0].id} to id {left[-1].id}]")
        return "\n".join(blocks)

    def fits(number: int, size: int) -> bool:
        text = render(number, size)
        return len(text) <= budget * CHARACTERS_PER_TOKEN and scope.count(text) <= budget

    number = _largest(min(len(entries), budget // 8), lambda number: fits(number, 0))
    size = _largest(budget * CHARACTERS_PER_TOKEN, lambda size: fits(number, size))
    return render(number, size if size >= 40 else 0) if number else NO_ROOM


def _page(scope: Scope, id: str, heading: str, text: str, start: int, budget: int) -> str:
    """A first line that says which characters follow, exactly those, and a last line that says how to go on."""
    if start >= len(text) and start:
        return f"Id {id} has only {len(text)} characters."

    def render(size: int) -> str:
        end = start + size
        closing = f'[More: id="{id}:{end}"]' if end < len(text) else "[End]"
        return f"{heading[:-1]}, characters {start}-{end} of {len(text)}]\n{text[start:end]}\n{closing}"

    def fits(size: int) -> bool:
        return scope.count(render(size)) <= budget

    size = min(len(text) - start, budget * CHARACTERS_PER_TOKEN)
    if not fits(size):
        size = _largest(size, fits)
        whole_lines = text.rfind("\n", start + size // 2, start + size) + 1 - start
        size = whole_lines if whole_lines > 0 and fits(whole_lines) else size
    return render(size) if size or not text else NO_ROOM


def _largest(most: int, fits: Callable[[int], bool]) -> int:
    """The largest number up to `most` that fits, or 0."""
    return bisect_right(range(1, most + 1), False, key=lambda number: not fits(number))
