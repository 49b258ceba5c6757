"""Splits a conversation into exchanges, the units that stay or leave whole, and says what each is worth.

Worth is per token, from 1 down to 0. It fades with the work done since, and work on a file renews everything about
that file, so the working set leaves last.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import takewhile

from ..wire.actions import Action
from ..wire.entry import Entry
from ..wire.marks import Cut
from ..wire.reminders import split_reminders
from . import wording
from .receipts import excerpt, receipt, shortened
from .sheet import WHOLE, Form, Sheet

REACH = 400  # entries this far back may return to the prompt
FILE_REACH = 2000  # and a read this much further, if its file is still being worked on
STEP_CHARACTERS = 3000  # one large output does not make everything before it old
MEMORY = 3.0  # recency falls to 1/e after this many characters of later work per token of room
FILE_MEMORY = 16.0  # the same for what a read or an edit adds to its file's heat
READ_TOUCH = 0.7  # of an edit
HALF_HEAT = 2.0  # this many fresh edits give a file a heat of one half
TOUCH_FADING = 0.9  # for each later edit or small read of the same file
OUTPUT_WORTH = 0.5  # of a read's
SUPERSEDED_WORTH = 0.05
LATEST_FADING = 8  # the last few steps stay even when they repeat each other, so that the model can see that
LARGE_SHARE = 0.5  # of the room; a larger text is worth less per token, as only a part of it will be used


@dataclass(eq=False)
class Exchange:
    """A user's request, or a reply with its results; in both cases with the agent's notices that follow."""

    ids: list[int]
    worth: float = 0.0
    text_worth: dict[int, float] = field(default_factory=dict)
    needs: list["Exchange"] = field(default_factory=list)
    """Its turn's request and last reply, without which the roles would not alternate."""


def exchanges_of(sheet: Sheet, cut: Cut, room: int) -> list[Exchange]:
    """Those that are in view or recent, and always the opening and the current request, in order."""
    start = max(sheet.base + 1, sheet.length - REACH)
    anchors = {sheet.base + 1, max(sheet.last_request, sheet.base + 1), *cut.kept, *range(start, sheet.length + 1)}
    found: dict[int, Exchange] = {}
    covered = 0
    for id in sorted(anchors.union(_fullest_reads(sheet, start))):
        if id > covered:
            exchange = _around(sheet, id)
            found[exchange.ids[0]], covered = exchange, exchange.ids[-1]
    _link(sheet, found)
    exchanges = [found[id] for id in sorted(found)]
    _appraise(sheet, exchanges, room)
    return exchanges


def closing_reads(sheet: Sheet) -> list[int]:
    """What a finished turn read after its last change to a file, the latest first. The next turn may act on it."""
    if sheet.last_reply < sheet.length:
        return []
    results = ((id, cause) for id in range(sheet.length, sheet.last_request, -1) if (cause := sheet[id].cause))
    since_change = takewhile(lambda result: result[1].kind not in ("edit", "write"), results)
    return [id for id, cause in since_change if cause.kind == "read"]


