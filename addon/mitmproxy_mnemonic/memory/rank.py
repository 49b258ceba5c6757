"""Weighs candidate lines in their context.

A line's score is the weight of the clues that it meets, with more for those that stand together in the query, times
how likely such a line is to be worth remembering. A rare word alone scores about 1.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from ..wire.outputs import CODE, Span, plain, wording
from . import context
from .candidates import Wanted, candidates, merged
from .chunks import lines
from .corpus import Corpus, Document
from .english import CHANGE, EMPTY
from .query import Query, Shares, worth
from .words import sequence, stem, terms

HEADING = 0.8  # how much a clue counts in what the line stands under
PHRASE = 0.35
APART = 0.45  # how much a clue counts that is far from the others in the query
TOGETHER = 6  # words
EXCHANGE = {1: 0.7, 2: 0.55, -1: 0.55}  # what a remark passes on to the ones around it
RESULT = 0.8  # what a request or a call passes on to its output
LEADS = 5  # matches that pass something on
VALUE = re.compile(r"\d|://|[=:] ?\S")
PARTICULAR = re.compile(r"\d|[a-z] [A-Z][a-z]|\w[/@_]\w|[`\"]")
CONSTANT = re.compile(r"""(?:\w+ ){0,3}[A-Z_]{3,}\b.*= ?["'\d]|.*\b(?:TODO|FIXME|NOTE)\b""")
SPOKEN = re.compile(r"(?:[\[(].{0,40}[\])] )?[A-Z][a-z]+: (?:\S+ ){3,}\S+[.?!\]]")
KEY = re.compile(r"(?:[\[(][^\])]{0,40}[\])] ?)?\W{0,3}([\w. -]{1,30}?)\W? ?[:=]")

_EMPTY = frozenset(map(stem, EMPTY))


@dataclass(eq=False)
class Match:
    document: Document
    span: Span
    line: str
    """Without colour codes, line number and indentation."""
    headings: list[Span]
    shares: Shares
    own: Shares
    """The clues that are in the line itself."""
    score: float
    is_code: bool

    @property
    def order(self) -> tuple[int, int]:
        return self.document.entry.id, self.span[0]

    @property
    def is_talk(self) -> bool:
        """A short message, or a line of a transcript."""
        return self.document.is_remark or bool(SPOKEN.fullmatch(self.line))

    @property
    def is_bulk(self) -> bool:
        """Code, or a line of some long explanation. There is much of it, and it shares words with any request."""
        document = self.document
        is_prose = (document.is_speech and not document.is_remark) or (document.entry.actions and not document.path)
        return bool(self.is_code or is_prose) and not CONSTANT.match(self.line) and not self.is_talk

    @cached_property
    def series(self) -> tuple[bytes, ...]:
        """The same for lines that differ only in their values."""
        return tuple(wording(self.line))

    @cached_property
    def content(self) -> tuple[str, ...]:
        """The same for copies of a line."""
        return (self.line, *(context.body(self.document.text, span).strip() for span in self.headings))


def rank(corpus: Corpus, query: Query, wanted: Wanted, breadth: float = 1) -> list[Match]:
    """The best first."""
    found = candidates(corpus, query, wanted, breadth)
    matches = _sorted([_weigh(document, span, shares, query) for (document, span), shares in found.items()])
    _lift_corrections(matches)
    places = {(match.document, match.span): match for match in matches}
    for lead, score in [(match, match.score) for match in matches[:LEADS]]:
        for document, span, factor in [*_results_of(lead, corpus), *_remarks_around(lead, corpus)]:
            if wanted(document):
                match = places[document, span] = places.get((document, span)) or _weigh(document, span, {}, query)
                match.score = max(match.score, min(0.95 * score, factor * score + 0.3 * match.score))
    return _sorted(list(places.values()))


def _sorted(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: (round(match.score, 6), match.order), reverse=True)


