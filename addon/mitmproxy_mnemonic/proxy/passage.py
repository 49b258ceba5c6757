"""A flow on its way through us."""

from dataclasses import dataclass

from mitmproxy import http

from ..record.recorder import Recorder, Take
from ..wire.model import Refusal
from .relay import Reply
from .replies import ModelReply


@dataclass
class Passage:
    flow: http.HTTPFlow
    credentials: dict[str, str]
    recorder: Recorder | None
    """None if nothing keeps flows."""
    take: Take | None = None
    path: str = ""
    body: bytes = b""
    """As the agent sent it."""
    reply: Reply | None = None
    ticket: str = ""
    refused: Refusal | None = None
    """Before the model was asked."""

    @property
    def refusal(self) -> Refusal | None:
        if isinstance(self.reply, ModelReply):
            return None if self.reply.interrupted else self.reply.refusal
        return self.refused

    @property
    def status(self) -> int:
        """Also of an error in mid-stream."""
        return self.refusal.status if self.refusal else self.flow.response.status_code if self.flow.response else 0
