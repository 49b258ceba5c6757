"""What one request may reach, and what it is given."""

from collections.abc import Mapping, Sequence, Set

from msgspec import Struct

from ..wire.entry import Entry
from ..wire.model import Count


class Scope(Struct, frozen=True):
    conversation: str
    entries: Sequence[Entry]
    """Nothing outside these is ever returned. `entries[i].id` is `i + 1`."""
    whole: Set[int]
    """The ids that the prompt shows whole."""
    visible: str
    """All text in the prompt."""
    count: Count
    documents: Mapping[str, str] = {}
    """Other texts that can be fetched by id."""

    @property
    def last_reply(self) -> int:
        """The id after which the new request, or the new results, begin."""
        return next((entry.id for entry in reversed(self.entries) if entry.message.role == "assistant"), 0)


class Evidence(Struct, frozen=True):
    text: str
    """Labelled quotations, ready to attach."""
    lines: int
    reasons: tuple[str, ...]
    """For each quotation, its id and what matched."""
