"""Searches the archive from outside the proxy. It writes nothing, so it is safe while the proxy runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import repeat

from msgspec import Struct
from msgspec.structs import replace

from ..wire.entry import Entry, full_text
from ..wire.outputs import plain
from .archive import SEARCHED, Archive
from .candidates import LINES
from .corpus import Corpus
from .folder import Folder
from .index import DamagedIndex, Snapshot, rows_of
from .postings import Postings
from .query import essence, may_be_part, parse, telling_words
from .quotes import source_of
from .rank import rank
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
    places = list(_places(archive, conversation))
    corpus = Corpus(Postings(folder, conversation))
    corpus.follow([replace(entry, id=position) for position, (_, entry) in enumerate(places, 1)])
    query = parse(text, corpus, verbatim=True)
    corpus.postings.snapshot.close()
    hits = []
    for match in rank(corpus, query, lambda _: True, breadth=1 + limit // LINES):
        (branch, entry), (start, end) = places[match.document.entry.id - 1], match.span
        if match.own:
            line = plain(match.document.text[start:end]).strip()
            # Rarity differs between conversations, so how much of the query is met comes first.
            score = sum(match.own.values()) * (1 + match.score / (1 + match.score) / 2)
            hits.append((score, Hit(conversation, branch, entry.id, entry.turn, source_of(entry), line)))
    return hits


def _places(archive: Archive, conversation: str) -> Iterator[tuple[int, Entry]]:
    """With their branch's number: the entries that the latest branch lacks, and then its own, which win ties."""
    if not (latest := archive.latest_of(conversation)):
        return
    branches, current = archive.branches_of(conversation), archive.entries(latest.id)
    current += archive.open_reply(latest.id, current)
    seen = {entry.row for entry in current}
    for number, branch in enumerate(branches, 1):
        entries = archive.entries(branch, like=current)
        for entry in entries + archive.open_reply(branch, entries):
            if entry.row not in seen:
                seen.add(entry.row)
                yield number, entry
    if latest.id in branches:  # unless it is being forgotten
        yield from zip(repeat(branches.index(latest.id) + 1), current)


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
        f"SELECT DISTINCT conversation FROM ({SEARCHED}) JOIN branches ON branches.id = branch "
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
