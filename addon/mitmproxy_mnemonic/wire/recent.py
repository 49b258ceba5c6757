"""What recent requests decoded to. Agents resend their whole history, and only the new part should cost anything."""

import secrets
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

ENTRY_BYTES = 400  # roughly what Python spends on an entry beyond its text
_LATEST = object()


class Recent:
    """Drops the least recently used values beyond `budget` bytes, but never one that the latest request used."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._values: OrderedDict[Hashable, Any] = OrderedDict({_LATEST: None})
        self._sizes: dict[Hashable, int] = {}
        self._seeds: dict[Hashable, int] = {}

    def seed(self, kind: Hashable) -> int:
        """For hashing keys: secret, so that collisions cannot be prepared, and different for each kind of value."""
        if kind not in self._seeds:
            self._seeds[kind] = secrets.randbits(64)
        return self._seeds[kind]

    def begin_request(self) -> None:
        self._values.move_to_end(_LATEST)

    def get[T](self, keys: Sequence[Hashable], make: Callable[[int], tuple[T, int]]) -> list[T]:
        """The value for each key. `make` is given the position of a missing one, and returns it with its size."""
        values = self._values
        found: list[Any] = list(map(values.get, keys))
        for position in [position for position, value in enumerate(found) if value is None]:
            key = keys[position]
            if key not in values:
                values[key], size = make(position)
                self._sizes[key] = size + ENTRY_BYTES
                self.size += size + ENTRY_BYTES
            found[position] = values[key]
        deque(map(values.move_to_end, keys), maxlen=0)
        return found

    def trim(self) -> None:
        while self.size > self.budget and (oldest := next(iter(self._values))) is not _LATEST:
            del self._values[oldest]
            self.size -= self._sizes.pop(oldest)


RECENT = Recent(24 * 1024 * 1024)
