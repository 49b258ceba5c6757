"""The record in a flow's metadata. A scene is one request, or the idle work after one."""

from typing import Any

import msgspec
from msgspec import Struct

from ..server.model import Kind, Template
from . import delta
from .delta import Delta
from .picture import Picture

FORMAT = 1
CHAT_PATH = "/v1/chat/completions"
WARM_PATH = "/apply-template"


class RecordingError(Exception):
    """A recording cannot be used. The message says why."""


class Description(Struct, frozen=True):
    """As much of a model as shapes a prompt."""

    number: int
    """A new one means that the proxy met the model afresh, and forgot what it had learnt about it."""
    kind: Kind
    window: int
    template: Template
    exact: bool


class Call(Struct, frozen=True):
    """A prompt that the server was given."""

    purpose: str
    path: str
    request: Delta
    """Against the flow's own request."""
    status: int
    response: bytes

    def body(self, shown: bytes) -> bytes:
        return delta.join(delta.apply(self.request, delta.split(shown)))


class Errand(Struct, frozen=True):
    """A call that looked after the server's cache."""

    purpose: str
    method: str
    path: str
    status: int
    milliseconds: int


class Failure(Struct, frozen=True):
    status: int
    message: str
    kind: str


class Scene(Struct, kw_only=True, omit_defaults=True):
    format: int
    run: str
    """Scenes with the same run were served one after the other by one proxy."""
    number: int
    """In the order in which they began."""
    settings: dict[str, Any]
    path: str = ""
    """Where the agent sent its request. Empty for idle work."""
    base: int = 0
    body: Delta = []
    """The agent's request, against that of scene `base`."""
    after: int = 0
    """For idle work, the scene that ended the turn."""
    model: Description | None = None
    origin: bytes = b""
    """What the archive already held for this conversation when the recording began."""
    counts: dict[int, int] = {}
    """Tokens in each text that was newly counted, by the text's hash."""
    calls: list[Call] = []
    errands: list[Errand] = []
    restored: bool = False
    interrupted: bool = False
    """It was called off during its last call."""
    failure: Failure | None = None
    said: str = ""
    """What the agent was sent, as a person would read it."""
    picture: Picture | None = None


class _Versioned(Struct):
    format: int


def encode(scene: Scene) -> bytes:
    return msgspec.msgpack.encode(scene)


def decode(data: bytes) -> Scene:
    try:
        if (found := msgspec.msgpack.decode(data, type=_Versioned).format) != FORMAT:
            raise RecordingError(f"it was recorded in format {found}, and this version reads {FORMAT}")
        return msgspec.msgpack.decode(data, type=Scene)
    except (ValueError, TypeError) as error:
        raise RecordingError(f"a flow's record is damaged ({error})") from error
