"""Server-sent events."""

import msgspec

from .model import Json


def frame(data: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(data)


def named_frame(name: str, /, **fields: object) -> bytes:
    return b"event: %b\n%b" % (name.encode(), frame({"type": name, **fields}))


class Splitter:
    """Finds each event's name and data, wherever the bytes were split."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_return = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        if not data:
            return []
        second_half = self._after_return and data.startswith(b"\n")
        self._after_return = data.endswith(b"\r")
        *lines, rest = data[second_half:].replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        events = []
        for line in lines:
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._name = value.strip()
            elif not line:
                events += self.flush()
        return events

    def flush(self) -> list[tuple[bytes, bytes]]:
        """The event that the whole lines so far make up, if any."""
        name, data = self._name, b"\n".join(self._data)
        self._name, self._data = b"", []
        return [(name, data)] if data.strip() else []
