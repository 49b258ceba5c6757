"""A reply as it unfolds. The server's stream is read into these, and each API's writer renders them."""

from msgspec import Struct

from .model import Json


class Text(Struct, frozen=True):
    text: str


class Reasoning(Struct, frozen=True):
    text: str


class CallStart(Struct, frozen=True):
    index: int
    id: str
    name: str


class CallArguments(Struct, frozen=True):
    index: int
    text: str


class Unknown(Struct, frozen=True):
    """Chunk fields that we do not know, such as `logprobs`. Only Chat Completions can pass them on."""

    chunk: Json = {}
    choice: Json = {}
    delta: Json = {}


class Usage(Struct, frozen=True):
    prompt: int = 0
    cached: int = 0
    """The part of `prompt` that was served from the server's cache."""
    completion: int = 0


class Finish(Struct, frozen=True):
    """Always a reply's last event."""

    reason: str
    """As in Chat Completions: `stop`, `tool_calls`, `length` or `content_filter`."""
    usage: Usage = Usage()
    extra: Json = {}
    """Top-level fields of the closing chunks, such as `timings`."""


type Event = Text | Reasoning | CallStart | CallArguments | Unknown | Finish
