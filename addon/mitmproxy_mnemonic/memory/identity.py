"""When two messages are the same one, given the small rewrites that agents make to their history."""

import hashlib
from collections.abc import Iterable
from itertools import accumulate

import msgspec

from ..wire.actions import arguments_of
from ..wire.model import Message, Request
from ..wire.reminders import split_reminders


def root_of(request: Request) -> bytes:
    """Where a history's chain starts. Requests without tools are summaries or chat, never the agent's own thread."""
    return _digest(request.session, bool(request.tools))


def scope_of(request: Request) -> bytes:
    """What a compaction leaves as it was. The tools tell it from a sub-agent that shares the session id."""
    return root_of(request) + _digest(sorted(tool_names(request)))


def tool_names(request: Request) -> list[str]:
    functions = (tool.get("function") for tool in request.tools)
    return [str(function.get("name")) for function in functions if isinstance(function, dict)]


def key_of(message: Message) -> bytes:
    text = split_reminders(message.text)[1] if message.role == "user" else message.text.strip()
    calls = [(call.id, call.name, arguments_of(call) or {}) for call in message.calls]
    # A notice holds dates and the like, which an agent refreshes when it resumes.
    return _digest(message.role, "" if message.role == "system" else text, message.media, calls, message.call_id)


def chains_of(start: bytes, messages: Iterable[Message]) -> list[bytes]:
    return list(accumulate(messages, lambda chain, message: _hash(chain + key_of(message)), initial=start))[1:]


def is_pruned(original: Message, resent: Message) -> bool:
    same_result = original.role == resent.role == "tool" and original.call_id == resent.call_id
    return same_result and (len(resent.text) < max(200, len(original.text)) or len(resent.media) < len(original.media))


def _digest(*values: object) -> bytes:
    return _hash(msgspec.json.encode(values, order="sorted"))


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
