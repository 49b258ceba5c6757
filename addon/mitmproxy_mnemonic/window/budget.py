"""How the window is shared out, and how our counts relate to the server's."""

import statistics
from dataclasses import dataclass
from itertools import groupby, islice

from .cuts import LEAST_SPARE_SHARE, Space
from .sheet import Sheet

LEAST_REPLY = 2048
MARGIN = 24  # the generation prompt, and tokens that merge differently in context
TURNS_REMEMBERED = 12
TURN_SHARE, OUTPUT_SHARE = 0.5, 0.62  # of the room, kept free for the next turn


@dataclass
class Gauge:
    """The server's count wins. With its tokenizer we miss by a fixed amount; with estimates, by a factor."""

    offset: int = 0
    factor: float = 1.0
    seen: float = 0.8
    """The server's last count over ours. Until then, as low as an estimate is likely to make it."""
    ceiling: int = 0
    """A window that the server's refusals showed to be smaller than it was said to be."""

    def learn(self, counted: int, reported: int, *, exact: bool) -> None:
        self.seen = reported / max(counted, 1)
        if exact and abs(reported - counted) < 400 + counted // 8:
            self.offset, self.factor = reported - counted, 1.0
        elif reported > counted // 3:
            # Text of another kind may come next, so a low factor is only half believed.
            self.offset, self.factor = 0, max(self.seen, (1 + self.seen) / 2)

    def expected(self, counted: int) -> int:
        return round(counted * self.factor) + self.offset

    def allowed(self, tokens: int) -> int:
        """The most that we may count for the server to count `tokens`."""
        return int((tokens - max(self.offset, -100)) / self.factor) - MARGIN


def space_for(window: int, head: int, gauge: Gauge, longest_reply: int, asked: int | None) -> Space:
    """`max_tokens` is a limit, not a reservation: the reserve follows the replies that were seen."""
    free = max(0, window - gauge.expected(head))
    usual = max(window // 8, LEAST_REPLY, min(longest_reply * 5 // 4, window // 3))
    usual = min(usual, free // 2, asked or window)
    return Space(gauge.allowed(window - usual) - head, gauge.allowed(window - min(usual, LEAST_REPLY)) - head)


def evidence_budget(window: int) -> int:
    return min(1000, window // 16)


def headroom(sheet: Sheet, room: int) -> int:
    """What the next turn will probably need, going by the latest ones.

    A long turn of small steps will need a cut whatever we do, so it gets only so much. One large output must fit.
    """
    turns = groupby(reversed(sheet.entries[sheet.base : sheet.length]), key=lambda entry: entry.turn)
    sizes = [[len(entry.text) // 3 + 20 for entry in turn] for _, turn in islice(turns, TURNS_REMEMBERED)]
    whole = min(_likely(list(map(sum, sizes))), TURN_SHARE * room)
    largest = min(_likely(list(map(max, sizes))), OUTPUT_SHARE * room)
    return int(max(LEAST_SPARE_SHARE * room, whole, largest))


def _likely(sizes: list[int]) -> float:
    return statistics.quantiles(sizes, n=4, method="inclusive")[2] if len(sizes) > 1 else sizes[0]
