"""Finds the lines that best answer a query, in three ever narrower steps: chunks, lines, and lines in their context.

A clue counts fully in the line itself, and for less in what the line stands under, in the command or request that
produced it, or nearby. Ties go to the newest, so the result never depends on the order in which the index answers.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from ..wire.outputs import CODE, ERROR, Span, plain, wording
from . import context
from .chunks import LINE, place_of
from .corpus import Chunk, Corpus, Document
from .english import EMPTY
from .query import Clue, Query
from .words import sequence, stem, terms

HEADING, COMMAND, REQUEST, NEIGHBOUR, NEARBY = 0.8, 0.6, 0.45, 0.4, 0.2
PHRASE = 0.35
CHUNKS, LINES, OUTPUTS = 40, 48, 3
DATA_FILE = re.compile(r"\.(?:log|txt|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|conf|env|xml|lock|properties|out)$|^[^.]*$")
VALUE = re.compile(r"\d|://|[=:] ?\S")

_EMPTY = frozenset(map(stem, EMPTY))

type Shares = dict[Clue, float]
"""How well each clue is met."""


@dataclass(eq=False)
class Match:
    document: Document
    span: Span
    line: str
    """Without colour codes, line number and indentation."""
    headings: list[Span]
    shares: Shares
    own: Shares
    score: float
    is_code: bool

    @property
    def order(self) -> tuple[int, int]:
        return self.document.entry.id, self.span[0]

    @property
    def series(self) -> tuple[bytes, ...]:
        """The same for lines that differ only in their values."""
        return tuple(wording(self.line))


def rank(corpus: Corpus, query: Query, wanted: Callable[[Document], bool], breadth: int = 1) -> list[Match]:
    origins = _origins(corpus, query)
    rough: dict[tuple[Document, Span], tuple[float, Shares]] = {}
    for key in _best_chunks(corpus, query, origins, wanted, CHUNKS * breadth):
        chunk = corpus.chunk(key)
        for span, shares in _matching_lines(chunk, key, query, origins.get(chunk.document.entry.id, {})):
            rough[chunk.document, span] = (_worth(shares), shares)
    chosen = {place: rough[place][1] for place in _best_lines(rough, LINES * breadth)}
    for document in _best_outputs(corpus, origins, wanted):
        for start, end in document.notable:
            if end - start <= LINE:
                chosen.setdefault((document, (start, end)), origins[document.entry.id])
    matches = [_weigh(document, span, shares, query) for (document, span), shares in chosen.items()]
    return sorted(matches, key=lambda match: (match.score, match.order), reverse=True)


def count_lines(corpus: Corpus, query: Query, wanted: Callable[[Document], bool]) -> int:
    """How many lines hold every word of the query."""
    clues = [clue for clue in query.clues if clue.forms and clue.chunks] or query.clues
    if not clues or any(clue.forms and not clue.chunks for clue in query.clues if clues is not query.clues):
        return 0
    total = 0
    for key in min((clue.chunks for clue in clues), key=len):
        if all(clue.chunks.get(key) == 1 for clue in clues) and wanted(corpus.document_of(key)):
            chunk, shared = corpus.chunk(key), -1
            for clue in clues:
                shared &= sum({1 << i for mask, strength in _masks(chunk, clue) if strength == 1 for i in _bits(mask)})
            total += shared.bit_count()
    return total


def _worth(shares: Shares) -> float:
    return round(sum(clue.weight * share for clue, share in shares.items()), 6)


def _origins(corpus: Corpus, query: Query) -> dict[int, Shares]:
    """By entry id, the clues that are in the command or the request behind it."""
    origins: dict[int, Shares] = defaultdict(dict)
    for clue in query.clues:
        for term, strength in clue.forms.items():
            for ids, share in ((corpus.by_request, REQUEST * strength), (corpus.by_command, COMMAND * strength)):
                for id in ids.get(term, ()):
                    if origins[id].get(clue, 0) < share:
                        origins[id][clue] = share
    return origins


def _best_chunks(
    corpus: Corpus, query: Query, origins: dict[int, Shares], wanted: Callable[[Document], bool], limit: int
) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for clue in query.clues:
        for key, strength in clue.chunks.items():
            scores[key] += clue.weight * strength
    ranks = {}
    for key, score in scores.items():
        if wanted(document := corpus.document_of(key)):
            origin = origins.get(document.entry.id, {})
            score += sum(clue.weight * share for clue, share in origin.items() if key not in clue.chunks)
            score += 0.1 * scores.get(key - 1, 0)
            weight = 0.7 if _is_source(document) else 1.3 if document.is_speech else 1
            ranks[key] = (round(score * weight, 6), document.entry.id, key)
    best = heapq.nlargest(limit, ranks, key=ranks.__getitem__)
    for clue in query.clues:  # each thing that is named gets a chance, and so does its first mention
        holders = [key for key, strength in clue.chunks.items() if strength == 1 and key in ranks]
        if holders and clue.weight > 0.25:
            best += heapq.nlargest(2, holders, key=ranks.__getitem__)
    if best:
        equals = (key for key in ranks if ranks[key][0] >= 0.9 * ranks[best[0]][0])
        best.append(min(equals, key=lambda key: ranks[key][1:]))
    return list(dict.fromkeys(best))


def _best_outputs(corpus: Corpus, origins: dict[int, Shares], wanted: Callable[[Document], bool]) -> list[Document]:
    """The outputs that the query names by what produced them."""
    documents = (corpus.documents[id - 1] for id in origins)
    outputs = [d for d in documents if d.entry.cause and not d.path and d.text and wanted(d)]
    ranked = heapq.nlargest(OUTPUTS, ((_worth(origins[d.entry.id]), d.entry.id) for d in outputs))
    return [corpus.documents[id - 1] for worth, id in ranked if worth > max(0.15, 0.6 * ranked[0][0])]


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _masks(chunk: Chunk, clue: Clue) -> list[tuple[int, float]]:
    if clue.forms:
        return [(chunk.masks[term], strength) for term, strength in clue.forms.items() if term in chunk.masks]
    lowered = (plain(chunk.document.text[start:end]).lower() for start, end in chunk.lines)
    return [(sum(1 << index for index, line in enumerate(lowered) if clue.label in line), 1.0)]


def _matching_lines(chunk: Chunk, key: int, query: Query, origin: Shares) -> Iterator[tuple[Span, Shares]]:
    own: dict[int, Shares] = defaultdict(dict)
    places: dict[Clue, int] = {}
    around = dict(origin)
    for clue in query.clues:
        strength = max(clue.chunks.get(key, 0), clue.chunks.get(key - 1, 0) if place_of(key)[1] else 0)
        if strength:
            around[clue] = max(around.get(clue, 0), NEARBY * strength)
        for mask, strength in _masks(chunk, clue) if key in clue.chunks else ():
            if strength >= 0.75:
                places[clue] = places.get(clue, 0) | mask
            for index in _bits(mask):
                own[index][clue] = max(own[index].get(clue, 0), strength)
    for index, found in own.items():
        shares, near = dict(around), 0b11111 << index >> 3  # three lines up and one down
        for clue, mask in places.items():
            if mask & near and shares[clue] < NEIGHBOUR:
                shares[clue] = NEIGHBOUR
        shares.update({clue: strength for clue, strength in found.items() if strength > shares.get(clue, 0)})
        yield chunk.lines[index], shares


def _best_lines(rough: dict[tuple[Document, Span], tuple[float, Shares]], limit: int) -> list[tuple[Document, Span]]:
    """The best, without letting the many lines that match alike crowd out those that match something else."""

    def standing(place: tuple[Document, Span]) -> tuple[float, int, Span]:
        return rough[place][0] * (0.7 if _is_source(place[0]) else 1), place[0].entry.id, place[1]

    alike: dict[frozenset[Clue], list[tuple[Document, Span]]] = defaultdict(list)
    for place in sorted(rough, key=standing, reverse=True):
        alike[frozenset(clue for clue, share in rough[place][1].items() if share > COMMAND)].append(place)
    ranked = []
    for places in alike.values():
        places.insert(2, places.pop(max(range(len(places)), key=lambda i: (standing(places[i])[0], i))))
        seen: Counter[Document] = Counter()
        for number, place in enumerate(places[: 4 * limit]):
            ranked.append((standing(place)[0] * 0.97**number * 0.93 ** seen[place[0]], standing(place), place))
            seen[place[0]] += 1
    return [place for *_, place in heapq.nlargest(limit, ranked, key=lambda item: item[:2])]


def _is_source(document: Document) -> bool:
    return bool(document.path) and not DATA_FILE.search(document.path.rpartition("/")[2].removeprefix("."))


def _weigh(document: Document, span: Span, around: Shares, query: Query) -> Match:
    text = document.text
    whole, line = plain(text[span[0] : span[1]]), context.body(text, span).strip()
    is_code = not document.is_speech and bool(CODE.search(line))
    headings = [] if is_code or (document.is_speech and len(text) < 2000) else context.headings(text, span)
    above = plain("\n".join(text[start:end] for start, end in headings))
    own, shares = _shares(whole, query), dict(around)
    for clue, share in [*own.items(), *((clue, HEADING * share) for clue, share in _shares(above, query).items())]:
        shares[clue] = max(shares.get(clue, 0), share)
    said = [term for term in sequence(line) if term not in _EMPTY]
    phrases = [query.phrases[pair] for pair in sorted(query.phrases.keys() & pairwise(said))]
    score = _worth(shares) + sum(PHRASE * min(1, 0.3 + a.weight + b.weight) for a, b in phrases)
    adds = any(all(term not in clue.forms for clue in own) for term in said) or not line.endswith((".", "?"))
    score *= _prior(document, line, is_code) * (1 if adds else 0.5)
    return Match(document, span, line, headings, shares, own, round(score, 6), is_code or _is_source(document))


def _shares(text: str, query: Query) -> Shares:
    found, lowered = terms(text), text.lower()
    return {clue: strength for clue in query.clues if (strength := clue.strength(found, lowered))} if text else {}


def _prior(document: Document, line: str, is_code: bool) -> float:
    """How likely such a line is to be worth remembering, whatever the query."""
    if document.is_speech and len(document.text) < 4000:
        return (1.25 if document.entry.message.role == "user" else 1.1) * (0.8 if _only_asks(line) else 1)
    if is_code:
        return 0.6
    if _is_source(document):
        return 1.0 if re.match(r"""(?:\w+ ){0,3}[A-Z_]{3,}\b.*= ?["'\d]""", line) else 0.65
    stands_out = max(document.background.oddness(line), 0.5 * bool(ERROR.search(line)))
    return (1 if VALUE.search(line) else 0.85) * (1 + 0.6 * stands_out)


def _only_asks(line: str) -> bool:
    return line.endswith("?") and ". " not in line and "! " not in line
