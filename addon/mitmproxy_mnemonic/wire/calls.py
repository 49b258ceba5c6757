"""Puts a server's tool-call deltas in order: numbered from 0, each with an id, each whole before anything else."""

from dataclasses import dataclass, field

from .decoding import load_object
from .events import CallArguments, CallStart, Event
from .parts import new_id


@dataclass(eq=False)
class _Call:
    id: str
    name: str
    pieces: list[str] = field(default_factory=list)
    number: int | None = None
    """Set once its start has been passed on."""

    @property
    def complete(self) -> bool:
        return load_object("".join(self.pieces)) is not None


class CallSorter:
    """Everything is passed on at once, unless it interrupts a call. Then it waits for the end of the reply."""

    def __init__(self) -> None:
        self.count = 0
        self._known: dict[int | str, _Call] = {}
        self._latest: _Call | None = None
        self._open: _Call | None = None
        self._waiting: list[Event | _Call] = []

    def add(self, item: Event | _Call) -> list[Event]:
        nameless = isinstance(item, _Call) and not item.name
        if self._waiting or nameless or (self._open and not self._open.complete):
            self._waiting.append(item)
            return []
        return self._release(item)

    def add_delta(self, index: int | None, call_id: str, name: str, arguments: str) -> list[Event]:
        events: list[Event] = []
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            call = _Call(call_id, name)
            events = self.add(call)
        self._latest = self._known[call_id if index is None else index] = call
        call.id, call.name = call.id or call_id, call.name or name
        call.pieces.append(arguments)
        if call.number is None or not arguments:
            return events
        if call is self._open:
            return [*events, CallArguments(call.number, arguments)]
        if arguments.strip():
            raise ValueError("more arguments came for a call that was complete")
        return events

    def flush(self) -> list[Event]:
        if any(isinstance(item, _Call) and not item.name for item in self._waiting):
            raise ValueError("a tool call has no name")
        waiting, self._waiting = self._waiting, []
        return [event for item in waiting for event in self._release(item)]

    def _continued(self, index: int | None, call_id: str, name: str, arguments: str) -> _Call | None:
        """Some servers give no index or no id, or the same index to every call."""
        key = call_id if index is None else index
        call = self._latest if key == "" else self._known.get(key)
        if call is None or not name or not call.name:
            return call
        if call_id and call.id:
            return call if call_id == call.id else None
        return None if name != call.name or (arguments.lstrip().startswith("{") and call.complete) else call

    def _release(self, item: Event | _Call) -> list[Event]:
        if not isinstance(item, _Call):
            self._open = None
            return [item]
        self._open, item.number = item, self.count
        self.count += 1
        start = CallStart(item.number, item.id or new_id("call_"), item.name)
        arguments = "".join(item.pieces)
        return [start, CallArguments(item.number, arguments)] if arguments else [start]
