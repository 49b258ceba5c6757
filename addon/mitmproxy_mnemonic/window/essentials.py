"""What every prompt must hold: the opening, the current request, and whatever the model has not seen yet."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import wording
from .exchanges import Exchange, first_request_form, slim_form
from .receipts import excerpt, one_line, shortened
from .sheet import WHOLE, Form, Sheet

LEAST_EXCERPT = 80  # tokens; the note on how to get the rest takes most of them
READ_REQUEST_SHARE = 0.8  # a larger request is shown whole once, and then has to leave room for the work
EXCERPT_SHARE = 0.6  # of the room, so that the next steps need no cut


@dataclass
class Essentials:
    forms: dict[int, Form]
    too_long: str = ""
    """The results of a last step that cannot be shown, for the opener."""


def essentials(sheet: Sheet, exchanges: list[Exchange], room: int, utmost: int) -> Essentials:
    """They stay within `room` if they must be cut anyway, and take up to `utmost` if that keeps them whole."""
    request = next((e for e in exchanges if sheet.last_request in e.ids), None)
    step = next((e for e in exchanges if e.ids[0] == sheet.last_reply and _is_open(sheet, e)), None)
    unread = [exchange for exchange in exchanges if exchange.ids[0] > sheet.last_reply]
    live = [id for exchange in (request, step, *unread) if exchange for id in _thinned(sheet, exchange.ids, room)]
    forms = _opening(sheet, room)
    for exchange in [*(step.needs if step else []), *_interrupted(sheet, exchanges, request)]:
        if exchange.ids[0] not in forms:
            forms |= {id: slim_form(sheet, id, room) for id in _thinned(sheet, exchange.ids, room)}
    forms |= dict.fromkeys(live, WHOLE)
    if sheet.last_reply > sheet.last_request > 0 and sheet.tokens(sheet.last_request) > room * READ_REQUEST_SHARE:
        forms[sheet.last_request] = shortened(sheet, sheet[sheet.last_request], int(room * EXCERPT_SHARE))
    if _size(sheet, forms) <= room:
        return Essentials(forms)

    if (first := _first_request(sheet)) in forms and first not in live:
        forms[first] = first_request_form(sheet, first, 2 * LEAST_EXCERPT)
    if step and _size(sheet, forms) > utmost:
        forms[step.ids[0]] = Form(bare=True, unread=True)
    if _size(sheet, forms) <= utmost:
        return Essentials(forms)
    if _share_out(sheet, forms, room) or _share_out(sheet, forms, utmost) or not step:
        return Essentials(forms)

    # A call is never shortened, or the model would copy it. So the step leaves, and its results are quoted.
    forms = {id: form for id, form in forms.items() if id not in step.ids}
    _share_out(sheet, forms, room // 2)
    quoted = _quoted(sheet, step.ids[1:], max(0, room - _size(sheet, forms)) * 2 // 3)
    return Essentials(forms, wording.TOO_LONG.format(id=step.ids[0], last=step.ids[-1], text=quoted))


def _quoted(sheet: Sheet, ids: list[int], tokens: int) -> str:
    quotes: dict[int, str] = {}
    for done, id in enumerate(sorted(ids, key=lambda id: len(sheet[id].text))):
        share, text = tokens // (len(ids) - done) - 6, sheet[id].text
        if share > 0:
            quotes[id] = (
                f"#{id}: {excerpt(sheet, sheet[id], share) if share >= LEAST_EXCERPT else one_line(text, share)}"
            )
            tokens -= sheet.scales.text(quotes[id]) + 1
    return "\n".join(quotes[id] for id in sorted(quotes))


def _interrupted(sheet: Sheet, exchanges: list[Exchange], request: Exchange | None) -> list[Exchange]:
    """A message that comes in mid-work adds to the request before it, so that one stays too."""
    before = request.ids[0] - 1 if request else 0
    if before <= sheet.base or sheet[before].message.role == "assistant":
        return []
    return [exchange for exchange in exchanges if sheet[exchange.ids[0]].turn == sheet[before].turn][:1]


def _thinned(sheet: Sheet, ids: Sequence[int], room: int) -> list[int]:
    """Of a very long run of user messages, as an agent's compaction leaves, the first two and the latest."""
    most = max(4, room // (4 * LEAST_EXCERPT))
    is_long_run = len(ids) > most and sheet[ids[0]].message.role != "assistant"
    return [*ids[:2], *ids[2 - most :]] if is_long_run else list(ids)


def _is_open(sheet: Sheet, exchange: Exchange) -> bool:
    return bool(sheet[exchange.ids[0]].message.calls) or exchange.ids[-1] == sheet.length


def _first_request(sheet: Sheet) -> int:
    return next((id for id in reversed(sheet.opening) if sheet[id].asks), 0)


def _opening(sheet: Sheet, room: int) -> dict[int, Form]:
    forms = dict.fromkeys(_thinned(sheet, sheet.opening, room), WHOLE)
    if (first := _first_request(sheet)) in forms:
        forms[first] = first_request_form(sheet, first, room // 6)
    _share_out(sheet, forms, room * 2 // 3)
    return forms


def _size(sheet: Sheet, forms: dict[int, Form]) -> int:
    return sum(sheet.tokens(id, form) for id, form in forms.items())


def _share_out(sheet: Sheet, forms: dict[int, Form], room: int) -> bool:
    """Cuts the longest texts to equal shares until `forms` fit. Outputs yield before the user's words do."""
    texts = [id for id in forms if sheet[id].message.role != "assistant"]
    outputs = [id for id in texts if sheet[id].message.role == "tool"]
    if _size(sheet, forms) <= room:
        return True
    others = _size(sheet, {id: form for id, form in forms.items() if id not in outputs})
    yielding = sorted(outputs if others <= room * 3 // 4 else texts, key=lambda id: sheet.tokens(id, forms[id]))
    left = room - _size(sheet, {id: form for id, form in forms.items() if id not in yielding})
    for done, id in enumerate(yielding):
        share = left // (len(yielding) - done)
        if sheet.tokens(id, forms[id]) > max(share, LEAST_EXCERPT):
            frame = sheet.tokens(id, Form("", True))
            forms[id] = shortened(sheet, sheet[id], min(share, int(room * EXCERPT_SHARE)) - frame)
        left -= sheet.tokens(id, forms[id])
    return _size(sheet, forms) <= room
