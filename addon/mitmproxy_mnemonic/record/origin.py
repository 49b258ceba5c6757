"""What a conversation brings along from before the recording, so that a scratch archive can start from there."""

import msgspec

from ..memory.archive import Archive
from ..memory.identity import chains_of, root_of, scope_of
from ..memory.threads import Thread, split_system
from ..wire.entry import Entry, follow
from ..wire.model import Message, Request


class Origin(msgspec.Struct):
    inherited: list[Message]
    """From before the agent's own compaction."""
    originals: dict[int, Message]
    """Messages that the agent has pruned since, by their place in its history."""
    marks: list[msgspec.Raw]


class _Placed(msgspec.Struct):
    at: int


def began_since(archive: Archive, thread: Thread, moment: float) -> bool:
    query = "SELECT 1 FROM conversations WHERE id = ? AND started >= ?"
    return bool(archive.db.execute(query, (thread.branch.conversation, moment)).fetchone())


def describe(archive: Archive, thread: Thread) -> bytes:
    messages, base = [entry.message for entry in thread.entries], thread.branch.base
    pairs = enumerate(zip(messages[base:], thread.sent, strict=True))
    originals = {index: archived for index, (archived, sent) in pairs if archived != sent}
    marks = list(map(msgspec.Raw, archive.marks(thread.branch.id)))
    return msgspec.json.encode(Origin(messages[:base], originals, marks))


def plant(archive: Archive, description: bytes, request: Request) -> None:
    """Leaves the archive as it was when `request` had just been admitted."""
    origin, history = msgspec.json.decode(description, type=Origin), split_system(request.messages)[1]
    messages = [*origin.inherited, *(origin.originals.get(index, sent) for index, sent in enumerate(history))]
    chains = [b""] * len(origin.inherited) + chains_of(root_of(request), history)
    entries: list[Entry] = []
    with archive.transaction():
        branch = archive.new_branch(archive.new_conversation(""), scope_of(request), len(origin.inherited))
        # It predates any recording, so an update describes it again.
        archive.db.execute("UPDATE conversations SET started = 0 WHERE id = ?", (branch.conversation,))
        for message, chain in zip(messages, chains, strict=True):
            entries.append(follow(entries, message, archive.store(message)))
            archive.put_entry(branch.id, entries[-1], chain)
        for mark in origin.marks:
            archive.put_mark(branch.id, msgspec.json.decode(mark, type=_Placed).at, bytes(mark))
