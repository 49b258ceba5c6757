"""Which chunks hold a term. The answer is the same however far the indexer has come."""

from collections.abc import Mapping

from ..wire.entry import Entry
from .chunks import chunk_terms, key_of, place_of
from .folder import Folder
from .index import DamagedIndex, Snapshot, spellable, stored_seal

BACKLOG = 60_000  # characters that are quicker to read directly than to open the index again for


class Postings:
    def __init__(self, folder: Folder, conversation: str) -> None:
        self.folder, self.conversation = folder, conversation
        self.snapshot = Snapshot()
        self.vocabulary: set[str] = set()
        """May hold more than the covered rows do."""
        self._rows: Mapping[int, Entry] = {}
        self._unindexed: dict[int, list[str]] = {}
        self._indexed: dict[str, list[int]] = {}
        self._backlog = 0

    def cover(self, rows: Mapping[int, Entry]) -> None:
        """From now on, answers are about exactly these rows."""
        self._rows = rows
        self._backlog += sum(len(rows[row].text) for row in self._missing())
        if self._backlog > BACKLOG and stored_seal(self.folder, self.conversation) != self.snapshot.seal:
            self._adopt(Snapshot.open(self.folder, self.conversation))
        self._read_missing()

    def chunks_with(self, term: str) -> list[int]:
        if term not in self._indexed:
            try:
                self._indexed[term] = self.snapshot.chunks_with(term)
            except DamagedIndex:
                self._adopt(Snapshot())
                self._read_missing()
        word = f" {term} "
        direct = [
            key_of(row, number)
            for row, chunks in self._unindexed.items()
            for number, terms in enumerate(chunks)
            if word in terms
        ]
        return [key for key in self._indexed.get(term, []) + direct if place_of(key)[0] in self._rows]

    def _missing(self) -> set[int]:
        return self._rows.keys() - self.snapshot.rows - self._unindexed.keys()

    def _read_missing(self) -> None:
        for row in self._missing():
            self._unindexed[row] = []
            for terms in chunk_terms(self._rows[row].text):
                self._unindexed[row].append(f" {' '.join(terms)} ")
                self.vocabulary |= spellable(terms)

    def _adopt(self, snapshot: Snapshot) -> None:
        self.snapshot.close()
        self.snapshot, self._indexed, self._backlog = snapshot, {}, 0
        self._unindexed = {row: chunks for row, chunks in self._unindexed.items() if row not in snapshot.rows}
        self.vocabulary |= snapshot.vocabulary()
