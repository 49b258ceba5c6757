"""Requests and replies as lines for a person. Their text is set off by a margin, so it cannot pass for a heading."""

from collections.abc import Iterator
from contextlib import suppress

from ..wire.decoding import dump, load_object
from ..wire.events import Event, Finish
from ..wire.model import Json, Refusal
from ..wire.upstream import StreamReader, chat_message, message_of
from .scene import CHAT_PATH, Call

MARGIN = "  │ "


def quoted(text: str) -> list[str]:
    return [MARGIN + line for line in text.splitlines()]


def prompt_lines(body: bytes) -> list[str]:
    fields = _fields(body)
    messages, tools = fields.pop("messages", []), fields.pop("tools", [])
    lines = [f"{name}: {dump(value)}" for name, value in fields.items()]
    lines += ["tools", *(MARGIN + dump(tool.get("function", tool)) for tool in tools)] if tools else []
    return lines + [line for message in messages for line in _message_lines(message)]


def reply_lines(events: list[Event]) -> list[str]:
    """Without call ids, which a server makes up afresh each time."""
    reply = chat_message(message_of(events))
    for call in reply.get("tool_calls", ()):
        del call["id"]
    endings = [f"finish: {event.reason}" for event in events if isinstance(event, Finish)]
    return [*_message_lines(reply), *endings] if events else []


def stream_lines(status: int, response: bytes) -> list[str]:
    """The server's answer to a chat call."""
    if status != 200:
        return [f"error {status}" if status else "no answer", *quoted(response.decode(errors="replace"))]
    reader, events = StreamReader(), []
    with suppress(Refusal):
        events += reader.feed(response)
        return reply_lines(events + reader.close())
    return [*reply_lines(events), "(broken off)"]


def round_lines(call: Call, shown: bytes) -> list[str]:
    """What was new for the model in one of our calls, and what it said to that."""
    messages = _fields(call.body(shown)).get("messages", []) if call.purpose in ("recall", "notes") else []
    start = max((index + 1 for index, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    new = [line for message in messages[start:] for line in _message_lines(message)]
    return new + (stream_lines(call.status, call.response) if call.path == CHAT_PATH else [])


def _fields(body: bytes) -> Json:
    return load_object(body.decode(errors="replace")) or {}


def _message_lines(message: Json) -> Iterator[str]:
    fields = dict(message)
    role, content, answers = fields.pop("role"), fields.pop("content", ""), fields.pop("tool_call_id", None)
    if reasoning := fields.pop("reasoning_content", ""):
        yield from (f"{role} thinks", *quoted(reasoning))
    calls = fields.pop("tool_calls", ())
    if content or not calls:
        yield role if answers is None else f"{role} answers {dump(answers)}"
    for part in content if isinstance(content, list) else [{"text": content or ""}]:
        yield from quoted(part["text"]) if "text" in part else [f"  {dump(part)[:100]}… ({len(dump(part)):,} bytes)"]
    for call in calls:
        name, id = dump(call["function"]["name"]), f" as {dump(call['id'])}" if "id" in call else ""
        yield from (f"{role} calls {name}{id}", *quoted(call["function"]["arguments"]))
    if fields:
        yield f"  {dump(fields)}"
