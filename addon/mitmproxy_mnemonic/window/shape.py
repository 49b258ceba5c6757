"""Arranges messages so that chat templates accept them: one system message, then a user's, and no role twice."""

import hashlib
from collections.abc import Iterable

from msgspec.structs import replace

from ..wire.model import Message
from . import wording
from .sheet import Rules


def shaped(system: Message | None, messages: Iterable[Message], rules: Rules) -> list[Message]:
    result: list[Message] = []
    for message in messages:
        last = result[-1] if result else None
        if message.role == "assistant" and not (message.text or message.calls or message.reasoning):
            continue  # what a failed attempt leaves behind
        if rules.short_ids:
            message = _with_short_ids(message)
        if last and (joined := _joined(last, message, rules)):
            result[-1] = joined
        else:
            result.append(replace(message, role="user") if message.role == "system" else message)
    return [system, *result] if system else result


def _joined(last: Message, message: Message, rules: Rules) -> Message | None:
    match last.role, message.role:
        case ("user", "user") | ("user" | "tool", "system"):
            return replace(last, parts=(*last.parts, "", *message.parts))
        case "tool", "user" if rules.alternates:
            return replace(last, parts=(*last.parts, "", wording.USER_AFTER_RESULT, *message.parts))
        case "assistant", "assistant" if not last.calls:
            reasoning = "\n".join(filter(None, [last.reasoning, message.reasoning]))
            return replace(message, parts=(*last.parts, "", *message.parts), reasoning=reasoning)
    return None


def _with_short_ids(message: Message) -> Message:
    calls = tuple(replace(call, id=_short(call.id)) for call in message.calls)
    return replace(message, calls=calls, call_id=_short(message.call_id) if message.role == "tool" else "")


def _short(id: str) -> str:
    return id if len(id) == 9 and id.isalnum() else hashlib.sha256(id.encode()).hexdigest()[:9]
