"""One conversation, made ready for searching. It grows with the conversation, and is analysed only where it is read."""

import re
from bisect import bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from functools import cached_property

from ..wire.entry import Entry
from ..wire.outputs import Background, Span, notable_lines
from .chunks import LINE, chunks, key_of, lines, place_of
from .postings import Postings
from .words import terms

ORIGIN = 300  # characters of a command or request that describe what came of it
KEPT_CHUNKS = 600
BRIEF = 300  # characters
REMARK = 600  # characters
PASTED = 6000  # characters, beyond which a user's message is taken for a log or a file
FLAG = re.compile(r" --?[\w-]+")  # says how a command ran, not what it was
DATA_FILE = re.compile(
    r"(?:\.(?:log|txt|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|conf|xml|lock|properties|out|\d+)|(?:^|/)(?:\.env.*|[^./]*))$"
)


class Document:
    def __init__(self, entry: Entry) -> None:
        self.entry, self.text = entry, entry.text
        self.chunks = chunks(self.text)

    @cached_property
    def is_speech(self) -> bool:
        """Said by the user or the model, rather than printed by a tool or passed to one."""
        message = self.entry.message
        return message.role != "tool" and not message.calls and (message.role != "user" or len(self.text) < PASTED)

    @cached_property
    def is_remark(self) -> bool:
        """Speech that is short enough to be quoted whole."""
        return self.is_speech and len(self.text) <= REMARK

    @cached_property
    def is_source(self) -> bool:
        """Code or documentation, which shares its words with any request about the project."""
        return bool(self.path) and not DATA_FILE.search(self.path)

    @cached_property
    def path(self) -> str:
        """The file whose content this is, if any."""
        actions = [self.entry.cause] if self.entry.cause else self.entry.actions
        return next((action.path for action in actions if action.path), "")

    @cached_property
    def background(self) -> Background:
        return Background(self.text)

    @cached_property
    def notable(self) -> list[Span]:
        """The errors, the rare lines and the last line, where a summary tends to be."""
        last = lines(self.text, *self.chunks[-1])[-1:] if self.chunks else []
        return [(start, end) for start, end in notable_lines(self.text, 8) + last if end - start <= LINE]

    def prominence(self, span: Span) -> float:
        """From 0 to 1: how well a line stands for the whole output. In a short one, every line does."""
        return 1 if len(self.text) <= BRIEF else self.background.oddness(self.text[span[0] : span[1]])

    def key_at(self, offset: int) -> int:
        return key_of(self.entry.row, bisect_right(self.chunks, offset, key=lambda span: span[0]) - 1)


class Chunk:
    def __init__(self, document: Document, number: int) -> None:
        self.document = document
        self.lines = lines(document.text, *document.chunks[number])
        self.masks: dict[str, int] = {}
        """For each term, a bit for each line that holds it."""
        for index, (start, end) in enumerate(self.lines):
            bit = 1 << index
            for term in terms(document.text[start:end]):
                self.masks[term] = self.masks.get(term, 0) | bit


class Corpus:
    def __init__(self, postings: Postings) -> None:
        self.postings = postings
        self._chunks: OrderedDict[tuple[int, int], Chunk] = OrderedDict()
        self._clear()

    def follow(self, entries: Sequence[Entry]) -> None:
        if self.entries != list(entries[: len(self.entries)]):
            self._clear()
        for entry in entries[len(self.entries) :]:
            self._add(entry)
        self.postings.cover(self._rows)

    def document_of(self, key: int) -> Document:
        """Of several entries with the same content, the newest."""
        return self.documents[self._rows[place_of(key)[0]].id - 1]

    def text_of(self, key: int) -> str:
        document = self.document_of(key)
        start, end = document.chunks[place_of(key)[1]]
        return document.text[start:end]

    def chunk(self, key: int) -> Chunk:
        document = self.document_of(key)
        name = (document.entry.id, key)
        self._chunks[name] = chunk = self._chunks.pop(name, None) or Chunk(document, place_of(key)[1])
        if len(self._chunks) > KEPT_CHUNKS:
            self._chunks.popitem(last=False)
        return chunk

    def scan(self, literal: str) -> set[int]:
        """The chunks in which these very characters begin."""
        found = set()
        for entry in self._rows.values():
            at = entry.text.find(literal)
            while at >= 0:
                document = self.documents[entry.id - 1]
                found.add(key := document.key_at(at))
                at = entry.text.find(literal, document.chunks[place_of(key)[1]][1])
        return found

    def _clear(self) -> None:
        self.entries: list[Entry] = []
        self.documents: list[Document] = []
        self.size = 0
        """In chunks."""
        self.by_command: dict[str, list[int]] = defaultdict(list)
        """For each term, the ids of outputs whose command or path holds it."""
        self.by_request: dict[str, list[int]] = defaultdict(list)
        """For each term, the ids of entries that answer words which hold it."""
        self._rows: dict[int, Entry] = {}
        self._request_terms: set[str] = set()
        self._chunks.clear()

    def _add(self, entry: Entry) -> None:
        asked = self._request_terms
        if entry.message.role == "user":
            reply = self.entries[-1].message if self.entries else None
            asked = terms(reply.text[-ORIGIN:]) if reply and reply.role == "assistant" else set()
            self._request_terms = terms(entry.text[:ORIGIN])
        document = Document(entry)
        self.entries.append(entry)
        self.documents.append(document)
        self._rows[entry.row] = entry
        self.size += len(document.chunks)
        for term in asked:
            self.by_request[term].append(entry.id)
        for term in terms(FLAG.sub("", entry.cause.subject[:ORIGIN]) if entry.cause else document.path):
            self.by_command[term].append(entry.id)
