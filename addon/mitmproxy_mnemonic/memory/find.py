"""Searches the archive from outside the proxy. It writes nothing, so it is safe while the proxy runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

from msgspec import Struct

from ..wire.entry import full_text
from ..wire.outputs import plain
from .archive import Archive
from .candidates import LINES
from .corpus import Corpus
from .folder import Folder
from .index import DamagedIndex, Snapshot, rows_of
from .postings import Postings
from .query import essence, may_be_part, parse, telling_words
from .quotes import source_of
from .rank import Match, rank
from .words import stem

FEWEST_CONVERSATIONS = 4
SHARE = 0.4  # of the best score, below which a match is noise


class Hit(Struct, frozen=True):
    conversation: str
    branch: int
    id: int
    turn: int
    source: str
    line: str


def find(folder: Folder, archive: Archive, query: str, conversation: str | None, limit: int) -> list[Hit]:
    """The best lines first, from one conversation or from all."""
    if not (query := essence(query).strip()):
        return []
    found: list[tuple[float, Hit]] = []
    for number, name in enumerate([conversation] if conversation else _promising(folder, archive, query)):
        if number >= FEWEST_CONVERSATIONS and len(found) >= limit:
            break
        found += _search(folder, archive, name, query, limit)
    found.sort(key=lambda pair: -pair[0])
    return [hit for score, hit in found[:limit] if score >= SHARE * found[0][0]]


def _search(folder: Folder, archive: Archive, conversation: str, text: str, limit: int) -> list[tuple[float, Hit]]:
    corpus, hits = Corpus(Postings(folder, conversation)), []
    for number, branch, rows in _unshared(archive, conversation):
        corpus.follow(archive.entries(branch))
        for match in _matches(corpus, text, rows, limit):
            entry, (start, end) = match.document.entry, match.span
            line = plain(entry.text[start:end]).strip()
            # Rarity differs between conversations, so how much of the query is met comes first.
            score = sum(match.own.values()) * (1 + match.score / (1 + match.score) / 2)
            hits.append((score, Hit(conversation, number, entry.id, entry.turn, source_of(entry), line)))
    corpus.postings.snapshot.close()
    return hits


def _unshared(archive: Archive, conversation: str) -> Iterator[tuple[int, int, set[int]]]:
    """Each branch's number and id, the latest first, with the rows that none before it holds."""
    latest, seen = archive.latest_of(conversation), set[int]()
    numbered = enumerate(archive.branches_of(conversation), 1)
    for number, branch in sorted(numbered, key=lambda pair: (not latest or pair[1] != latest.id, -pair[0])):
        held = archive.db.execute("SELECT message FROM entries WHERE branch = ?", (branch,))
        if rows := {row for (row,) in held} - seen:
            seen |= rows
            yield number, branch, rows


def _matches(corpus: Corpus, text: str, rows: set[int], limit: int) -> list[Match]:
    query = parse(text, corpus, verbatim=True)
    ranked = rank(corpus, query, lambda document: document.entry.row in rows, breadth=1 + limit // LINES)
    return [match for match in ranked if match.own]


def _promising(folder: Folder, archive: Archive, query: str) -> list[str]:
    """The conversations that have the most of the query's words in one place, newest first."""
    listed = "SELECT conversation FROM branches GROUP BY conversation ORDER BY max(updated) DESC"
    names = [name for (name,) in archive.db.execute(listed).fetchall()]
    if len(names) <= FEWEST_CONVERSATIONS:
        return names
    terms = {stem(word) for word in telling_words(query)}
    met = {name: _most_together(folder, archive, name, terms) for name in names}
    best = max(met.values())
    parts = [term for term in sorted(terms) if may_be_part(term)] if best < len(terms) else []
    if parts and (holders := _holders(archive, parts[0])):
        return [name for name in names if name in holders]
    # With no word found, only a typo can still match, and that is tried in the newest few.
    return [name for name in names if met[name] == best] if best else names[: 2 * FEWEST_CONVERSATIONS]


def _holders(archive: Archive, part: str) -> set[str]:
    """The index knows whole words only, so a part of a hash takes one pass over the archive."""
    query = (
        "SELECT DISTINCT conversation FROM entries JOIN branches ON branches.id = branch "
        "WHERE message IN (SELECT row FROM messages WHERE CAST(body AS TEXT) LIKE ?)"
    )
    return {name for (name,) in archive.db.execute(query, (f"%{part}%",))}


def _most_together(folder: Folder, archive: Archive, conversation: str, terms: set[str]) -> int:
    together: Counter[int] = Counter()
    indexed: set[int] = set()
    with closing(Snapshot.open(folder, conversation, verify=False)) as snapshot, suppress(DamagedIndex):
        together.update(key for term in terms for key in snapshot.chunks_with(term))
        indexed = snapshot.rows
    most = max(together.values(), default=0)
    for row in rows_of(archive, conversation) - indexed:
        if most < len(terms) and (message := archive.message(row)):
            lowered = full_text(message).lower()
            # A stem may end in a letter that its word lacks, as "retri" does.
            most = max(most, sum(term.removesuffix("i") in lowered for term in terms))
    return most
