"""Token counts, noted while recording, so that a replay needs no tokenizer."""

from collections.abc import Iterable

from ..server.counter import Counter, estimate, key_of
from ..server.link import Auth
from .keys import Keys

REMEMBERED = 100_000


class Tally(Counter):
    """Passes every question on, and notes the answers that the recording does not have yet."""

    def __init__(self, counter: Counter, keys: Keys) -> None:
        super().__init__()
        self._counter, self._keys = counter, keys
        self._noted: dict[int, int] = {}
        self._new: dict[int, int] = {}

    @property
    def exact(self) -> bool:
        return self._counter.exact

    def count(self, text: str) -> int:
        count = self._counter.count(text)
        if self._noted.get(key := key_of(text)) != count:
            self._noted[key] = count
            self._new[key_of(self._keys.hide_text(text))] = count  # the text as a replay will meet it
        return count

    async def prepare(self, texts: Iterable[str], auth: Auth) -> None:
        await self._counter.prepare(texts, auth)

    def take_new(self) -> dict[int, int]:
        if len(self._noted) > REMEMBERED:
            self._noted = {}
        return dict(self._new.popitem() for _ in range(len(self._new)))  # the search thread may be adding to it


class RecordedCounter(Counter):
    """A text that the recording never met, such as a reworded receipt, is estimated."""

    def __init__(self, counts: dict[int, int], *, exact: bool) -> None:
        super().__init__()
        self._recorded, self._exact = counts, exact

    @property
    def exact(self) -> bool:
        return self._exact

    def count(self, text: str) -> int:
        count = self._recorded.get(key_of(text))
        return estimate(text) if count is None else count
