"""Sorts one round of the model's reply into what the agent gets and the recall calls that it must not see."""

from collections.abc import Callable

from ..window.specials import Defuser, Restorer
from ..wire.events import CallArguments, CallStart, Event, Finish, Reasoning, Text
from ..wire.model import Message
from ..wire.upstream import message_of

type Emit = Callable[[list[Event]], None]
type Kinds = tuple[type[Event], ...]

CALLS: Kinds = (CallStart, CallArguments)
WORDS: Kinds = (Text, Reasoning)


class Sieve:
    def __init__(self, emit: Emit, recall: str, defuser: Defuser, held: Kinds = (), muted: Kinds = ()) -> None:
        """`held` events wait for `release`, so that the round can still be repeated. `muted` ones were sent before."""
        self._emit, self._recall, self._held_kinds, self._muted = emit, recall, held, muted
        self._restorer = Restorer(defuser)
        self._said: list[Event] = []
        self._held: list[Event] = []
        self._indexes: dict[int, int] = {}
        self._open_call = 0
        self.sent: set[type[Event]] = set()
        self.finish = Finish("stop")

    def take(self, events: list[Event]) -> None:
        passed = [out for event in events for restored in self._restored(event) if (out := self._for_agent(restored))]
        self._held += [event for event in passed if isinstance(event, self._held_kinds)]
        self._send([event for event in passed if not isinstance(event, self._held_kinds)])

    def release(self) -> None:
        self._send(self._held)
        self._held = []

    def message(self) -> Message:
        return message_of(self._said)

    def _send(self, events: list[Event]) -> None:
        if events:
            self.sent.update(map(type, events))
            self._emit(events)

    def _restored(self, event: Event) -> list[Event]:
        if isinstance(event, CallArguments):
            self._open_call = event.index
            return [CallArguments(event.index, text)] if (text := self._restorer.feed(event.text)) else []
        rest = self._restorer.flush()
        return [CallArguments(self._open_call, rest), event] if rest else [event]

    def _for_agent(self, event: Event) -> Event | None:
        if isinstance(event, self._muted):
            return None
        self._said.append(event)
        match event:
            case Finish():
                self.finish = event
                return None
            case CallStart() if self._recall and event.name == self._recall:
                return None
            case CallStart():
                return CallStart(self._indexes.setdefault(event.index, len(self._indexes)), event.id, event.name)
            case CallArguments():
                return CallArguments(self._indexes[event.index], event.text) if event.index in self._indexes else None
        return event
