"""Replies in Anthropic Messages."""

from collections.abc import Sequence

import msgspec

from .blocks import Block, BlockWriter
from .events import Event, Finish, Usage
from .model import Json, Refusal, Request
from .parts import new_id, valid_arguments
from .sse import named_frame

# Nothing checks it, but some clients resend thinking that has no signature as plain text.
_SIGNATURE = "unsigned"
_STOP_REASONS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


def error_fields(refusal: Refusal) -> Json:
    kind = _ERROR_TYPES.get(refusal.status, "invalid_request_error" if refusal.status < 500 else "api_error")
    return {"code": refusal.kind, **refusal.details, "type": kind, "message": refusal.message}


class MessagesWriter(BlockWriter):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self._head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": request.model}

    def start(self) -> bytes:
        # The prompt's size is not known yet. Clients take it from `message_delta`.
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _usage(Usage())}
        return named_frame("message_start", message=self._head | empty)

    def keep_alive(self) -> bytes:
        return named_frame("ping")

    def fail(self, refusal: Refusal) -> bytes:
        return named_frame("error", error=error_fields(refusal))

    def whole(self, events: Sequence[Event]) -> bytes:
        self.write(events)
        finish = next(event for event in reversed(events) if isinstance(event, Finish))
        content = [_content(block, _SIGNATURE) for block in self._blocks]
        return msgspec.json.encode({**self._head, "content": content, **_stop(finish), "usage": _usage(finish.usage)})

    def _open(self, block: Block) -> bytes:
        return named_frame("content_block_start", index=block.index, content_block=_content(block, ""))

    def _grow(self, block: Block, text: str) -> bytes:
        kind, key = _DELTAS[block.kind]
        return named_frame("content_block_delta", index=block.index, delta={"type": kind, key: text})

    def _close(self, block: Block, cut_off: bool) -> bytes:
        stop = named_frame("content_block_stop", index=block.index)
        if block.kind != "reasoning":
            return stop
        signature = {"type": "signature_delta", "signature": _SIGNATURE}
        return named_frame("content_block_delta", index=block.index, delta=signature) + stop

    def _end(self, finish: Finish) -> bytes:
        delta = named_frame("message_delta", delta=_stop(finish), usage=_usage(finish.usage))
        return delta + named_frame("message_stop")


def _content(block: Block, signature: str) -> Json:
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": signature}
    arguments = msgspec.Raw(valid_arguments(block.text))
    return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments}


def _stop(finish: Finish) -> Json:
    return {"stop_reason": _STOP_REASONS.get(finish.reason, "end_turn"), "stop_sequence": None}


def _usage(usage: Usage) -> Json:
    """In this API `input_tokens` leaves out what was cached."""
    return {
        "input_tokens": usage.prompt - usage.cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.completion,
    }
