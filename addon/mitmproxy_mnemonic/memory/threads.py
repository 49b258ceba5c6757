"""Finds the branch that a request continues, and archives what is new in it.

A history that shares a branch's start and then diverges is a fork or an undo: it gets a branch of its own, with
only the shared part. One whose start was replaced under the same session id was compacted: it inherits everything.
"""

from dataclasses import dataclass, field
from itertools import compress, count, islice
from operator import is_not

import msgspec
from msgspec.structs import replace

from ..wire.entry import Entry, follow
from ..wire.marks import Attachment, Cut, Mark, Marks, Notes, Recalls
from ..wire.model import Message, Request
from .archive import Archive, Branch
from .identity import chains_of, is_pruned, key_of, root_of, scope_of

HELD_THREADS = 32
HELD_CHARACTERS = 64 << 20
TITLE_LENGTH = 200

_decode_mark = msgspec.json.Decoder(Cut | Attachment | Recalls | Notes).decode


@dataclass(eq=False)
class Thread:
    """A branch, in memory."""

    branch: Branch
    root: bytes
    entries: list[Entry]
    chains: list[bytes]
    marks: Marks
    sent: list[Message]
    """The entries after `branch.base`, as the agent last sent them."""
    characters: int = 0
    scope: bytes = b""
    system: list[Message] = field(default_factory=list)


