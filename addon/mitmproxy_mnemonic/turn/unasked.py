"""Brings back what a request needs before the model has to ask. The choice is stored, so the prompt stays the same."""

import re

from ..window import wording
from ..window.budget import evidence_budget
from ..window.gist import is_error
from ..window.receipts import excerpt
from ..wire.entry import Entry
from ..wire.marks import Attachment
from .prompt import Prompt

UNCHANGED = re.compile(r"(?:unchanged|not (?:been )?(?:changed|modified)|no changes) since .{0,30}read", re.IGNORECASE)
STUB_LENGTH = 600
LEAST_EVIDENCE = 80


async def fit_and_attach(prompt: Prompt) -> None:
    sheet = prompt.sheet
    fresh = [sheet[id] for id in range(max(sheet.last_reply, sheet.base) + 1, sheet.length + 1)]
    decided = any(entry.id in sheet.marks.attachments for entry in fresh)
    subject = None if decided or not prompt.parts.settings.auto_recall else _subject(fresh)
    budget = evidence_budget(prompt.conversation.window)
    prompt.fit(budget if subject and subject.asks else 0)
    for entry in fresh:
        _bring_back_read(prompt, entry)
    budget = min(budget, prompt.space().utmost - prompt.size() - 10)
    if not subject or subject.id in sheet.marks.attachments or budget < LEAST_EVIDENCE:
        return
    if len(sheet.whole(sheet.marks.cut)) == sheet.length:
        return
    wanted = "\n".join(entry.words for entry in fresh if entry.asks) if subject.asks else subject.text
    if found := await prompt.parts.memory.evidence(prompt.scope(), wanted, budget, error=not subject.asks):
        prompt.record(Attachment(subject.id, found.text, found.lines, found.reasons))


def _subject(fresh: list[Entry]) -> Entry | None:
    """The user's new message, or else the last tool error."""
    failures = (e for e in reversed(fresh) if e.message.role == "tool" and (e.message.failed or _reports_error(e)))
    return next((entry for entry in reversed(fresh) if entry.asks), None) or next(failures, None)


def _reports_error(entry: Entry) -> bool:
    is_file_content = entry.cause and entry.cause.kind == "read" and len(entry.text) > STUB_LENGTH
    return not is_file_content and is_error(entry.text)


def _bring_back_read(prompt: Prompt, stub: Entry) -> None:
    """An agent may answer a repeated read with "unchanged since your last read", which may be out of view."""
    sheet = prompt.sheet
    if not (stub.cause and _is_stub(stub)) or stub.id in sheet.marks.attachments:
        return
    earlier = (e for e in reversed(sheet.entries[: stub.id - 1]) if e.cause and e.cause.path == stub.cause.path)
    reads = [e for e in earlier if e.cause and e.cause.kind == "read" and not _is_stub(e)]
    read = next((e for e in reads if e.cause and e.cause.subject == stub.cause.subject), reads[0] if reads else None)
    if not read or read.id in sheet.whole(sheet.marks.cut):
        return
    wanted = sheet.scales.text(read.text) + 60
    if prompt.size() + wanted > prompt.space().room:
        prompt.cut(wanted)
    if read.id not in sheet.whole(sheet.marks.cut) and (room := prompt.space().utmost - prompt.size() - 60) > 0:
        text = wording.UNCHANGED.format(id=read.id, turn=read.turn, text=excerpt(sheet, read, room))
        prompt.record(Attachment(stub.id, text, text.count("\n"), (f"#{read.id}: the read said to be unchanged",)))


def _is_stub(entry: Entry) -> bool:
    is_read = entry.cause is not None and entry.cause.kind == "read"
    return is_read and len(entry.text) < STUB_LENGTH and bool(UNCHANGED.search(entry.text.strip().partition("\n")[0]))
