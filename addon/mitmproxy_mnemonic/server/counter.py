"""Tokens in a text: by a local tokenizer, else by the server, else by estimate."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from xxhash import xxh3_64_intdigest

from ..wire.model import Count, Refusal
from .link import Auth

type RemoteCount = Callable[[str, Auth], Awaitable[int]]

CAPACITY = 50_000
LONG_TEXT = 200_000  # characters that take a local tokenizer long enough to hold up a stream
PARALLEL_CALLS = 4

# Roughly the pieces that vocabularies hold whole. Many give each digit a token of its own.
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,6}| ?[A-Z]{1,2}| ?[!-/:-@\[-`{-~]{1,2}|\s{1,8}|[\x00-\x7f]", re.ASCII)


class Counter:
    def __init__(self, local: Count | None = None, remote: RemoteCount | None = None) -> None:
        self._local = local
        self._remote = remote
        self._counts = _Recent()
        self._estimates = _Recent()

    @property
    def exact(self) -> bool:
        """Every text is really counted, with or without `prepare`."""
        return self._local is not None

    @property
    def method(self) -> str:
        return "counted locally" if self._local else "counted by the server" if self._remote else "counts estimated"

    def count(self, text: str) -> int:
        key = key_of(text)
        if (known := self._counts.find(key)) is not None:
            return known
        if self._local:
            return self._learn(key, self._local(text))
        if (guess := self._estimates.find(key)) is None:
            self._estimates.keep(key, guess := estimate(text))
        return guess

    async def prepare(self, texts: Iterable[str], auth: Auth) -> None:
        """Does the slow part of counting these texts. If the server fails, they are estimated."""
        if local := self._local:
            for key, text in self._unknown(text for text in texts if len(text) > LONG_TEXT).items():
                self._learn(key, await asyncio.to_thread(local, text))
        elif remote := self._remote:
            unknown = self._unknown(texts)
            workers = min(PARALLEL_CALLS, len(unknown))
            await asyncio.gather(*(self._ask(remote, unknown, auth) for _ in range(workers)))

    def _unknown(self, texts: Iterable[str]) -> dict[int, str]:
        return {key: text for text in texts if text and self._counts.find(key := key_of(text)) is None}

    async def _ask(self, remote: RemoteCount, unknown: dict[int, str], auth: Auth) -> None:
        with suppress(Refusal):  # the chat call that follows reports whatever is wrong
            while unknown:
                key, text = unknown.popitem()
                self._learn(key, await remote(text, auth))

    def _learn(self, key: int, count: int) -> int:
        self._counts.keep(key, count)
        return count


class _Recent(OrderedDict[int, int]):
    def find(self, key: int) -> int | None:
        try:  # no test beforehand, as the search thread may drop the key in between
            self.move_to_end(key)
            return self[key]
        except KeyError:
            return None

    def keep(self, key: int, count: int) -> None:
        self[key] = count
        if len(self) > CAPACITY:
            self.popitem(last=False)


def key_of(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


def estimate(text: str) -> int:
    """Errs a little high. Beyond ASCII it goes by bytes: 0.6 for a Cyrillic letter, 1.2 for a CJK character."""
    further_bytes = len(text.encode()) - len(text)
    return _PIECE.subn("", text)[1] + (3 * further_bytes + 4) // 5
