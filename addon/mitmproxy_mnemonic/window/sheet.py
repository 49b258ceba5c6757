"""A conversation as the model is shown it under a given cut, and what that weighs."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ..wire.entry import Entry
from ..wire.marks import Cut, Marks, Recalls, signature_of
from ..wire.model import Count, Message
from . import wording
from .specials import Defuser

MEDIA_TOKENS = 1200  # a guess; the server's own count corrects it


class Rules(Protocol):
    """What the chat template demands and adds."""

    @property
    def alternates(self) -> bool: ...
    @property
    def short_ids(self) -> bool: ...
    @property
    def keeps_reasoning(self) -> bool: ...
    @property
    def specials(self) -> tuple[str, ...]: ...
    @property
    def per_message(self) -> int: ...
    @property
    def per_result(self) -> int: ...
    @property
    def per_call(self) -> int: ...


class Form(NamedTuple):
    text: str | None = None
    """A receipt or an excerpt in place of the entry's own text."""
    bare: bool = False
    unread: bool = False
    images: int = 0


WHOLE = Form()


class Piece(NamedTuple):
    messages: tuple[Message, ...]
    tokens: int
    reasoning: int
    """Further tokens, while the template still renders them."""


class Scales:
    """Makes messages safe for one model, and weighs them."""

    def __init__(self, count: Count, rules: Rules) -> None:
        self.count, self.rules = count, rules
        self.defuse = Defuser(rules.specials)

    def text(self, text: str) -> int:
        return self.count(self.defuse(text))

    def piece(self, messages: Sequence[Message]) -> Piece:
        safe = tuple(map(self._defused, messages))
        reasoning = sum(self.count(m.reasoning) + self.rules.per_message for m in safe if m.reasoning)
        return Piece(safe, sum(map(self.weigh, safe)), reasoning)

    def weigh(self, message: Message) -> int:
        frame = self.rules.per_result if message.role == "tool" else self.rules.per_message
        calls = sum(self.rules.per_call + self.count(call.name) + self.count(call.arguments) for call in message.calls)
        return frame + self.count(message.text) + calls + MEDIA_TOKENS * len(message.media)

    def _defused(self, message: Message) -> Message:
        own = message.role == "assistant"
        parts = tuple(self.defuse(part, own=own) if isinstance(part, str) else part for part in message.parts)
        calls = tuple(replace(call, arguments=self.defuse(call.arguments)) for call in message.calls)
        return replace(message, parts=parts, calls=calls, reasoning=self.defuse(message.reasoning))


@dataclass
class Memo:
    """Work that is done once per entry and reused by later requests."""

    pieces: dict[tuple[Entry, Form, bool], Piece] = field(default_factory=dict)
    receipts: dict[tuple[Entry, int], str] = field(default_factory=dict)
    pins: dict[Entry, list[str]] = field(default_factory=dict)
    opener: tuple[str, Piece] = ("", Piece((), 0, 0))

    def trim(self, oldest: int, kept: Container[int]) -> None:
        self.pieces = {key: p for key, p in self.pieces.items() if key[0].id >= oldest or key[0].id in kept}
        self.receipts = {key: r for key, r in self.receipts.items() if key[0].id >= oldest or key[0].id in kept}


