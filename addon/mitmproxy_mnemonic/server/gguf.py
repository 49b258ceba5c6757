"""Reads the header of a GGUF file. No length in it is trusted."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

from xxhash import xxh3_64

MAX_HEADER_BYTES = 64 << 20  # a vocabulary of 262K tokens takes 15 MB
MAX_ITEMS = 2_000_000
SAMPLES, SAMPLE_BYTES = 64, 4096

_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}


def read_header(path: Path) -> dict[str, Any]:
    """The file's keys and values. Raises `OSError` or `ValueError`."""
    with _open(path) as file:
        reader = _Reader(file)
        magic, version, _, pairs = reader.unpack("<4sIQQ")
        if magic != b"GGUF" or version not in (2, 3):
            raise ValueError("not a GGUF file of version 2 or 3")
        return {reader.string(): reader.value(*reader.unpack("<I")) for _ in range(reader.items(pairs))}


def fingerprint(path: Path) -> str:
    """Tells apart two sets of weights of one size, such as fine-tunes, from samples across the file."""
    with _open(path) as file:
        size, digest = path.stat().st_size, xxh3_64()
        for sample in range(SAMPLES):
            file.seek(max(0, size * (sample + 1) // SAMPLES - SAMPLE_BYTES))
            digest.update(file.read(SAMPLE_BYTES))
        return digest.hexdigest()


def _open(path: Path) -> BinaryIO:
    if not path.is_file():  # opening a pipe would block
        raise ValueError("not a file")
    return path.open("rb")


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._bytes_left = MAX_HEADER_BYTES
        self._items_left = MAX_ITEMS

    def take(self, size: int) -> bytes:
        self._bytes_left -= size
        if self._bytes_left < 0 or len(data := self._file.read(size)) < size:
            raise ValueError("the header is cut short or too large")
        return data

    def items(self, count: int) -> int:
        self._items_left -= count
        if self._items_left < 0:
            raise ValueError("the header holds too many items")
        return count

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def string(self) -> str:
        return self.take(int.from_bytes(self.take(8), "little")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        return self.array(*self.unpack("<IQ")) if kind == _ARRAY else self.array(kind, 1)[0]

    def array(self, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            return [self.string() for _ in range(self.items(count))]
        if kind not in _NUMBERS:
            raise ValueError(f"unknown value type {kind}")
        return list(self.unpack(f"<{self.items(count)}{_NUMBERS[kind]}"))
