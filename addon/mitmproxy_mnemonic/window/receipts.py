"""What stands in for a text that is not shown whole. It says only what was observed."""

from ..wire.entry import Entry
from . import wording
from .gist import gist, outcome
from .sheet import MEDIA_TOKENS, Form, Sheet

SUBJECT_LENGTH = 120
SOURCE_GIST = 700  # characters; a file's definitions are worth more room than a log's rare lines
OUTPUT_GIST = 200


def receipt(sheet: Sheet, entry: Entry) -> str:
    is_read = entry.cause is not None and entry.cause.kind == "read"
    length = min(SOURCE_GIST if is_read else OUTPUT_GIST, len(entry.text) // 12)
    return wording.RECEIPT.format(id=entry.id, facts=facts(sheet, entry, length))


def facts(sheet: Sheet, entry: Entry, gist_length: int) -> str:
    """One line on an output: what was run or read, its size, its outcome and what is inside."""
    key = (entry, gist_length)
    if key not in sheet.memo.receipts:
        text, cause = entry.text, entry.cause
        lines = text.count("\n") + (not text.endswith("\n")) if text else 0
        images = len(entry.message.media)
        inside = gist(text, cause, gist_length) if gist_length >= 40 else ""
        known = [
            f"{cause.tool} {one_line(cause.subject, SUBJECT_LENGTH)}".strip() if cause else "output",
            f"{lines} lines, {len(text)} characters" if lines > 1 or len(text) > 80 else f'"{text.strip()}"',
            f"{images} attached" if images else "",
            "flagged as an error" if entry.message.failed else "",
            outcome(text),
            f"has: {inside}" if inside else "",
        ]
        sheet.memo.receipts[key] = " ".join("; ".join(filter(None, known)).splitlines())
    return sheet.memo.receipts[key]


def excerpt(sheet: Sheet, entry: Entry, tokens: int, text: str | None = None) -> str:
    """The start and end of an entry's text, or of `text`, a part of it, with how to get the rest."""
    text = entry.text if text is None else text
    size = sheet.scales.text(text) if len(text) < 40 * tokens else len(text)
    if size <= tokens:
        return text
    length = min(len(text) * tokens // size, len(text) - 1) if len(text) < 40 * tokens else 6 * tokens
    while True:
        shown = _ends(sheet, entry, text, length)
        size = sheet.scales.text(shown)
        if size <= tokens or length == 0:
            return shown
        length = max(0, int(length * min(0.95, 0.98 * tokens / size)) - 8)


def shortened(sheet: Sheet, entry: Entry, tokens: int) -> Form:
    """An excerpt, with as many of the entry's images as leave the text its share."""
    media = len(entry.message.media)
    if not media:
        return Form(excerpt(sheet, entry, tokens), True)
    images = min(media, max(0, tokens - min(sheet.scales.text(entry.text) + 30, tokens // 3)) // MEDIA_TOKENS)
    note = wording.IMAGES_LEFT_OUT.format(id=entry.id, count=media - images) if images < media else ""
    return Form(excerpt(sheet, entry, tokens - images * MEDIA_TOKENS - 30) + note, True, images=images)


def one_line(text: str, length: int) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length and len(text) <= 4 * length else line[:length] + "…"


def _ends(sheet: Sheet, entry: Entry, text: str, length: int) -> str:
    start, end = length // 2, len(text) - length // 2
    start = text.rfind("\n", start * 3 // 4, start) + 1 or start
    end = text.find("\n", end, end + length // 8) + 1 or end
    found = entry.text.find(text[:200])
    offset = found + start if found >= 0 else 0
    how = wording.GAP_TOOL.format(tool=sheet.tool, id=entry.id, offset=offset) if sheet.tool else ""
    gap = wording.GAP.format(id=entry.id, left_out=end - start, length=len(text), how=how)
    return text[:start].removesuffix("\n") + gap + text[end:]
