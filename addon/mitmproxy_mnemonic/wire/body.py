"""A request body, taken apart field by field. What is left at the end is passed on to the server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_digest

from .decoding import load, shallow, split_body
from .limits import MAX_MESSAGES
from .model import Json, Refusal
from .recent import RECENT

_LIMITS = ("n_predict", "max_completion_tokens", "max_output_tokens", "max_tokens")  # the first that is set wins
_OURS = ("messages", "stream_options")  # the proxy sets these for the server, whichever API a request came by


class Body:
    """A `parse` function takes decoded JSON and raises ValueError for what it cannot serve.

    It must depend on nothing else, because its result is reused for as long as the same bytes are sent.
    """

    def __init__(self, data: bytes) -> None:
        self._fields = split_body(data)

    def take(self, name: str, kind: Any = Any) -> Any:
        """None if the field is absent or null."""
        value = self._fields.pop(name, None)
        if value is None:
            return None
        with blame(name):
            value = load(msgspec.json.encode(value)) if isinstance(value, list) else shallow(value)
            return value if kind is Any else msgspec.convert(value, kind)

    def take_parsed[T](self, name: str, parse: Callable[[Any], T]) -> T:
        """For a large field that seldom changes, such as the tools."""
        with blame(name):
            value = self._fields.pop(name, None)
            data = msgspec.json.encode(value if isinstance(value, list) else shallow(value))
            key = xxh3_128_digest(data, RECENT.seed(parse))
            return RECENT.get([key], lambda _: (parse(load(data)), len(data)))[0]

    def take_history[T](
        self, name: str, parse: Callable[[Any], T], text_is_message: bool = False
    ) -> tuple[list[bytes], list[T]]:
        """A key for each item's content, and the parsed items."""
        items = self._fields.pop(name, None)
        if text_is_message and isinstance(items, str):
            items = [Raw(msgspec.json.encode({"role": "user", "content": items}))]
        if not items or not isinstance(items, list):
            raise Refusal(400, f"`{name}` must be a list of at least one message.", details={"param": name})
        if len(items) > MAX_MESSAGES:
            raise Refusal(413, f"`{name}` has {len(items):,} items, and the limit is {MAX_MESSAGES:,}.")

        def make(position: int) -> tuple[T, int]:
            with blame(f"{name}[{position}]"):
                return parse(load(items[position])), len(items[position])

        keys = list(map(xxh3_128_digest, items, repeat(RECENT.seed(parse))))
        return keys, RECENT.get(keys, make)

    def refuse(self, name: str, reason: str) -> None:
        with blame(name):
            if self.take(name):
                raise ValueError(reason)

    def rest(self, without: frozenset[str] = frozenset()) -> Json:
        fields = {name: self.take(name) for name in list(self._fields)}
        return {name: value for name, value in fields.items() if name not in without and name not in _OURS}

    def take_limit(self) -> int | None:
        """The output limit. For llama-server, a negative one means none."""
        limits = [self.take(name, int) for name in _LIMITS]
        return next((limit for limit in limits if limit is not None and limit >= 0), None)


@contextmanager
def reading(data: bytes) -> Iterator[Body]:
    RECENT.begin_request()
    try:
        body = Body(data)
        for name in ("n", "n_cmpl"):
            if body.take(name, int) not in (None, 1):
                raise Refusal(400, f"`{name}` must be 1: a conversation has one next reply.", details={"param": name})
        yield body
    finally:
        RECENT.trim()


@contextmanager
def blame(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refusal(400, f"Cannot serve `{place}`: {error}", details={"param": place}) from None
