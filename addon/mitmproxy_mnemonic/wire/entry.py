"""A message in its place in a conversation."""

from functools import cached_property

from msgspec import Struct

from .actions import Action, action_of
from .model import Message

LOOK_BACK = 256  # more results than any batch of parallel calls has


class Entry(Struct, eq=False, dict=True):
    id: int
    """What receipts and `recall` call it: its position, from 1. The leading system prompt has none."""
    turn: int
    """From 1. A user message opens a turn, unless it follows another."""
    message: Message
    cause: Action | None = None
    """For a tool result, the call that it answers."""
    row: int = 0
    """The archive's number for this content, shared by every copy of it."""

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        return tuple(map(action_of, self.message.calls))

    @cached_property
    def text(self) -> str:
        return full_text(self.message)


def full_text(message: Message) -> str:
    """What is searched and fetched: reasoning, text and call arguments. For an output, exactly the output."""
    if not message.calls and not message.reasoning:
        return message.text
    calls = [f"{call.name}: {action_of(call).text}" for call in message.calls]
    return "\n".join(filter(None, [message.reasoning, message.text, *calls]))


def follow(entries: list[Entry], message: Message, row: int = 0) -> Entry:
    """The entry that `message` becomes when it comes after `entries`."""
    if not entries:
        return Entry(1, 1, message, row=row)
    last = entries[-1]
    opens_turn = message.role == "user" and last.message.role != "user" and not _only_notices_since_user(entries)
    return Entry(last.id + 1, last.turn + opens_turn, message, _cause(entries, message), row)


def _only_notices_since_user(entries: list[Entry]) -> bool:
    roles = (entry.message.role for entry in reversed(entries[-LOOK_BACK:]))
    return next((role for role in roles if role != "system"), "user") == "user"


def _cause(entries: list[Entry], message: Message) -> Action | None:
    if message.role != "tool":
        return None
    for entry in reversed(entries[-LOOK_BACK:]):
        if entry.message.role == "assistant":
            pairs = zip(entry.message.calls, entry.actions, strict=True)
            return next((action for call, action in pairs if call.id == message.call_id), None)
    return None
