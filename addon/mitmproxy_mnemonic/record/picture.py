"""What fills the window, and what became of each message. Its size follows the window, not the history."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from ..turn.prompt import Prompt
from ..window.receipts import one_line
from ..window.sheet import Sheet, form_in
from ..wire.entry import Entry

LABEL_LENGTH = 60
BAR_LENGTH = 72
SHADES = {
    "system prompt": "█",
    "tools": "▓",
    "notes and ledger": "▚",
    "whole messages": "▒",
    "receipts and excerpts": "▄",
    "recalled": "▀",
    "free": "·",
}

type Hide = Callable[[str], str]


class Row(Struct, frozen=True, array_like=True):
    first: int
    last: int
    state: str
    role: str = ""
    tokens: int = 0
    label: str = ""


class Picture(Struct, frozen=True):
    conversation: str
    window: int
    shares: dict[str, int]
    rows: list[Row]
    attached: dict[int, list[str]]
    """Why each piece of archived text was added, by the message that it was added to."""


def picture_of(prompt: Prompt, hide: Hide) -> Picture:
    sheet, cut = prompt.sheet, prompt.sheet.marks.cut
    shares = Counter({"system prompt": prompt.head.system_tokens, "tools": prompt.head.tool_tokens})
    shares["recalled"], shares["notes and ledger"] = prompt.pending_size(), prompt.size()
    rows: list[Row] = []
    attached: dict[int, list[str]] = {}
    for id in sheet.shown(cut):
        rows += _gone(rows, id)
        rows.append(row := _row(sheet, sheet[id], hide))
        recalled = 0
        if (attachment := sheet.marks.attachments.get(id)) and id not in cut.bare:
            recalled, attached[id] = sheet.scales.text(attachment.text), list(map(hide, attachment.reasons))
        shares["recalled"] += recalled
        shares["receipts and excerpts" if id in cut.replaced else "whole messages"] += row.tokens - recalled
        shares["notes and ledger"] -= row.tokens
    rows += _gone(rows, sheet.length + 1)
    return Picture(prompt.thread.branch.conversation, prompt.conversation.window, dict(shares), rows, attached)


def draw(picture: Picture) -> list[str]:
    lines = [f"Conversation {picture.conversation}, in a window of {picture.window:,} tokens", "", *_bar(picture)]
    for id, reasons in picture.attached.items():
        lines += ["", f"Attached to #{id} from the archive, and why"]
        lines += [f"  {one_line(why, 200)}{f' ({n} lines)' * (n > 1)}" for why, n in Counter(reasons).items()]
    return [*lines, "", "Messages", *map(_line, picture.rows)]


def _gone(rows: list[Row], before: int) -> list[Row]:
    first = rows[-1].last + 1 if rows else 1
    return [Row(first, before - 1, "gone")] if first < before else []


def _row(sheet: Sheet, entry: Entry, hide: Hide) -> Row:
    form, role = form_in(sheet.marks.cut, entry.id), entry.message.role
    is_receipt = role == "tool" and form.text is not None and "\n" not in form.text
    state = "whole" if form.text is None else "receipt" if is_receipt else "excerpt"
    actions = [entry.cause] if entry.cause else entry.actions
    label = ", ".join(f"{action.tool} {action.subject}" for action in actions) or entry.words or entry.text
    label = one_line(hide(label[: 8 * LABEL_LENGTH]), LABEL_LENGTH)
    return Row(entry.id, entry.id, state, role, sheet.tokens(entry.id, form), label)


def _bar(picture: Picture) -> list[str]:
    shares = picture.shares | {"free": picture.window - sum(picture.shares.values())}
    shown = [(name, shade, shares[name]) for name, shade in SHADES.items() if shares.get(name, 0) > 0]
    bar = "".join(shade * max(1, round(BAR_LENGTH * tokens / picture.window)) for _, shade, tokens in shown)
    legend = (f"  {shade * 2} {name:<22}{tokens:>8,}{tokens / picture.window:>6.0%}" for name, shade, tokens in shown)
    return [bar, *legend]


def _line(row: Row) -> str:
    ids = f"#{row.first}" if row.first == row.last else f"#{row.first}-{row.last}"
    if row.state == "gone":
        return f"  {ids:<11} gone     only in the archive"
    return f"  {ids:<11} {row.state:<8} {row.role:<10}{row.tokens:>6,}  {row.label}"
