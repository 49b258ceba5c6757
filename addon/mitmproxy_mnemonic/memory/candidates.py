"""Narrows a conversation to the lines worth weighing: first to chunks, then to lines within them.

Ties go to the newest, so the result never depends on the order in which the index answers.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from operator import or_

from ..wire.outputs import Span, plain
from .chunks import CHUNK, place_of
from .corpus import ORIGIN, Chunk, Corpus, Document
from .query import Clue, Query, Shares, worth

# How much a clue counts when it is not in the line itself.
COMMAND, REQUEST, NEIGHBOUR, NEARBY = 0.6, 0.45, 0.4, 0.2
STANDS_FOR_OUTPUT = 1.4  # an output's notable lines are what is meant when its command is named
CHUNKS, LINES, OUTPUTS = 24, 48, 3

type Wanted = Callable[[Document], bool]
type Place = tuple[Document, Span]


def candidates(corpus: Corpus, query: Query, wanted: Wanted, breadth: float) -> dict[Place, Shares]:
    origins = _origins(corpus, query)
    lines: dict[Place, Shares] = {}
    for key in _best_chunks(corpus, query, origins, wanted, int(CHUNKS * breadth)):
        chunk = corpus.chunk(key)
        for span, shares in _matching_lines(chunk, key, query, origins.get(chunk.document.entry.id, {})):
            lines[chunk.document, span] = shares
    chosen = {place: lines[place] for place in _best_lines(lines, int(LINES * breadth))}
    for document in _best_outputs(corpus, origins, wanted):
        for span in document.notable:
            lift = 1 + (STANDS_FOR_OUTPUT - 1) * document.prominence(span)
            origin = {clue: share * lift for clue, share in origins[document.entry.id].items()}
            chosen[document, span] = merged(lines.get((document, span), {}), origin)
    return chosen


def merged(first: Shares, second: Shares, factor: float = 1) -> Shares:
    return first | {clue: factor * share for clue, share in second.items() if factor * share > first.get(clue, 0)}


def count_lines(corpus: Corpus, query: Query, wanted: Wanted) -> int:
    """How many lines hold every word of the query. A part of a hash or a run of marks counts as a word."""
    literals = {clue.label: clue for clue in query.clues if not clue.forms}
    clues = [clue if clue.chunks else literals.get(clue.label, clue) for clue in query.clues if clue.forms]
    clues = clues or list(literals.values())
    total = 0
    for key in min((clue.chunks for clue in clues), key=len, default={}):
        if all(clue.chunks.get(key) == 1 for clue in clues) and wanted(corpus.document_of(key)):
            chunk, shared = corpus.chunk(key), -1
            for clue in clues:
                shared &= _lines_with(_masks(chunk, clue), 1)
            total += shared.bit_count()
    return total


def _origins(corpus: Corpus, query: Query) -> dict[int, Shares]:
    """By entry id, the clues that are in the command or the request behind it."""
    origins: dict[int, Shares] = defaultdict(dict)
    for clue in query.clues:
        for term, strength in clue.forms.items():
            for ids, share in ((corpus.by_request, REQUEST * strength), (corpus.by_command, COMMAND * strength)):
                for id in ids.get(term, ()):
                    if origins[id].get(clue, 0) < share:
                        origins[id][clue] = share
    for clue in (clue for clue in query.clues if not clue.forms):
        for id, origin in origins.items():
            if (cause := corpus.entries[id - 1].cause) and clue.label in cause.subject[:ORIGIN].lower():
                origin[clue] = COMMAND
    return origins


def _promise(document: Document) -> float:
    return 0.7 if document.is_source else 1.3 if document.is_speech else 1


def _best_chunks(corpus: Corpus, query: Query, origins: dict[int, Shares], wanted: Wanted, limit: int) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for clue in query.clues:
        for key, strength in clue.chunks.items():
            scores[key] += clue.weight * strength
    ranks = {}
    for key, score in scores.items():
        if wanted(document := corpus.document_of(key)):
            if origin := origins.get(document.entry.id):
                score += sum(clue.weight * share for clue, share in origin.items() if key not in clue.chunks)
            score += 0.1 * scores.get(key - 1, 0)
            ranks[key] = (round(score * _promise(document), 6), document.entry.id, key)
    ranked = sorted(ranks, key=ranks.__getitem__, reverse=True)
    best, size = [], 0
    for key in ranked[: 3 * limit]:  # short messages are cheap, so more of them are read
        if size < limit * CHUNK:
            best.append(key)
            size += len(corpus.text_of(key))
    for clue in query.clues:  # each thing that is named gets a chance
        if clue.weight > 0.25:
            best += islice((key for key in ranked if clue.chunks.get(key) == 1), 2)
    if equals := [key for key in ranked if ranks[key][0] >= 0.9 * ranks[ranked[0]][0]]:
        best.append(min(equals, key=lambda key: ranks[key][1:]))  # and so does the first mention
    return list(dict.fromkeys(best))


def _best_outputs(corpus: Corpus, origins: dict[int, Shares], wanted: Wanted) -> list[Document]:
    """The outputs that the query names by what produced them."""
    documents = (corpus.documents[id - 1] for id in origins)
    outputs = [document for document in documents if document.entry.cause and not document.is_source]
    ranked = heapq.nlargest(OUTPUTS, ((worth(origins[d.entry.id]), d.entry.id) for d in outputs if wanted(d)))
    return [corpus.documents[id - 1] for score, id in ranked if score > max(0.15, 0.6 * ranked[0][0])]


def _masks(chunk: Chunk, clue: Clue) -> list[tuple[int, float]]:
    if clue.forms:
        return [(chunk.masks[term], strength) for term, strength in clue.forms.items() if term in chunk.masks]
    lowered = (plain(chunk.document.text[start:end]).lower() for start, end in chunk.lines)
    return [(sum(1 << index for index, line in enumerate(lowered) if clue.label in line), 1.0)]


def _lines_with(masks: list[tuple[int, float]], least: float) -> int:
    return reduce(or_, (mask for mask, strength in masks if strength >= least), 0)


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _matching_lines(chunk: Chunk, key: int, query: Query, origin: Shares) -> Iterator[tuple[Span, Shares]]:
    own: dict[int, Shares] = defaultdict(dict)
    holders: dict[Clue, int] = {}
    around = dict(origin)
    for clue in query.clues:
        if strength := max(clue.chunks.get(key, 0), clue.chunks.get(key - 1, 0) if place_of(key)[1] else 0):
            around[clue] = max(around.get(clue, 0), NEARBY * strength)
        if key in clue.chunks:
            masks = _masks(chunk, clue)
            holders[clue] = _lines_with(masks, 0.75)
            for mask, strength in masks:
                for index in _bits(mask):
                    own[index][clue] = max(own[index].get(clue, 0), strength)
    for index, found in own.items():
        near = 0b1111111111 << index >> 8  # eight lines up, where a heading may be, and one down
        neighbours = {clue: NEIGHBOUR for clue, mask in holders.items() if mask & near}
        yield chunk.lines[index], merged(merged(around, neighbours), found)


def _best_lines(lines: dict[Place, Shares], limit: int) -> list[Place]:
    """The best, without letting the many lines that match alike crowd out those that match something else."""
    standing = {place: (worth(s) * _promise(place[0]), place[0].entry.id, place[1]) for place, s in lines.items()}
    alike: dict[frozenset[Clue], list[Place]] = defaultdict(list)
    for place in sorted(lines, key=standing.__getitem__, reverse=True):
        alike[frozenset(clue for clue, share in lines[place].items() if share > COMMAND)].append(place)
    ranked = []
    for places in alike.values():
        equals = (place for place in places if standing[place][0] >= 0.9 * standing[places[0]][0])
        oldest = min(equals, key=lambda place: standing[place][1:])
        seen: Counter[Document] = Counter()
        for number, place in enumerate(dict.fromkeys([*places[:2], oldest, *places[2 : 4 * limit]])):
            ranked.append((standing[place][0] * 0.98**number * 0.93 ** seen[place[0]], standing[place], place))
            seen[place[0]] += 1
    return [place for *_, place in heapq.nlargest(limit, ranked, key=lambda item: item[:2])]
