"""Replies in OpenAI Chat Completions."""

import time
from collections.abc import Sequence

import msgspec

from .events import CallArguments, CallStart, Event, Finish, Reasoning, Text, Unknown, Usage
from .model import Call, Json, Refusal, Request
from .parts import new_id
from .sse import frame
from .upstream import chat_call, message_of


def error_body(refusal: Refusal) -> Json:
    error = {"param": None, "code": refusal.status, **refusal.details}
    return {"error": {**error, "message": refusal.message, "type": refusal.kind}}


class ChatWriter:
    def __init__(self, request: Request) -> None:
        self._include_usage = request.echo.get("include_usage", False)
        self._head = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": request.model,
        }

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": None})

    def write(self, events: Sequence[Event]) -> bytes:
        return b"".join(map(self._render, events))

    def keep_alive(self) -> bytes:
        return self._chunk({})

    def fail(self, refusal: Refusal) -> bytes:
        return frame(error_body(refusal))

    def whole(self, events: Sequence[Event]) -> bytes:
        finish = next(event for event in reversed(events) if isinstance(event, Finish))
        unknown = Unknown()
        for event in events:
            if isinstance(event, Unknown):
                unknown.chunk.update(event.chunk)
                _add_up(unknown.choice, event.choice)
                _add_up(unknown.delta, event.delta)
        reply = message_of(events)
        message: Json = {**unknown.delta, "role": "assistant", "content": reply.text or (None if reply.calls else "")}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [chat_call(call, call.arguments) for call in reply.calls]
        choice = {**unknown.choice, "index": 0, "message": message, "finish_reason": finish.reason}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(finish.usage)}
        return msgspec.json.encode(unknown.chunk | finish.extra | self._head | body)

    def _render(self, event: Event) -> bytes:
        match event:
            case Text():
                return self._chunk({"content": event.text})
            case Reasoning():
                return self._chunk({"reasoning_content": event.text})
            case CallStart():
                call = chat_call(Call(event.id, event.name, ""), "")
                return self._chunk({"tool_calls": [{"index": event.index, **call}]})
            case CallArguments():
                return self._chunk({"tool_calls": [{"index": event.index, "function": {"arguments": event.text}}]})
            case Unknown():
                return self._chunk(event.delta, event.choice, event.chunk)
            case Finish():
                return self._close(event) + b"data: [DONE]\n\n"

    def _close(self, finish: Finish) -> bytes:
        reason = {"finish_reason": finish.reason}
        if not self._include_usage:
            return self._chunk({}, reason, finish.extra)
        usage = finish.extra | self._head | {"choices": [], "usage": _usage(finish.usage)}
        return self._chunk({}, reason) + frame(usage)

    def _chunk(self, delta: Json, choice: Json | None = None, extra: Json | None = None) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": None, **(choice or {})}]
        return frame({**(extra or {}), **self._head, "choices": choices})


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }


def _add_up(total: Json, piece: Json) -> None:
    """Streamed fields, such as `logprobs`, come in pieces."""
    for key, value in piece.items():
        if isinstance(value, dict):
            if not isinstance(total.get(key), dict):
                total[key] = {}
            _add_up(total[key], value)
        elif isinstance(value, list | str) and type(total.get(key)) is type(value):
            total[key] += value
        elif value is not None or key not in total:
            total[key] = list(value) if isinstance(value, list) else value
