"""What the core needs from each API that agents speak."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from .events import Event
from .model import Refusal, Request


class Writer(Protocol):
    """Renders one reply: either `start`, then `write` until a Finish or `fail`; or `whole` alone.

    Calls are numbered from 0, and nothing but Unknown comes between a call's start and its last arguments.
    """

    def start(self) -> bytes: ...

    def write(self, events: Sequence[Event]) -> bytes:
        """Server-sent events, perhaps none. A Finish closes the stream."""

    def keep_alive(self) -> bytes:
        """An event that says nothing. Some agents do not count an SSE comment as a sign of life."""

    def fail(self, refusal: Refusal) -> bytes:
        """Ends the stream with an error."""

    def whole(self, events: Sequence[Event]) -> bytes:
        """The JSON body of a reply that is not streamed. The last event is the Finish."""


class Dialect(Protocol):
    name: str
    history_key: str
    """The field of the body that holds the history."""

    def read(self, body: bytes, headers: Mapping[str, str]) -> Request:
        """Header names are in lower case. Raises a Refusal that names what is wrong."""

    def writer(self, request: Request) -> Writer: ...

    def error(self, refusal: Refusal) -> bytes:
        """The JSON body of an error response."""