class Sheet:
    def __init__(self, entries: Sequence[Entry], base: int, marks: Marks, scales: Scales, memo: Memo, tool: str):
        self.entries, self.base, self.marks, self.scales, self.memo = entries, base, marks, scales, memo
        self.tool = tool
        """The recall tool's name; empty if the model has none."""
        self.length = len(entries)
        self._sized: tuple[Cut, int, int] | None = None
        replies = (id for id in range(base + 1, self.length + 1) if self[id].message.role == "assistant")
        self.opening = range(base + 1, next(replies, self.length + 1))
        """The ids before the first reply: the first request, and instructions that came with it."""
        self.last_request = next((id for id in range(self.length, base, -1) if self[id].asks), 0)
        self.last_reply = next((id for id in range(self.length, base, -1) if self._is_reply(id)), 0)
        """Everything after it is still unread."""

    def __getitem__(self, id: int) -> Entry:
        return self.entries[id - 1]

    def shown(self, cut: Cut) -> list[int]:
        return [*cut.kept, *range(max(cut.at, self.base) + 1, self.length + 1)]

    def whole(self, cut: Cut) -> set[int]:
        return {id for id in self.shown(cut) if id not in cut.replaced and not self._hides_reasoning(cut, id)}

    def visible_texts(self, cut: Cut) -> Iterator[str]:
        yield cut.opener
        for id in self.shown(cut):
            entry = self[id]
            yield from (message.text for message in self.piece(id, form_in(cut, id)).messages)
            yield from (action.text for action in entry.actions)
            if not self._hides_reasoning(cut, id):
                yield entry.message.reasoning

    def tokens(self, id: int, form: Form = WHOLE) -> int:
        piece = self.piece(id, form)
        return piece.tokens + (piece.reasoning if self._renders_reasoning(id) else 0)

    def size(self, cut: Cut) -> int:
        attached = len(self.marks.attachments)
        if not (self._sized and self._sized[0] is cut and self._sized[1] == attached):
            tokens = self._opener(cut).tokens + sum(self.tokens(id, form_in(cut, id)) for id in self.shown(cut))
            self._sized = cut, attached, tokens
        return self._sized[2]

    def messages(self, cut: Cut) -> list[Message]:
        shown = self.shown(cut)
        pieces = [self.piece(id, form_in(cut, id)) for id in shown]
        pieces.insert(sum(id in self.opening for id in shown), self._opener(cut))
        return [message for piece in pieces for message in piece.messages]

    def piece(self, id: int, form: Form) -> Piece:
        key = (self[id], form, id in self.marks.attachments)
        if key not in self.memo.pieces:
            self.memo.pieces[key] = self.scales.piece(self._dressed(self[id], form))
        return self.memo.pieces[key]

    def _is_reply(self, id: int) -> bool:
        """Not what a broken stream left behind, which the model is about to write again."""
        message = self[id].message
        return message.role == "assistant" and bool(message.calls or (message.text.strip() and id < self.length))

    def _renders_reasoning(self, id: int) -> bool:
        return id > self.last_request or self.scales.rules.keeps_reasoning

    def _hides_reasoning(self, cut: Cut, id: int) -> bool:
        return bool(self[id].message.reasoning) and (id in cut.bare or not self._renders_reasoning(id))

    def _opener(self, cut: Cut) -> Piece:
        if self.memo.opener[0] != cut.opener:
            self.memo.opener = cut.opener, self.scales.piece([Message("user", (cut.opener,))] if cut.opener else [])
        return self.memo.opener[1]

    def _dressed(self, entry: Entry, form: Form) -> list[Message]:
        message = (
            entry.message
            if form.text is None
            else replace(entry.message, parts=(form.text, *entry.message.media[: form.images]))
        )
        if entry.is_notice:
            return [message if message.media else replace(message, role="system")]
        if message.role == "assistant":
            recalls = self.marks.recalls.get(entry.id)
            if recalls and recalls.signature == signature_of(message):
                return _spliced(message, recalls, form)
            return [replace(message, reasoning="") if form.bare else message]
        if (attachment := self.marks.attachments.get(entry.id)) and not form.bare:
            first = wording.EVIDENCE_FIRST and entry.asks
            parts = (attachment.text, "", *message.parts) if first else (*message.parts, "", attachment.text)
            return [replace(message, parts=parts)]
        return [message]


def form_in(cut: Cut, id: int) -> Form:
    if id > cut.at:
        return WHOLE
    bare = id in cut.bare
    return Form(cut.replaced.get(id), bare, bare and id == cut.unread, cut.images.get(id, 0))


def _spliced(reply: Message, recalls: Recalls, form: Form) -> list[Message]:
    """The reply as the model produced it. The agent holds the words of all its rounds as one message."""
    rounds: tuple[Message, ...] = ()
    if form.bare:
        reply = replace(reply, reasoning="")
    elif rounds := recalls.rounds:
        text, reasoning = reply.text, reply.reasoning
        for said in (message for message in rounds if message.role == "assistant"):
            text = text.lstrip().removeprefix(said.text.strip())
            reasoning = reasoning.lstrip().removeprefix(said.reasoning.strip())
        reply = replace(reply, parts=(text.lstrip(),), reasoning=reasoning.lstrip())
    if form.bare and not form.unread:
        return [reply]
    return [*rounds, replace(reply, calls=recalls.beside + reply.calls), *recalls.results]
