"""Messages and Responses both stream a reply as blocks, each closed before the next opens."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .events import CallArguments, CallStart, Event, Finish, Reasoning, Text

type Kind = Literal["text", "reasoning", "call"]


@dataclass
class Block:
    index: int
    kind: Kind
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class BlockWriter(ABC):
    def __init__(self) -> None:
        self._blocks: list[Block] = []

    def write(self, events: Sequence[Event]) -> bytes:
        return b"".join(map(self._render, events))

    def _render(self, event: Event) -> bytes:
        match event:
            case Text(text) if text:
                return self._continue("text") + self._append(text)
            case Reasoning(text) if text:
                return self._continue("reasoning") + self._append(text)
            case CallStart():
                return self._begin("call", event.id, event.name)
            case CallArguments():
                return self._append(event.text)
            case Finish():
                return self._close_last(event.reason in ("length", "content_filter")) + self._end(event)
        return b""

    def _continue(self, kind: Kind) -> bytes:
        return b"" if self._blocks and self._blocks[-1].kind == kind else self._begin(kind)

    def _begin(self, kind: Kind, call_id: str = "", name: str = "") -> bytes:
        closing = self._close_last(cut_off=False)
        self._blocks.append(Block(len(self._blocks), kind, call_id, name))
        return closing + self._open(self._blocks[-1])

    def _append(self, text: str) -> bytes:
        self._blocks[-1].pieces.append(text)
        return self._grow(self._blocks[-1], text)

    def _close_last(self, cut_off: bool) -> bytes:
        return self._close(self._blocks[-1], cut_off) if self._blocks else b""

    @abstractmethod
    def _open(self, block: Block) -> bytes: ...

    @abstractmethod
    def _grow(self, block: Block, text: str) -> bytes: ...

    @abstractmethod
    def _close(self, block: Block, cut_off: bool) -> bytes: ...

    @abstractmethod
    def _end(self, finish: Finish) -> bytes: ...
