"""The archive: every message word for word, once by content, in SQLite.

A conversation has one branch, or several after an undo or a fork. A branch is a list of entries, and of marks:
our own decisions, each valid for histories of at least `at` entries.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import msgspec

from ..wire.entry import Entry, follow
from ..wire.model import Message
from .folder import Folder

FORMAT = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE messages (row INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE conversations (id TEXT PRIMARY KEY, title TEXT NOT NULL, started REAL NOT NULL);
CREATE TABLE branches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    scope BLOB NOT NULL,  -- digests of the agent's session id, then of its tool names
    base INTEGER NOT NULL,  -- entries up to here are from before the agent's own compaction
    updated REAL NOT NULL
);
CREATE INDEX branches_by_scope ON branches (scope, updated);
CREATE INDEX branches_by_conversation ON branches (conversation, updated);
CREATE TABLE entries (
    branch INTEGER NOT NULL REFERENCES branches ON DELETE CASCADE,
    id INTEGER NOT NULL,
    chain BLOB NOT NULL,  -- identifies the history up to and including this entry
    message INTEGER NOT NULL,
    PRIMARY KEY (branch, id)
) WITHOUT ROWID;
CREATE INDEX entries_by_chain ON entries (chain);
CREATE TABLE marks (branch INTEGER NOT NULL REFERENCES branches ON DELETE CASCADE, at INTEGER NOT NULL, body BLOB);
CREATE INDEX marks_by_branch ON marks (branch, at);
CREATE TABLE extras (  -- messages that are not entries: system prompts, replies, and versions that were replaced
    branch INTEGER NOT NULL REFERENCES branches ON DELETE CASCADE,
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    message INTEGER NOT NULL,
    UNIQUE (branch, kind, at, message)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

# Entries, and the reply after them that the agent has not sent back.
SEARCHED = """
SELECT branch, message FROM entries UNION ALL SELECT branch, message FROM extras
WHERE kind = 'reply' AND at = (SELECT max(id) FROM entries WHERE branch = extras.branch)
"""

_decode = msgspec.json.Decoder(Message).decode


class ArchiveError(Exception):
    """The archive cannot be opened. The message says why."""


class Branch(msgspec.Struct, frozen=True):
    id: int
    conversation: str
    base: int


def _connect(path: Path) -> tuple[sqlite3.Connection, int]:
    """Also gives the format, which is 0 for an empty file. What is not for this version is left as it is."""
    has_log = path.with_name(f"{path.name}-wal").exists()
    db = sqlite3.connect(path, isolation_level=None)
    found, tables = db.execute("SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version").fetchone()
    if 0 < found <= FORMAT or not (found or tables):
        return db, found
    db.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)  # or closing would merge the log into the file
    db.close()
    if found > FORMAT:
        raise ArchiveError(f"{path} has format {found}, and this version reads {FORMAT}. Upgrade Mnemonic.")
    raise ArchiveError(f"{path} is another program's database. Choose another data folder.")


class Archive:
    def __init__(self, folder: Folder, *, create: bool = False) -> None:
        self.folder = folder
        path = folder.archive
        try:
            if create:
                folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(mode=0o600)  # SQLite gives its side files the same mode
            elif not path.exists():
                raise ArchiveError(f"There is no archive in {folder.root}.")
            self.db, found = _connect(path)
            # A commit then survives a crash of ours without waiting for the disk.
            self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
            self.db.execute("PRAGMA secure_delete = ON")
            if not found:
                self.db.executescript(SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise ArchiveError(f"Cannot open {path}: {error}") from error

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.db.commit()
        except BaseException:
            self.db.rollback()
            raise

    def outside_changes(self) -> int:
        """A number that changes whenever another process writes, as `mnemonic forget` does."""
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])

    def store(self, message: Message) -> int:
        body = msgspec.json.encode(message)
        digest = hashlib.sha256(body).digest()
        known = self.db.execute("SELECT row FROM messages WHERE digest = ?", (digest,)).fetchone()
        return int(known[0]) if known else self._insert("INSERT INTO messages VALUES (NULL, ?, ?)", digest, body)

    def message(self, row: int) -> Message | None:
        found = self.db.execute("SELECT body FROM messages WHERE row = ?", (row,)).fetchone()
        return _decode(found[0]) if found else None

    def new_conversation(self, title: str) -> str:
        conversation = secrets.token_hex(6)
        self._insert("INSERT INTO conversations VALUES (?, ?, ?)", conversation, title, time.time())
        return conversation

    def new_branch(self, conversation: str, scope: bytes, base: int) -> Branch:
        id = self._insert("INSERT INTO branches VALUES (NULL, ?, ?, ?, ?)", conversation, scope, base, time.time())
        return Branch(id, conversation, base)

    def copy_entries(self, source: int, target: int, length: int, *, findable: bool) -> None:
        self.db.execute(
            "INSERT INTO entries SELECT ?, id, iif(?, chain, x''), message FROM entries WHERE branch = ? AND id <= ?",
            (target, findable, source, length),
        )

    def copy_marks(self, source: int, target: int, length: int) -> None:
        query = "INSERT INTO marks SELECT ?, at, body FROM marks WHERE branch = ? AND at <= ? ORDER BY rowid"
        self.db.execute(query, (target, source, length))

    def put_entry(self, branch: int, entry: Entry, chain: bytes) -> None:
        self._insert("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", branch, entry.id, chain, entry.row)

    def put_extra(self, branch: int, kind: str, at: int, message: Message) -> None:
        self._insert("INSERT OR IGNORE INTO extras VALUES (?, ?, ?, ?)", branch, kind, at, self.store(message))

    def put_mark(self, branch: int, at: int, body: bytes) -> None:
        self._insert("INSERT INTO marks VALUES (?, ?, ?)", branch, at, body)

    def drop_marks(self, branch: int, after: int) -> None:
        self.db.execute("DELETE FROM marks WHERE branch = ? AND at > ?", (branch, after))

    def touch(self, branch: int, scope: bytes) -> None:
        self.db.execute("UPDATE branches SET updated = ?, scope = ? WHERE id = ?", (time.time(), scope, branch))

    def branch_with(self, chain: bytes) -> Branch | None:
        return self._latest("id IN (SELECT branch FROM entries WHERE chain = ?)", chain)

    def latest_in_scope(self, scope: bytes) -> Branch | None:
        return self._latest("scope = ?", scope)

    def first_conversation(self, root: bytes) -> str | None:
        """Of those whose scope begins with `root`."""
        query = "SELECT conversation FROM branches WHERE scope BETWEEN ? AND ? ORDER BY id LIMIT 1"
        found = self.db.execute(query, (root, root + b"\xff" * 16)).fetchone()
        return str(found[0]) if found else None

    def latest_of(self, conversation: str) -> Branch | None:
        return self._latest("conversation = ?", conversation)

    def branches_of(self, conversation: str) -> list[int]:
        """In the order in which they began, which is how they are numbered for the user."""
        query = "SELECT id FROM branches WHERE conversation = ? ORDER BY id"
        return [id for (id,) in self.db.execute(query, (conversation,))]

    def entries(self, branch: int, like: Sequence[Entry] = ()) -> list[Entry]:
        """The start that it shares with `like` is taken from there, and not read again."""
        query = "SELECT message FROM entries WHERE branch = ? AND id <= ? ORDER BY id"
        pairs = zip(like, self.db.execute(query, (branch, len(like))).fetchall(), strict=False)
        entries = [entry for entry, _ in takewhile(lambda pair: pair[0].row == pair[1][0], pairs)]
        query = "SELECT row, body FROM entries JOIN messages ON row = message WHERE branch = ? AND id > ? ORDER BY id"
        for row, body in self.db.execute(query, (branch, len(entries))):
            entries.append(follow(entries, _decode(body), row))
        return entries

    def open_reply(self, branch: int, entries: list[Entry]) -> list[Entry]:
        """The reply that follows the branch's `entries`, if there is one. The agent has not sent it back yet."""
        query = "SELECT message FROM extras WHERE branch = ? AND kind = 'reply' AND at = ? ORDER BY rowid DESC LIMIT 1"
        rows = self.db.execute(query, (branch, len(entries))).fetchall()
        return [follow(entries, message, row) for (row,) in rows if (message := self.message(row))]

    def chains(self, branch: int) -> list[bytes]:
        return [chain for (chain,) in self.db.execute("SELECT chain FROM entries WHERE branch=? ORDER BY id", [branch])]

    def marks(self, branch: int) -> list[bytes]:
        return [body for (body,) in self.db.execute("SELECT body FROM marks WHERE branch=? ORDER BY rowid", [branch])]

    def _latest(self, condition: str, value: object) -> Branch | None:
        query = f"SELECT id, conversation, base FROM branches WHERE {condition} ORDER BY updated DESC, id DESC LIMIT 1"
        found = self.db.execute(query, (value,)).fetchone()
        return Branch(*found) if found else None

    def _insert(self, statement: str, *values: object) -> int:
        return self.db.execute(statement, values).lastrowid or 0