def _weigh(document: Document, span: Span, around: Shares, query: Query) -> Match:
    text, line = document.text, context.body(document.text, span).strip()
    is_code = not document.is_remark and bool(CODE.search(line))
    headings = [] if is_code or document.is_speech else context.headings(text, span)
    own = _shares(text[span[0] : span[1]], query)
    above = _shares("\n".join(text[start:end] for start, end in headings), query)
    shares = merged(merged(around, own), above, HEADING)
    said = [term for term in sequence(line) if term not in _EMPTY]
    phrases = [query.phrases[pair] for pair in sorted(query.phrases.keys() & pairwise(said))]
    score = _focused(shares) + sum(PHRASE * min(1, 0.3 + a.weight + b.weight) for a, b in phrases)
    if (key := KEY.match(line)) and _shares(key[1], query):  # the setting, or the speaker, that was asked about
        score *= 1.2
    if query.is_personal and document.is_remark and document.entry.message.role == "user":
        score *= 1.25
    news = sum(all(term not in clue.forms for clue in own) for term in said)
    if document.is_speech and not re.search(r"\d", line) and news < len(said) * (0.3 if len(said) > 4 else 0.1):
        score *= 0.3  # the same request again, with no answer in it
    score *= _prior(document, line, is_code) * min(1, (300 if document.is_speech else 160) / (1 + len(line))) ** 0.25
    return Match(document, span, line, headings, shares, own, score, is_code or document.is_source)


def _shares(text: str, query: Query) -> Shares:
    if not text:
        return {}
    found, lowered = terms(text), plain(text).lower()
    return {clue: strength for clue in query.clues if (strength := clue.strength(found, lowered))}


def _focused(shares: Shares) -> float:
    """A thing is named by words that stand together. Words from all over a long request meet by chance."""
    parts = [(clue.position, clue.weight * share) for clue, share in shares.items()]
    near = max((sum(part for at, part in parts if 0 <= at - first < TOGETHER) for first, _ in parts), default=0)
    return near + APART * (worth(shares) - near)


def _prior(document: Document, line: str, is_code: bool) -> float:
    """How likely such a line is to be worth remembering, whatever the query."""
    if is_code or document.is_source:
        return 1 if CONSTANT.match(line) else 0.6
    if document.is_speech:
        only_asks = line.endswith("?") and not re.search(r"[.!] ", line)
        weight = 1 if document.is_remark or document.entry.message.role == "user" else 0.8
        return weight * (1.25 if PARTICULAR.search(line) else 1.05) * (0.8 if only_asks else 1)
    if document.entry.actions and not document.path:
        return 0.8
    return (1 if VALUE.search(line) else 0.85) * (1 + 0.6 * document.background.oddness(line))


def _lift_corrections(matches: list[Match]) -> None:
    """A later "we moved it to ..." seldom repeats all the words of what it corrects, and must come with it."""
    for lead in matches[:2]:
        for match in matches[1:]:
            if match.document.is_speech and match.order > lead.order and CHANGE.search(match.line):
                shared = worth({clue: share for clue, share in match.own.items() if clue in lead.own})
                if shared >= 0.4 * worth(lead.own) > 0:
                    match.score = max(match.score, 0.75 * lead.score)


def _results_of(lead: Match, corpus: Corpus) -> Iterator[tuple[Document, Span, float]]:
    """Where a request or a call matches, what came of it is as likely to be wanted as its own words."""
    asked = lead.document.entry
    if asked.cause or lead.is_code or not (asked.actions or asked.message.role == "user"):
        return
    following = (document for document in corpus.documents[asked.id : asked.id + 2] if document.entry.cause)
    if (output := next(following, None)) and not output.path and output.entry.turn == asked.turn:
        yield from ((output, span, RESULT) for span in output.notable[:3] if output.prominence(span) > 0.5)


def _remarks_around(lead: Match, corpus: Corpus) -> Iterator[tuple[Document, Span, float]]:
    """In talk, the answer is often in the remark before or after the one that has the words."""
    for step, factor in EXCHANGE.items() if lead.is_talk else ():
        if place := _remark_near(lead, step, corpus):
            document, (start, end) = place
            if end - start > 20 or PARTICULAR.search(document.text, start, end):
                yield *place, factor


def _remark_near(lead: Match, step: int, corpus: Corpus) -> tuple[Document, Span] | None:
    """Another line of a transcript, or the nearest line of another message if nothing but talk lies between."""
    if not lead.document.is_remark:
        onward = (context.after if step > 0 else context.before)(lead.document.text, lead.span)
        span = next(islice((span for span in onward if span[0] < span[1]), abs(step) - 1, None), None)
        return (lead.document, span) if span else None
    index = lead.document.entry.id - 1
    first, last = sorted((index, index + step))
    stretch = corpus.documents[max(0, first) : last + 1]
    if len(stretch) <= abs(step) or not all(document.is_speech and document.chunks for document in stretch):
        return None
    document, edge = corpus.documents[index + step], 0 if step > 0 else -1
    spans = lines(document.text, *document.chunks[edge])
    return (document, spans[edge]) if spans else None
