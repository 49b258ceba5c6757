"""Decides what leaves the prompt.

A cut makes the server re-read everything after the first token that changes. So in mid-turn, each token that stays
pays rent for its room, and a toll if it is re-read, and the cut that keeps the most worth after those charges wins:
receipts from some point on, or a new segment. While the user types, re-reading is free and there is no toll.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from ..wire.marks import Cut
from .essentials import Essentials, essentials
from .exchanges import Exchange, closing_reads, exchanges_of, slim_form
from .opener import Opener
from .sheet import WHOLE, Form, Sheet, form_in

RENT = 0.05
TOLL = 0.3
IDLE_RENT = 0.02
REREAD_SHARE = 0.28  # of the room; bounds the longest wait
FREED_SHARE = 0.4  # of the room; a cut that frees less would soon be repeated
LEAST_SPARE_SHARE = 0.2  # of the room, kept free for the next turn


@dataclass(frozen=True)
class Space:
    """Tokens for everything after the head."""

    room: int
    """With the usual reply reserve."""
    utmost: int
    """With the least reserve, which only unseen text may cause."""
    spare: int = 0
    """To leave free as well, if older text can make way."""


class Cutter:
    def __init__(self, sheet: Sheet, space: Space) -> None:
        self.sheet, self.space, self.before = sheet, space, sheet.marks.cut
        self.exchanges = exchanges_of(sheet, self.before, space.room)
        self.opener = Opener(sheet, space.room)
        self.core = self._essentials()

    def in_mid_turn(self) -> Cut:
        room = self.space.room
        # A large new output need not be made up for: the next cut can turn it into a receipt at almost no cost.
        fresh = self._size({id: form for id, form in self.core.forms.items() if id > self.sheet.last_reply})
        movable = room - self._size(self.core.forms) + fresh
        limit = room - max(self.space.spare, int(movable * FREED_SHARE) - fresh)
        budget = min(limit - self._size(self.core.forms), int(room * REREAD_SHARE)) - self.opener.most
        forms = self._fill(self.core.forms, budget, RENT + TOLL)
        reread = self.opener.most + self._size({id: f for id, f in forms.items() if id <= self.sheet.last_reply})
        score = self._worth(forms) - RENT * self.opener.most - TOLL * reread
        best = max(self._receipt_cuts(limit), key=lambda option: option[0], default=None)
        if best and best[0] >= score:
            return self._cut(best[1], self.before.opener, self.before.segment)
        return self._segment(forms)

    def new_segment(self) -> Cut:
        """For when re-reading costs nothing, or notes are to come in. Closing reads come before spare room."""
        free, forms = self.space.room - self.opener.most, self.core.forms
        holders = {id: exchange for exchange in self.exchanges for id in exchange.ids}
        for id in () if self.core.too_long else closing_reads(self.sheet):
            if id in holders and holders[id].text_worth[id] >= RENT + TOLL:
                more = {other: self._slim(other) for other in holders[id].ids} | forms | {id: WHOLE}
                forms = more if self._size(more) <= free - self.space.room * LEAST_SPARE_SHARE else forms
        return self._segment(self._fill(forms, free - self.space.spare - self._size(forms), IDLE_RENT))

    def _essentials(self) -> Essentials:
        sheet, space = self.sheet, self.space
        least = self.opener.least if self._needs_opener() else 0
        return essentials(sheet, self.exchanges, space.room - least, space.utmost - least)

    def _needs_opener(self) -> bool:
        """Only a short first request that is itself too large does without."""
        sheet = self.sheet
        return bool(
            sheet.length > 4 or sheet.base or sheet.last_reply or sheet.marks.notes or any(sheet.memo.pins.values())
        )

    def _fill(self, given: dict[int, Form], budget: int, price: float) -> dict[int, Form]:
        """What is given, and the worthiest of the rest."""
        forms = dict(given)
        if self.core.too_long:
            return forms
        least_size = cache(lambda exchange: self._size({id: self._slim(id) for id in exchange.ids}))
        offers = [(e.worth, e.ids[0], 0, e) for e in self.exchanges]
        offers += [(worth, 0, id, e) for e in self.exchanges for id, worth in e.text_worth.items() if self._is_text(id)]
        for worth, _, text_id, exchange in sorted(offers, key=lambda offer: offer[:3], reverse=True):
            if worth < price or budget < 20:
                break
            if text_id in self.core.forms:
                continue
            missing = [needed for needed in (exchange, *exchange.needs) if needed.ids[0] not in forms]
            if sum(map(least_size, missing)) > budget:  # known once, as an exchange may have a thousand texts to offer
                continue
            added = {id: self._slim(id) for needed in missing for id in needed.ids}
            added |= {text_id: self._full(text_id)} if text_id else {}
            cost = self._size(added) - self._size({id: forms[id] for id in added if id in forms})
            if cost <= budget:
                budget -= cost
                forms |= added
        return forms

    def _receipt_cuts(self, limit: int) -> Iterator[tuple[float, dict[int, Form]]]:
        """Each way to make room by receipts alone, from some exchange on, with its score."""
        sheet, before = self.sheet, self.before
        forms = {id: form_in(before, id) for id in sheet.shown(before)}
        present = [exchange for exchange in self.exchanges if exchange.ids[0] in forms]
        if self.core.too_long or sum(len(e.ids) for e in present) != len(forms) or (sheet.base and not before.opener):
            return
        if any(self.core.forms[id] != forms[id] for id in forms if sheet[id].asks and id >= sheet.last_request):
            return  # an excerpt may hide a pin, which only a new opener would keep
        forms |= {id: form for id, form in self.core.forms.items() if id >= sheet.last_reply}
        opener = sheet.size(Cut(sheet.length, opener=before.opener))
        size, worth, reread = opener + self._size(forms), self._worth(forms) - RENT * opener, 0
        for exchange in reversed(present):
            old = {id: forms[id] for id in exchange.ids if id < sheet.last_reply}
            new = {id: self._thinned(exchange, id, form) for id, form in old.items()}
            size += self._size(new) - self._size(old)
            worth += self._worth_of(exchange, new) - self._worth_of(exchange, old)
            reread += self._size(new)
            forms |= new
            if reread > self.space.room * REREAD_SHARE:
                return
            if size <= limit and (new != old or not old):
                yield worth - TOLL * reread, dict(forms)

    def _thinned(self, exchange: Exchange, id: int, form: Form) -> Form:
        if id in self.core.forms or form.text is not None or self.sheet[id].message.role in ("user", "system"):
            return form
        return (
            form if self._is_text(id) and exchange.text_worth[id] >= RENT + TOLL + self._pressure() else self._slim(id)
        )

    def _pressure(self) -> float:
        """When the essentials fill half the room, little else can stay, whatever it is worth."""
        return float(self._size(self.core.forms) > self.space.room // 2)

    def _segment(self, forms: dict[int, Form]) -> Cut:
        if not self._needs_opener():
            return self._cut(forms, "", self.before.segment)
        spare = self.space.room - self._size(forms) - self.sheet.scales.text(self.core.too_long)
        return self._cut(forms, self.opener.text(forms, spare, self.core.too_long), self.before.segment + 1)

    def _cut(self, forms: dict[int, Form], opener: str, segment: int) -> Cut:
        return Cut(
            at=self.sheet.length,
            kept=tuple(sorted(forms)),
            replaced={id: form.text for id, form in sorted(forms.items()) if form.text is not None},
            images={id: form.images for id, form in sorted(forms.items()) if form.images},
            bare=frozenset(id for id, form in forms.items() if form.bare),
            unread=max((id for id, form in forms.items() if form.unread), default=0),
            opener=opener,
            segment=segment,
        )

    def _is_text(self, id: int) -> bool:
        """Whether the entry has a fuller form than its exchange needs. A reply's is the one with what it recalled."""
        return self.sheet[id].message.role != "assistant" or id in self.sheet.marks.recalls

    def _slim(self, id: int) -> Form:
        return slim_form(self.sheet, id, self.space.room)

    def _full(self, id: int) -> Form:
        """Whole, but an earlier request's quotations have served their purpose."""
        return Form(bare=True) if self.sheet[id].asks else WHOLE

    def _size(self, forms: dict[int, Form]) -> int:
        return sum(self.sheet.tokens(id, form) for id, form in forms.items())

    def _worth(self, forms: dict[int, Form]) -> float:
        return sum(self._worth_of(e, {id: forms[id] for id in e.ids if id in forms}) for e in self.exchanges)

    def _worth_of(self, exchange: Exchange, forms: dict[int, Form]) -> float:
        """After rent."""
        total = 0.0
        for id, form in forms.items():
            is_own_text = self._is_text(id) and form.text is None
            total += self.sheet.tokens(id, form) * ((exchange.text_worth[id] if is_own_text else exchange.worth) - RENT)
        return total
