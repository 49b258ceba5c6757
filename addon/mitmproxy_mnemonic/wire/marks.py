"""Our own decisions about a conversation. They are stored with their wording, so a prompt can be rebuilt exactly.

Each holds for histories of at least `at` entries, so an undo takes back the later ones.
"""

from dataclasses import dataclass, field

from msgspec import Struct

from .model import Call, Message


class Cut(Struct, frozen=True, tag=True):
    """How the entries up to `at` are shown. Later ones are whole."""

    at: int = 0
    kept: tuple[int, ...] = ()
    replaced: dict[int, str] = {}
    """Receipts and excerpts."""
    images: dict[int, int] = {}
    """How many of its images stay beside an excerpt."""
    bare: frozenset[int] = frozenset()
    """Shown without their reasoning, attachment and recall rounds."""
    unread: int = 0
    """The entry whose recall results stay even if it is bare, as the model has not seen them yet."""
    opener: str = ""
    segment: int = 1


class Attachment(Struct, frozen=True, tag=True):
    """Archived text that was added to entry `at` unasked."""

    at: int
    text: str
    lines: int
    reasons: tuple[str, ...]


class Recalls(Struct, frozen=True, tag=True):
    """The recall calls, unseen by the agent, behind the reply that became entry `at`."""

    at: int
    signature: str
    rounds: tuple[Message, ...] = ()
    """Assistant messages that only called recall, each followed by its results."""
    beside: tuple[Call, ...] = ()
    """Recall calls that came together with the agent's own."""
    results: tuple[Message, ...] = ()


class Notes(Struct, frozen=True, tag=True):
    at: int
    turn: int
    text: str


type Mark = Cut | Attachment | Recalls | Notes


@dataclass
class Marks:
    cut: Cut = field(default_factory=Cut)
    notes: Notes | None = None
    attachments: dict[int, Attachment] = field(default_factory=dict)
    recalls: dict[int, Recalls] = field(default_factory=dict)
    reach: int = 0
    """The highest `at`."""

    def add(self, mark: Mark) -> None:
        self.reach = max(self.reach, mark.at)
        match mark:
            case Cut():
                self.cut = mark
            case Notes():
                self.notes = mark
            case Attachment():
                self.attachments[mark.at] = mark
            case Recalls():
                self.recalls[mark.at] = mark


def signature_of(reply: Message) -> str:
    """Tells a reply from another, whatever an agent does to its spacing and arguments."""
    return ",".join(call.id for call in reply.calls) or "".join(reply.text.split())[-200:]
