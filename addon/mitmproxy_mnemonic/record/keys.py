"""Keeps API keys out of what is stored or printed, also when a server or a tool's output repeats one."""

import re
from collections.abc import Mapping
from io import BytesIO

REMEMBERED = 32
REFUSED = (401, 403)
STREAMED = ("content", "reasoning_content", "reasoning", "arguments", "text", "thinking", "partial_json", "delta")
"""The fields in which the APIs send a reply piece by piece."""
_PIECE = re.compile(rb'"(?:%b)": ?"((?:[^"\\]|\\.)*+)"' % "|".join(STREAMED).encode())


class Keys:
    def __init__(self) -> None:
        self._keys: dict[str, None] = {}

    def learn(self, credentials: Mapping[str, str]) -> "Keys":
        for value in credentials.values():
            for key in value.split()[-1:]:  # without "Bearer"
                self._keys.pop(key, None)
                self._keys[key] = None
        while len(self._keys) > REMEMBERED:
            del self._keys[next(iter(self._keys))]
        return self

    def hide(self, data: bytes, status: int = 200) -> bytes:
        """Agents often send a plain word as their key. That is hidden only in a server's complaint about it."""
        for key in list(self._keys):  # the search thread counts texts too
            raw = key.encode(errors="surrogateescape")
            if len(key) >= 16 or (len(key) >= 8 and any(map(str.isdigit, key))):
                data = data.replace(raw, b"*" * len(raw))
            elif status in REFUSED:
                data = re.sub(rb"(?<!\w)%b(?!\w)" % re.escape(raw), b"*" * len(raw), data)
        return data

    def hide_reply(self, data: bytes, status: int) -> bytes:
        """A model that repeats a key streams it in pieces."""
        data = self.hide(data, status)
        words = b"".join(_PIECE.findall(data)) if self._keys else b""
        if (hidden := self.hide(words)) == words:
            return data
        rest = BytesIO(hidden)
        return _PIECE.sub(lambda piece: piece[0][: -len(piece[1]) - 1] + rest.read(len(piece[1])) + b'"', data)

    def hide_text(self, text: str, status: int = 200) -> str:
        return self.hide(text.encode(errors="replace"), status).decode()
