"""Cuts a text into chunks, which the index knows, and those into lines, which are ranked and quoted.

A line too long to quote, such as a blob of JSON, counts as several.
"""

from collections.abc import Iterator

from ..wire.outputs import Span
from .words import terms

CHUNK = 2000
LINE = 480
PIECE = 280
BREAKS = ("\n", "\\n", "},", ". ", "。", "><", ",", ";", " ")
NUMBER_BITS = 20


def key_of(row: int, number: int) -> int:
    """One number for a chunk of an archived message."""
    return row << NUMBER_BITS | number


def place_of(key: int) -> tuple[int, int]:
    return divmod(key, 1 << NUMBER_BITS)


def chunks(text: str) -> list[Span]:
    return list(_cut(text, 0, len(text), CHUNK))


def chunk_terms(text: str) -> Iterator[set[str]]:
    return (terms(text[start:end]) for start, end in chunks(text))


def lines(text: str, start: int, end: int) -> list[Span]:
    """Those that are not blank."""
    found: list[Span] = []
    for line in text[start:end].split("\n"):
        if len(line) > LINE:
            found += _cut(text, start, start + len(line), PIECE)
        elif line and not line.isspace():
            found.append((start, start + len(line)))
        start += len(line) + 1
    return found


def _cut(text: str, start: int, end: int, size: int) -> Iterator[Span]:
    while end - start > size:
        breaks = ((text.rfind(mark, start + size // 2, start + size), mark) for mark in BREAKS)
        stop = next((at + (1 if mark == "><" else len(mark)) for at, mark in breaks if at >= 0), start + size)
        yield start, stop
        start = stop
    if start < end:
        yield start, end
