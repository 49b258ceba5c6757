"""A message in its place in a conversation."""

from functools import cached_property
from itertools import islice

from msgspec import Struct

from .actions import Action, action_of
from .model import Message
from .reminders import split_reminders

CAPTION_LENGTH = 100
LOOK_BACK = 1024  # more results than any batch of parallel calls has


class Entry(Struct, eq=False, dict=True):
    id: int
    """What receipts and `recall` call it: its position, from 1. The leading system prompt has none."""
    turn: int
    """From 1. A user's request opens a turn, unless it follows another."""
    message: Message
    cause: Action | None = None
    """For a tool result, the call that it answers."""
    row: int = 0
    """The archive's number for this content, shared by every copy of it."""
    is_relayed: bool = False
    """A tool's images, which some agents send in a user message after the result."""

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        return tuple(map(action_of, self.message.calls))

    @cached_property
    def text(self) -> str:
        return full_text(self.message)

    @cached_property
    def words(self) -> str:
        """What the user wrote, without the agent's reminders. Empty for other roles."""
        return split_reminders(self.message.text)[1] if self.message.role == "user" else ""

    @cached_property
    def asks(self) -> bool:
        is_user = self.message.role == "user" and not self.is_relayed
        return is_user and bool(self.words or self.message.media or not self.message.text.strip())

    @property
    def is_notice(self) -> bool:
        """The agent speaking for itself: a system message in mid-history, reminders, or relayed images."""
        return self.message.role in ("system", "user") and not self.asks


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
    is_relayed = (last.message.role, message.role) == ("tool", "user") and bool(message.media)
    is_relayed = is_relayed and len(message.text) <= CAPTION_LENGTH
    entry = Entry(last.id + 1, last.turn, message, _cause(entries, message), row, is_relayed)
    if entry.asks:
        entry.turn += next((not earlier.asks for earlier in reversed(entries) if not earlier.is_notice), False)
    return entry


def _cause(entries: list[Entry], message: Message) -> Action | None:
    if message.role != "tool":
        return None
    for entry in islice(reversed(entries), LOOK_BACK):
        if entry.message.role == "assistant":
            pairs = zip(entry.message.calls, entry.actions, strict=True)
            return next((action for call, action in pairs if call.id == message.call_id), None)
    return None
