"""The archive as its owner sees it: conversations to list, read and erase.

No query here reads more message bodies than it returns, so a large archive is as quick as a small one.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from ..wire.entry import Entry
from ..wire.model import Message
from .archive import Archive, ArchiveError

UPDATED = "coalesce((SELECT max(updated) FROM branches WHERE conversation = conversations.id), started)"


class NotFound(Exception):
    """What was asked for is not in the archive, or is ambiguous."""


class Conversation(Struct, frozen=True):
    id: str
    title: str
    started: float
    updated: float
    branches: int
    messages: int
    """In the latest branch."""


class Item(Struct, frozen=True):
    kind: str
    """`message` for what the agent sent; else `system`, `reply`, `recall` or `replaced`."""
    entry: Entry
    """Kinds other than `message` have the id and turn of the message that they follow or were replaced by."""


class Transcript(Struct, frozen=True):
    branch: int
    """From 1, in the order in which the conversation's branches began."""
    items: list[Item]
    dialogue: list[Entry]
    """What the agent sent, then the last reply if the agent has not sent that back yet."""

    def entry(self, id: int) -> Entry:
        entries = self.dialogue
        if not 1 <= id <= len(entries):
            raise NotFound(f"There is no message {id}: branch {self.branch} has 1 to {len(entries)}.")
        return entries[id - 1]


class Catalog:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.db = archive.db

    def recent(self, limit: int | None = None) -> list[Conversation]:
        return self._conversations("1", (), limit)

    def idle_since(self, moment: float) -> list[Conversation]:
        return self._conversations("updated < ?", (moment,))

    def resolve(self, prefix: str) -> Conversation:
        prefix = prefix.strip().lower()
        found = self._conversations("substr(id, 1, ?) = ?", (len(prefix), prefix), 6) if prefix else []
        if not found:
            raise NotFound(f"No conversation's id starts with {prefix!r}. `mnemonic list` shows them.")
        if len(found) > 1:
            raise NotFound(f"Several ids start with {prefix!r}, such as {', '.join(each.id for each in found)}.")
        return found[0]

    def count(self, table: Literal["conversations", "branches", "messages"]) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    def entry_bytes(self) -> int:
        """A little more than the text that the index takes in, which has a message once for each conversation."""
        held = "SELECT DISTINCT conversation, message FROM entries JOIN branches ON branches.id = branch"
        query = f"SELECT total(length(body)) FROM ({held}) JOIN messages ON row = message"
        return int(self.db.execute(query).fetchone()[0])

    def transcript(self, conversation: str, branch: int | None = None) -> Transcript:
        """One branch in order, by default the one that was used last."""
        with self._snapshot():
            ids = self.archive.branches_of(conversation)
            if branch is None and (latest := self.archive.latest_of(conversation)):
                branch = ids.index(latest.id) + 1
            if branch is None or not 1 <= branch <= len(ids):
                raise NotFound(f"There is no branch {branch}: conversation {conversation} has {len(ids)}.")
            entries = self.archive.entries(id := ids[branch - 1])
            return Transcript(branch, self._items(id, entries), entries + self.archive.open_reply(id, entries))

    def erase(self, conversations: Sequence[str]) -> None:
        """Delete them, and each message that no other conversation holds. `scrub` must follow."""
        chosen, ids = "SELECT value FROM json_each(?)", [json.dumps(list(conversations))]
        with self.archive.transaction():
            self.db.execute(f"DELETE FROM conversations WHERE id IN ({chosen})", ids)
            self.db.execute(
                "DELETE FROM messages WHERE row IN"
                " (SELECT row FROM messages EXCEPT SELECT message FROM entries EXCEPT SELECT message FROM extras)"
            )

    def scrub(self) -> None:
        """Leave no deleted text in the files. secure_delete misses the copies left when rows move between pages."""
        self.db.execute("VACUUM")
        busy, _, _ = self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise ArchiveError("Another program is reading the archive, which keeps deleted text in its log.")

    def _conversations(self, where: str, values: Sequence[object], limit: int | None = None) -> list[Conversation]:
        mine = "FROM branches WHERE conversation = chosen.id"
        query = f"""
            SELECT *, (SELECT count(*) {mine}), coalesce(
                (SELECT max(id) FROM entries WHERE branch = (SELECT id {mine} ORDER BY updated DESC, id DESC)), 0)
            FROM (SELECT id, title, started, {UPDATED} AS updated FROM conversations
                WHERE {where} ORDER BY updated DESC LIMIT ?) AS chosen
            ORDER BY updated DESC"""
        return [Conversation(*row) for row in self.db.execute(query, (*values, limit or -1))]

    def _items(self, branch: int, entries: list[Entry]) -> list[Item]:
        items = [Item("message", entry) for entry in entries]
        query = "SELECT kind, at, message FROM extras WHERE branch = ? ORDER BY rowid"
        for kind, at, row in self.db.execute(query, (branch,)).fetchall():
            turn = entries[min(at, len(entries)) - 1].turn if at and entries else 0
            items.append(Item(kind, Entry(at, turn, self.archive.message(row) or Message("system"), row=row)))
        return sorted(items, key=lambda item: item.entry.id)

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        """Several queries see one state of the archive, whatever the proxy writes meanwhile."""
        self.db.execute("BEGIN")
        try:
            yield
        finally:
            self.db.rollback()