def split_system(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """The leading system prompt, and the history."""
    length = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
    return messages[:length], messages[length:]


class Threads:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._held: dict[int, Thread] = {}
        self._outside_changes = archive.outside_changes()

    def admit(self, request: Request) -> Thread:
        """The request's thread, with all of its history committed."""
        system, history = split_system(request.messages)
        try:
            with self.archive.transaction():
                self._drop_forgotten()
                thread = self._find(request, system, history)
                self._update(thread, history)
                if system != thread.system:
                    for message in system:
                        self.archive.put_extra(thread.branch.id, "system", 0, message)
                    thread.system = system
                thread.scope = scope_of(request)
                self.archive.touch(thread.branch.id, thread.scope)
        except BaseException:
            self._held.clear()  # they may be ahead of the archive now
            raise
        self._hold(thread)
        return thread

    def mark(self, thread: Thread, mark: Mark) -> None:
        with self.archive.transaction():
            if not self._is_forgotten(thread):
                self.archive.put_mark(thread.branch.id, mark.at, msgspec.json.encode(mark))
        thread.marks.add(mark)

    def keep(self, thread: Thread, kind: str, at: int, messages: list[Message]) -> None:
        with self.archive.transaction():
            if not self._is_forgotten(thread):
                for message in messages:
                    self.archive.put_extra(thread.branch.id, kind, at, message)

    def _is_forgotten(self, thread: Thread) -> bool:
        """`mnemonic forget` may come during a reply, which then ends as usual and leaves nothing."""
        return not self.archive.latest_of(thread.branch.conversation)

    def _drop_forgotten(self) -> None:
        if (changes := self.archive.outside_changes()) != self._outside_changes:
            self._outside_changes = changes
            self._held = {id: t for id, t in self._held.items() if not self._is_forgotten(t)}

    def _find(self, request: Request, system: list[Message], history: list[Message]) -> Thread:
        root, scope = root_of(request), scope_of(request)
        nearest = self._continued(root, request, history) or self._nearest(root, history)
        shared = _shared_length(nearest, request, history) if nearest else 0
        # Some agents send the same history on an errand, with another prompt and other tools.
        is_errand = nearest and nearest.scope not in (b"", scope) and nearest.system != system
        if nearest and shared == len(nearest.sent) and not is_errand:
            return nearest
        has_reply = any(message.role == "assistant" for message in history[:shared])
        # Each of an agent's compactions may open with the same question, and differ only in the summary after it.
        is_new_start = shared < len(history) and (
            history[shared].role != "assistant" or (nearest and nearest.branch.base)
        )
        if request.session and not has_reply and is_new_start and (earlier := self._compacted(root, scope)):
            return self._inherit(earlier, scope)
        if nearest and (has_reply or (request.session and shared)):
            return self._fork(nearest, scope, shared)
        conversation = self.archive.new_conversation(_title(history))
        return self._load(self.archive.new_branch(conversation, scope, 0), root)

    def _compacted(self, root: bytes, scope: bytes) -> Thread | None:
        """Only a session's first conversation counts. Later ones are sub-agents, which may look alike."""
        branch = self.archive.latest_in_scope(scope)
        if not branch or branch.conversation != self.archive.first_conversation(root):
            return None
        thread = self._load(branch, root)
        return thread if any(entry.message.role == "assistant" for entry in thread.entries) else None

    def _continued(self, root: bytes, request: Request, history: list[Message]) -> Thread | None:
        """The usual case, found without reading the history: one more step of a thread that is in memory."""
        replies = (i for i in reversed(range(len(history))) if history[i].role == "assistant")
        shortest = next(islice(replies, 1, None), 0) + 1
        candidates = [t for t in self._held.values() if t.root == root and shortest <= len(t.sent) <= len(history)]
        candidates.sort(key=lambda thread: len(thread.sent))
        return next((t for t in reversed(candidates) if _shared_length(t, request, history) == len(t.sent)), None)

    def _nearest(self, root: bytes, history: list[Message]) -> Thread | None:
        branches = map(self.archive.branch_with, reversed(chains_of(root, history)))
        return next((self._load(branch, root) for branch in branches if branch), None)

    def _fork(self, source: Thread, scope: bytes, shared: int) -> Thread:
        branch = self.archive.new_branch(source.branch.conversation, scope, source.branch.base)
        self.archive.copy_entries(source.branch.id, branch.id, branch.base + shared, findable=True)
        self.archive.copy_marks(source.branch.id, branch.id, branch.base + shared)
        return self._load(branch, source.root)

    def _inherit(self, source: Thread, scope: bytes) -> Thread:
        branch = self.archive.new_branch(source.branch.conversation, scope, len(source.entries))
        self.archive.copy_entries(source.branch.id, branch.id, branch.base, findable=False)
        return self._load(branch, source.root)

    def _load(self, branch: Branch, root: bytes) -> Thread:
        if branch.id not in self._held:
            entries, chains = self.archive.entries(branch.id), self.archive.chains(branch.id)
            sent = [entry.message for entry in entries[branch.base :]]
            size = sum(len(entry.message.text) for entry in entries)
            self._held[branch.id] = Thread(branch, root, entries, chains, self._marks(branch), sent, size)
        return self._held[branch.id]

    def _marks(self, branch: Branch) -> Marks:
        marks = Marks()
        for body in self.archive.marks(branch.id):
            marks.add(_decode_mark(body))
        return marks

    def _update(self, thread: Thread, history: list[Message]) -> None:
        for index in _changed(thread, history):
            self._rewrite(thread, thread.entries[thread.branch.base + index], history[index])
        new = history[len(thread.sent) :]
        if thread.marks.reach > len(thread.entries) and not (new and new[0].role == "assistant"):
            self.archive.drop_marks(thread.branch.id, len(thread.entries))  # the agent never took the last reply
            thread.marks = self._marks(thread.branch)
        chains = chains_of(thread.chains[-1] if thread.sent else thread.root, new)
        for message, chain in zip(new, chains, strict=True):
            entry = follow(thread.entries, message, self.archive.store(message))
            self.archive.put_entry(thread.branch.id, entry, chain)
            thread.entries.append(entry)
            thread.characters += len(message.text)
        thread.chains += chains
        thread.sent = history

    def _rewrite(self, thread: Thread, entry: Entry, message: Message) -> None:
        """Follows the agent's rewrite of an earlier message, but not its pruning of an output."""
        if message == entry.message or key_of(message) != key_of(entry.message):
            return
        self.archive.put_extra(thread.branch.id, "replaced", entry.id, entry.message)
        rewritten = replace(entry, message=message, row=self.archive.store(message))
        self.archive.put_entry(thread.branch.id, rewritten, thread.chains[entry.id - 1])
        thread.entries[entry.id - 1] = rewritten

    def _hold(self, thread: Thread) -> None:
        self._held[thread.branch.id] = self._held.pop(thread.branch.id)
        while len(self._held) > 1 and (
            len(self._held) > HELD_THREADS or sum(t.characters for t in self._held.values()) > HELD_CHARACTERS
        ):
            del self._held[next(iter(self._held))]


def _changed(thread: Thread, history: list[Message]) -> list[int]:
    return list(compress(count(), map(is_not, thread.sent, history)))


def _shared_length(thread: Thread, request: Request, history: list[Message]) -> int:
    last_reply = next((i for i in reversed(range(len(history))) if history[i].role == "assistant"), -1)
    # Strangers may open with the same words, so until a reply ties them together only the same message will do.
    lenient = bool(request.session) or last_reply >= 0
    for index in _changed(thread, history):
        original, resent = thread.entries[thread.branch.base + index].message, history[index]
        if resent == thread.sent[index] or (lenient and key_of(resent) == key_of(original)):
            continue
        if not (request.session and index < min(last_reply, len(thread.sent) - 1) and is_pruned(original, resent)):
            return index
    return min(len(thread.sent), len(history))


def _title(history: list[Message]) -> str:
    opening: list[Entry] = []
    for message in history:
        if message.role == "assistant":
            break
        opening.append(follow(opening, message))
    words = next((entry.words for entry in reversed(opening) if entry.words), "")
    return " ".join(words[: 4 * TITLE_LENGTH].split())[:TITLE_LENGTH]
