"""What the server is sent and what it says: always Chat Completions."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .calls import CallSorter
from .decoding import load, others
from .events import CallArguments, CallStart, Event, Finish, Reasoning, Text, Unknown, Usage
from .model import Call, Json, Message, Refusal
from .parts import arguments_text, as_object, as_objects, field, valid_arguments
from .sse import Splitter

_CHUNK = frozenset({"id", "object", "created", "model", "choices", "usage", "system_fingerprint"})
_CHOICE = frozenset({"index", "delta", "finish_reason"})
_DELTA = frozenset({"role", "content", "reasoning_content", "reasoning", "tool_calls"})
_ERROR = frozenset({"message", "detail", "error", "type", "object"})
_QUOTED_BYTES = 1000


def chat_message(message: Message) -> Json:
    """A new dict each time, which the caller may change."""
    content: str | list[Json] = message.text
    if message.media:
        content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in message.parts]
    rendered: Json = {"role": message.role, "content": content, **message.extra}
    if message.reasoning:
        rendered["reasoning_content"] = message.reasoning
    if message.calls:
        rendered["tool_calls"] = list(map(chat_call, message.calls, _valid_arguments(message)))
    if message.role == "tool":
        rendered["tool_call_id"] = message.call_id
    return rendered


def chat_call(call: Call, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}, **call.extra}


def _valid_arguments(message: Message) -> list[str]:
    memo: dict[str, list[str]] = vars(message)  # as with a cached property, this goes when the message does
    if "valid_arguments" not in memo:
        memo["valid_arguments"] = [valid_arguments(call.arguments) for call in message.calls]
    return memo["valid_arguments"]


def message_of(events: Iterable[Event]) -> Message:
    """The assistant message that a reply's events add up to."""
    text: list[str] = []
    reasoning: list[str] = []
    calls: dict[int, tuple[CallStart, list[str]]] = {}
    for event in events:
        match event:
            case Text():
                text.append(event.text)
            case Reasoning():
                reasoning.append(event.text)
            case CallStart():
                calls[event.index] = (event, [])
            case CallArguments():
                calls[event.index][1].append(event.text)
    whole_calls = tuple(Call(start.id, start.name, "".join(pieces)) for start, pieces in calls.values())
    return Message("assistant", ("".join(text),) if any(text) else (), "".join(reasoning), whole_calls)


def refusal_of(status: int, body: bytes) -> Refusal:
    """A server's error response, as an error for the agent."""
    try:
        report = as_object(load(body))
    except ValueError:
        report = {}
    quoted = body[:_QUOTED_BYTES].decode(errors="replace").strip()
    return _refusal(report, status, quoted or f"The model server answered with status {status}.")


def _refusal(report: Json, status: Any, fallback: str) -> Refusal:
    error = report["error"] if isinstance(report.get("error"), dict) else report
    texts = (error.get(key) for key in ("message", "error", "detail"))
    message = next((text for text in texts if text and isinstance(text, str)), fallback)
    code, kind = error.get("code"), error.get("type")
    status = next((value for value in (status, code) if type(value) is int and 400 <= value < 600), 502)
    details = others(error, _ERROR | {"code"} if code == status else _ERROR)
    return Refusal(status, message, kind if isinstance(kind, str) else "", details)


class StreamReader:
    """Reads one streamed reply. It ends in exactly one Finish, or in a Refusal.

    If there are events to hand over before an error, the error is raised by the next call.
    """

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._sorter = CallSorter()
        self._events: list[Event] = []
        self._reason = ""
        self._usage: Usage | None = None
        self._timed = Usage()
        self._extra: Json = {}
        self._finished = False
        self._refusal: Refusal | None = None

    def feed(self, data: bytes) -> list[Event]:
        self._read_all(self._splitter.feed(data))
        return self._hand_over()

    def close(self) -> list[Event]:
        self._read_all(self._splitter.flush())
        if self._reason:
            self._read_all([(b"", b"[DONE]")])
        if not self._finished:
            raise self._refusal or Refusal(502, "The model server's reply ended before it was finished.")
        return self._hand_over()

    def _hand_over(self) -> list[Event]:
        events, self._events = self._events, []
        if self._refusal and not events:
            raise self._refusal
        return events

    def _read_all(self, frames: list[tuple[bytes, bytes]]) -> None:
        for name, data in frames:
            if self._finished or self._refusal:
                return
            try:
                self._read(name, data)
            except ValueError as error:
                self._fail(Refusal(502, f"The model server's reply cannot be read: {error}"))

    def _fail(self, refusal: Refusal) -> None:
        self._refusal = refusal
        with suppress(ValueError):
            self._events += self._sorter.flush()

    def _read(self, name: bytes, data: bytes) -> None:
        if data.strip() == b"[DONE]":
            self._finish()
            return
        chunk = as_object(load(data))
        if name == b"error" or chunk.get("error") or chunk.get("object") == "error":
            self._fail(_refusal(chunk, None, "The model server reported an error in mid-reply."))
            return
        choice = next(iter(as_objects(chunk.get("choices"))), {})
        delta = field(choice, "delta", dict, {})
        self._read_delta(delta)
        self._reason = field(choice, "finish_reason", str, "") or self._reason
        if self._reason in ("error", "abort"):
            self._fail(Refusal(502, f"The model server gave up on the reply (finish_reason `{self._reason}`)."))
            return
        self._read_usage(chunk)
        unknown = others(chunk, _CHUNK)
        if self._reason:
            self._extra |= unknown
            unknown = {}
        event = Unknown(unknown, others(choice, _CHOICE), others(delta, _DELTA))
        if event.chunk or event.choice or event.delta:
            self._events.append(event)

    def _read_delta(self, delta: Json) -> None:
        if reasoning := field(delta, "reasoning_content", str, "") or field(delta, "reasoning", str, ""):
            self._events += self._sorter.add(Reasoning(reasoning))
        if text := field(delta, "content", str, ""):
            self._events += self._sorter.add(Text(text))
        for call in as_objects(delta.get("tool_calls")):
            function = field(call, "function", dict, {})
            self._events += self._sorter.add_delta(
                field(call, "index", int, None),
                field(call, "id", str, ""),
                field(function, "name", str, ""),
                arguments_text(function.get("arguments")),
            )

    def _read_usage(self, chunk: Json) -> None:
        if timings := field(chunk, "timings", dict, None):
            cached = _count(timings, "cache_n")
            self._timed = Usage(cached + _count(timings, "prompt_n"), cached, _count(timings, "predicted_n"))
        if usage := field(chunk, "usage", dict, None):
            prompt = _count(usage, "prompt_tokens")
            cached = _count(field(usage, "prompt_tokens_details", dict, {}), "cached_tokens") or self._timed.cached
            self._usage = Usage(prompt, min(cached, prompt), _count(usage, "completion_tokens"))

    def _finish(self) -> None:
        self._events += self._sorter.flush()
        reason = self._reason
        if reason not in ("length", "content_filter"):  # Ollama says `stop` after a call
            reason = "tool_calls" if self._sorter.count else "stop"
        self._events.append(Finish(reason, self._usage or self._timed, self._extra))
        self._finished = True


def _count(fields: Json, name: str) -> int:
    count: int = field(fields, name, int, 0)
    return max(count, 0)
