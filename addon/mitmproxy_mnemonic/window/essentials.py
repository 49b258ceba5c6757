"""What every prompt must hold: the opening, the current request, and whatever the model has not seen yet."""

from dataclasses import dataclass

from . import wording
from .exchanges import Exchange, first_request_form, slim_form
from .receipts import excerpt
from .sheet import WHOLE, Form, Sheet

LEAST_EXCERPT = 80  # tokens; the note on how to get the rest takes most of them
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
    live = [id for exchange in (request, step) if exchange for id in exchange.ids]
    forms = _opening(sheet, room)
    for exchange in step.needs if step else []:
        forms |= {id: slim_form(sheet, id, room) for id in exchange.ids if id not in forms}
    forms |= dict.fromkeys(live, WHOLE)
    if _size(sheet, forms) <= room:
        return Essentials(forms)

    if (first := _first_request(sheet)) and first not in live:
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
    results = "\n".join(sheet[id].text for id in step.ids[1:])
    quoted = excerpt(sheet, sheet[step.ids[-1]], max(0, room - _size(sheet, forms)) // 2, results)
    return Essentials(forms, wording.TOO_LONG.format(id=step.ids[0], text=quoted))


def _is_open(sheet: Sheet, exchange: Exchange) -> bool:
    return bool(sheet[exchange.ids[0]].message.calls) or exchange.ids[-1] == sheet.length


def _first_request(sheet: Sheet) -> int:
    return next((id for id in reversed(sheet.opening) if sheet[id].asks), 0)


def _opening(sheet: Sheet, room: int) -> dict[int, Form]:
    forms = dict.fromkeys(sheet.opening, WHOLE)
    if first := _first_request(sheet):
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
            forms[id] = Form(excerpt(sheet, sheet[id], min(share, int(room * EXCERPT_SHARE)) - frame), True)
        left -= sheet.tokens(id, forms[id])
    return _size(sheet, forms) <= room
