"""The one message model that every API is translated to and from."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

type Json = dict[str, Any]
type Count = Callable[[str], int]
"""Tokens in a text."""

Role = Literal["system", "user", "assistant", "tool"]


class Call(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str
    """As the agent sent them, so not always valid JSON."""
    extra: dict[str, Any] = {}


class Message(Struct, frozen=True, omit_defaults=True, dict=True):
    role: Role
    parts: tuple[str | dict[str, Any], ...] = ()
    """Pieces of text, and Chat Completions content parts for whatever is not text."""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    failed: bool = False
    """The agent flagged this tool result as an error."""
    extra: dict[str, Any] = {}
    """Chat Completions fields that we do not know, to be passed on."""

    @cached_property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @cached_property
    def media(self) -> tuple[Json, ...]:
        return tuple(part for part in self.parts if not isinstance(part, str))


class Request(Struct, frozen=True):
    """An agent's request, in Chat Completions terms whichever API it came by."""

    messages: list[Message]
    """System prompt included. A message that was also in a recent request is the same object."""
    tools: tuple[Json, ...] = ()
    """The same object for as long as the agent sends the same tools."""
    model: str = ""
    stream: bool = False
    max_tokens: int | None = None
    options: Json = {}
    """Every other field for the server, such as `temperature` and `tool_choice`."""
    session: str = ""
    """The agent's own id for this conversation; a sub-agent's differs from its parent's."""
    echo: Json = {}
    """What the API's writer needs in order to shape the reply."""


class Refusal(Exception):
    """An error for the agent: an HTTP status and a message that names the cause."""

    def __init__(self, status: int, message: str, kind: str = "", details: Json | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.kind = kind or ("invalid_request_error" if status < 500 else "server_error")
        self.details = details or {}