def slim_form(sheet: Sheet, id: int, room: int) -> Form:
    """The least that is shown of an entry while its exchange stays."""
    entry, bare = sheet[id], Form(bare=True)
    if entry.message.role == "assistant":
        slim = bare
    elif entry.message.role == "tool":
        slim = Form(receipt(sheet, entry), True) if len(entry.text) > 240 or entry.message.media else bare
    elif len(entry.text) > room // 12 or entry.message.media:
        slim = shortened(sheet, entry, room // 12)
    else:
        slim = bare
    return slim if sheet.tokens(id, slim) < sheet.tokens(id) - 8 else WHOLE


def first_request_form(sheet: Sheet, id: int, tokens: int) -> Form:
    """Once its turn is over, the first request may shrink, but not the instructions that came inside it."""
    entry = sheet[id]
    reminders, words = split_reminders(entry.message.text)
    short = excerpt(sheet, entry, tokens, words)
    if media := entry.message.media:
        short += wording.IMAGES_LEFT_OUT.format(id=id, count=len(media))
    return WHOLE if short == words else Form(f"{reminders}\n{short}".lstrip(), True)


def _opens(sheet: Sheet, id: int) -> bool:
    entry = sheet[id]
    return entry.message.role == "assistant" or id == sheet.base + 1 or entry.turn != sheet[id - 1].turn


def _around(sheet: Sheet, id: int) -> Exchange:
    if id in sheet.opening:
        return Exchange(list(sheet.opening))
    first = next(i for i in range(id, sheet.base, -1) if _opens(sheet, i))
    end = next((i for i in range(id + 1, sheet.length + 1) if _opens(sheet, i)), sheet.length + 1)
    return Exchange(list(range(first, end)))


def _link(sheet: Sheet, found: dict[int, Exchange]) -> None:
    frames: dict[int, list[Exchange]] = {}
    for exchange in list(found.values()):
        id = exchange.ids[0]
        turn = sheet[id].turn
        if turn not in frames:
            first = next((i + 1 for i in range(id, sheet.base, -1) if sheet[i].turn != turn), sheet.base + 1)
            last = next((i - 1 for i in range(id, sheet.length + 1) if sheet[i].turn != turn), sheet.length)
            request, closing = _around(sheet, first), _around(sheet, last)
            ends = [request] if sheet[closing.ids[0]].message.calls else [request, closing]
            frames[turn] = list({e.ids[0]: found.setdefault(e.ids[0], e) for e in ends}.values())
    for id, exchange in found.items():
        exchange.needs = [other for other in frames[sheet[id].turn] if other is not exchange]


def _appraise(sheet: Sheet, exchanges: list[Exchange], room: int) -> None:
    ages = _ages(sheet, exchanges)
    heat = _heat(sheet, exchanges, ages, room)
    later = _Later([(cause, len(sheet[id].text)) for e in exchanges for id in e.ids if (cause := sheet[id].cause)])
    for exchange in reversed(exchanges):
        recency = math.exp(-ages[exchange] / (MEMORY * room))
        worths = []
        for entry in map(sheet.__getitem__, reversed(exchange.ids)):
            if not (cause := entry.cause):
                exchange.text_worth[entry.id] = recency * _size_discount(entry, room)
                continue
            worth = later.standing(cause, len(entry.text)) * max(recency, heat.get(cause.path, 0))
            share = 1 if cause.kind == "read" else OUTPUT_WORTH
            exchange.text_worth[entry.id] = worth * share * _size_discount(entry, room)
            worths.append(max(worth, recency**LATEST_FADING))
        exchange.worth = max(worths, default=recency)


class _Later:
    """What happened afterwards, for someone walking back through the results."""

    def __init__(self, results: list[tuple[Action, int]]) -> None:
        self._longest_read: Counter[str] = Counter()
        for cause, length in results:
            if cause.kind == "read":
                self._longest_read[cause.path] = max(length, self._longest_read[cause.path])
        self._outputs: dict[tuple[str, str], int] = {}
        self._touches: Counter[str] = Counter()
        self._rewritten: set[str] = set()

    def standing(self, cause: Action, length: int) -> float:
        """From 1, for a file's fullest read or a command's last output, down to what later results have replaced."""
        if cause.path in self._rewritten:
            return SUPERSEDED_WORTH
        if cause.kind == "write":
            self._rewritten.add(cause.path)
        elif cause.kind != "edit":
            key = (cause.tool, cause.subject)
            if 2 * self._outputs.get(key, -1) >= length:  # a much shorter answer only says "unchanged"
                return SUPERSEDED_WORTH
            self._outputs[key] = length
            if not cause.path or 2 * length > self._longest_read[cause.path]:
                return 1.0
        self._touches[cause.path] += 1
        return TOUCH_FADING ** (self._touches[cause.path] - 1)


def _ages(sheet: Sheet, exchanges: list[Exchange]) -> dict[Exchange, int]:
    """Characters of later work."""
    ages, age, later_id = {}, 0, sheet.length + 1
    for exchange in reversed(exchanges):
        age += (later_id - exchange.ids[-1] - 1) * STEP_CHARACTERS // 4
        ages[exchange], later_id = age, exchange.ids[0]
        age += sum(min(len(sheet[id].text), STEP_CHARACTERS) for id in exchange.ids)
    return ages


def _heat(sheet: Sheet, exchanges: list[Exchange], ages: dict[Exchange, int], room: int) -> dict[str, float]:
    """How likely each file is to be needed again. Every read and edit adds to it, and a recent one adds more."""
    touches: defaultdict[str, float] = defaultdict(float)
    for exchange in exchanges:
        for cause in (sheet[id].cause for id in exchange.ids):
            if cause and cause.path:
                weight = READ_TOUCH if cause.kind == "read" else 1
                touches[cause.path] += weight * math.exp(-ages[exchange] / (FILE_MEMORY * room))
    return {path: total / (total + HALF_HEAT) for path, total in touches.items()}


def _fullest_reads(sheet: Sheet, start: int) -> list[int]:
    """For each file that was touched from `start` on, the read before it that showed the most."""
    paths = {entry.cause.path for entry in sheet.entries[start - 1 : sheet.length] if entry.cause}
    fullest: dict[str, Entry] = {}
    for entry in sheet.entries[max(sheet.base, start - 1 - FILE_REACH) : start - 1]:
        if not entry.cause or (path := entry.cause.path) not in paths:
            continue
        if entry.cause.kind == "write":
            fullest.pop(path, None)
        elif entry.cause.kind == "read" and 2 * len(entry.text) > len(fullest.get(path, entry).text):
            fullest[path] = entry
    return [entry.id for entry in fullest.values()]


def _size_discount(entry: Entry, room: int) -> float:
    return min(1.0, math.sqrt(4 * LARGE_SHARE * room / (len(entry.text) + 1)))
