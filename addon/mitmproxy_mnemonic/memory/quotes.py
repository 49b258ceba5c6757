"""Lays matches out as quotations: oldest first, each under its id, turn and source, within a number of tokens."""

from collections import defaultdict
from collections.abc import Iterable

from ..wire.actions import Action
from ..wire.entry import Entry
from ..wire.model import Count
from ..wire.outputs import Span, plain
from . import context
from .chunks import lines
from .corpus import Document
from .rank import Match

SUBJECT = 70


def source_of(entry: Entry) -> str:
    """Where a text came from, in a few words on one line."""
    if entry.cause:
        return f"output of {_described(entry.cause)}"
    if entry.actions:
        return f"your call of {_described(entry.actions[0])}"
    return {"user": "the user said", "assistant": "you said", "tool": "an output"}.get(entry.message.role, "a notice")


def _described(action: Action) -> str:
    is_command = action.kind == "run" or not action.subject.startswith(action.path)
    subject = " ".join(plain(action.subject[: 4 * SUBJECT] if is_command or not action.path else action.path).split())
    if len(subject) > SUBJECT:
        subject = f"{subject[: SUBJECT // 2]}…{subject[-SUBJECT // 2 :]}" if action.path else f"{subject[:SUBJECT]}…"
    return subject if is_command else " ".join([*action.tool[:SUBJECT].split(), subject]).rstrip()


def label(entry: Entry, remark: str = "") -> str:
    return f"[id {entry.id}, turn {entry.turn}, {source_of(entry)}{remark}]"


def passage(match: Match) -> list[Span]:
    """The line with what makes it an answer."""
    text = match.document.text
    if match.document.is_remark:
        return lines(text, 0, len(text))
    return [*match.headings, match.span, *context.sequel(text, match.span)[: 2 if match.is_code else None]]


class Quotes:
    def __init__(self, count: Count) -> None:
        self.count = count
        self.tokens = 0
        """An estimate, on the high side."""
        self.spans: dict[Document, set[Span]] = defaultdict(set)
        self.remarks: dict[Document, str] = {}
        self._steps: list[tuple[Document, set[Span]]] = []

    def __contains__(self, match: Match) -> bool:
        return match.span in self.spans.get(match.document, ())

    @property
    def lines(self) -> int:
        return sum(map(len, self.spans.values()))

    def add(self, document: Document, spans: Iterable[Span], limit: int) -> bool:
        """False, and nothing is added, if the quotations would then take more than `limit` tokens."""
        new = set(spans) - self.spans.get(document, set())
        heading = "" if document in self.spans else label(document.entry) + "\n"
        cost = self.count(heading + _quoted(document.text, new)) + 1
        if self.tokens + cost > limit:
            return False
        self.tokens += cost
        self.spans[document] |= new
        self._steps.append((document, new))
        return True

    def render(self, opening: str, closing: str, budget: int) -> str:
        """At most `budget` tokens: what was added last is dropped first. Empty if no quotation fits."""
        while self.spans:
            blocks = map(self._block, sorted(self.spans, key=lambda document: document.entry.id))
            text = "\n".join(filter(None, [opening, *blocks, closing]))
            if self.count(text) <= budget:
                return text
            document, spans = self._steps.pop()
            self.spans[document] -= spans
            if not self.spans[document]:
                del self.spans[document]
        return ""

    def _block(self, document: Document) -> str:
        heading = label(document.entry, self.remarks.get(document, ""))
        return f"{heading}\n{_quoted(document.text, self.spans[document])}"


def _quoted(text: str, spans: set[Span]) -> str:
    """Every line is marked, so that no quoted text can pass for a label or for the request."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    quoted = []
    for start, end in merged:
        lead = "…" if start and text[start - 1] != "\n" else ""
        trail = "…" if text[end : end + 1] not in ("", "\n") else ""
        quoted += f"{lead}{plain(text[start:end])}{trail}".splitlines()
    return "\n".join(f"> {line}" for line in quoted)
