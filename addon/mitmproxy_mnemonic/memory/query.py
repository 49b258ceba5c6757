"""A request or a query as the things to look for. It is only ever words: no character in it is syntax."""

import math
import re
import string
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..wire.outputs import notable_lines, plain
from .corpus import Corpus
from .english import ALIKE, DETERMINERS, EMPTY, PERSONAL, is_weak
from .words import WORD_AND_NUMBER, is_unspaced, sequence, stem, words

MOST_WORDS = 32
MOST_LITERALS = 8
LONG = 1200  # characters; of a longer request, the ends and the notable lines are read
SYNONYM, TYPO, WEAK_WORD, UNKNOWN_WORD = 0.55, 0.8, 0.3, 0.6
LITERAL = re.compile(r"[A-Za-z0-9]+(?:[-_./:@]+[A-Za-z0-9]+)+|\b[a-z]+[A-Z]\w+|\b(?:[A-Z][a-z]+){2,}\b", re.ASCII)
CLAUSE_END = re.compile(r"[,;:.!?]\s|\n| and |[，、；。]")
NAME = re.compile(rf"{LITERAL.pattern}|\b(?!OK)[A-Z]{{3,}}\b|\b\w*\d\w\w+|`[^`\n]+`", re.ASCII)

_ALIKE: dict[str, list[str]] = defaultdict(list)
for _group in ALIKE:
    for _word in _group:
        _ALIKE[stem(_word)] += map(stem, _group)


@dataclass(eq=False)
class Clue:
    """One word of the query, or one name that is looked for letter by letter."""

    label: str
    forms: dict[str, float] = field(default_factory=dict)
    """The terms that count as this word, each with how well. A literal has none."""
    position: int = 0
    """Among the query's telling words."""
    clause: int = 0
    is_name: bool = False
    """An identifier, an acronym or a number, which needs no second word to be meant."""
    weight: float = 0
    """From 0 to 1, by how few chunks hold it."""
    chunks: dict[int, float] = field(default_factory=dict)

    def strength(self, terms: set[str], lowered: str) -> float:
        if not self.forms:
            return float(self.label in lowered)
        return max((self.forms[term] for term in terms.intersection(self.forms)), default=0)


type Shares = dict[Clue, float]
"""How well each clue is met."""


def worth(shares: Shares) -> float:
    return round(sum([clue.weight * share for clue, share in shares.items()]), 6)


@dataclass
class Query:
    clues: list[Clue]
    phrases: dict[tuple[str, str], tuple[Clue, Clue]]
    """Terms that stand side by side in the query."""
    is_personal: bool
    """It speaks of something that is the user's own, or that the user said."""

    @property
    def weight(self) -> float:
        return sum(clue.weight for clue in self.clues if clue.forms)

    def cover(self, shares: Shares) -> float:
        """The largest part of any one clause that is met. Each item of a list is a clause."""
        covers = [0.0]
        for number in {clue.clause for clue in shares if clue.forms}:
            clause = [clue for clue in self.clues if clue.forms and clue.clause == number]
            met = sum(clue.weight * shares.get(clue, 0) for clue in clause)
            covers.append(met / max(1, sum(clue.weight for clue in clause)))
        return max(*covers, worth(shares) / max(self.weight, 0.01))


def essence(request: str) -> str:
    """A pasted log is mostly noise: what was asked is at either end, and what it is about stands out."""
    if len(request) <= LONG:
        return plain(request)
    notable = [request[start:end][:200] for start, end in notable_lines(request[: 40 * LONG], 3)]
    return plain("\n".join([request[: LONG // 3], request[-LONG // 3 :], *notable]))


def telling_words(text: str) -> list[str]:
    return list(filter(_is_telling, words(text)))


def says_something(text: str) -> bool:
    return any(not is_weak(word) and not word.isdigit() for word in telling_words(text)) or bool(NAME.search(text))


def _is_telling(word: str) -> bool:
    return word not in EMPTY and (len(word) > 1 or not word.isascii() or word.isdigit())


def parse(text: str, corpus: Corpus, *, verbatim: bool = False) -> Query:
    """With `verbatim`, the text as a whole is also looked for letter by letter."""
    said, by_term = telling_words(text), _clues_in(text)
    for first, second in pairwise(words(text)):
        if (joined := stem(first + second)) not in by_term and len(first) > 1 < len(second):
            for term in (term for term in (stem(first), stem(second)) if term in by_term):
                if joined in corpus.postings.vocabulary and corpus.postings.chunks_with(joined):
                    by_term[term].forms[joined] = 1.0
    for term, clue in by_term.items():
        _look_up(clue, term, corpus)
    pairs = pairwise(map(stem, said))
    phrases = {(a, b): (by_term[a], by_term[b]) for a, b in pairs if a != b and a in by_term and b in by_term}
    literals = [text.strip()] * verbatim + LITERAL.findall(text)
    literals += [clue.label for clue in by_term.values() if not clue.chunks and may_be_part(clue.label)]
    distinct = list({literal.lower(): literal for literal in reversed(literals) if literal}.values())[::-1]
    found = (_literal(literal, by_term, corpus) for literal in distinct[:MOST_LITERALS])
    return Query(
        [*by_term.values(), *(clue for clue in found if clue and clue.chunks)], phrases, bool(PERSONAL.search(text))
    )


def _clues_in(text: str) -> dict[str, Clue]:
    """By term, each weighted by its part in the sentence: things count, what to do with them hardly does."""
    clues: dict[str, Clue] = {}
    names = set(words(" ".join(NAME.findall(text))))
    for position, (clause, previous, word, following) in enumerate(_in_context(text)):
        if is_weak(word):
            weight = 0.7 if previous in DETERMINERS else WEAK_WORD
        else:
            weight = 0.7 if following in DETERMINERS and not position else 1
        if stem(word) not in clues or weight > clues[stem(word)].weight:
            clues[stem(word)] = Clue(word, {stem(word): 1.0}, position, clause, word in names, weight)
    ordered = list(clues.items())
    return clues if len(clues) <= MOST_WORDS else dict(ordered[: MOST_WORDS * 2 // 3] + ordered[-MOST_WORDS // 3 :])


def _in_context(text: str) -> Iterator[tuple[int, str, str, str]]:
    """Each telling word, after the number of its clause and between its neighbours."""
    for number, clause in enumerate(CLAUSE_END.split(text)):
        every = ["", *words(clause), ""]
        yield from ((number, *trio) for trio in zip(every, every[1:], every[2:], strict=False) if _is_telling(trio[1]))


def _look_up(clue: Clue, term: str, corpus: Corpus) -> None:
    for form in clue.forms:
        clue.chunks.update(dict.fromkeys(corpus.postings.chunks_with(form), 1.0))
    others = dict.fromkeys(_ALIKE.get(term, ()), SYNONYM)
    if not clue.chunks and not others:
        others = _guesses(clue.label, corpus.postings.vocabulary)
    rarity = _rarity(len(clue.chunks), corpus) if clue.chunks else UNKNOWN_WORD
    for form, likeness in others.items():
        if form not in clue.forms and (keys := corpus.postings.chunks_with(form)):
            # A common stand-in for a rare word says no more than it would by itself.
            clue.forms[form] = strength = min(0.95, likeness * min(1.3, _rarity(len(keys), corpus) / rarity))
            clue.chunks.update({key: strength for key in keys if clue.chunks.get(key, 0) < strength})
    clue.weight *= rarity
    if is_unspaced(term):
        clue.weight *= 0.7 if clue.chunks else 0.15  # most pairs of characters straddle two words


def _guesses(word: str, vocabulary: set[str]) -> dict[str, float]:
    """For a word that is nowhere: what it may be a slip for, a longer form of, or a number in."""
    shortest = 4 if word.endswith(("er", "ers")) else 5  # as in "linter"
    guesses = {word[:size]: SYNONYM for size in range(shortest, len(word)) if word[:size] in vocabulary}
    if (halves := WORD_AND_NUMBER.fullmatch(word)) and len(number := halves[2] or halves[3]) > 1:
        guesses[number] = SYNONYM
    return guesses | dict.fromkeys(sorted(_respellings(word) & vocabulary), TYPO)


def _literal(literal: str, by_term: dict[str, Clue], corpus: Corpus) -> Clue | None:
    """A path, an address, an identifier or a part of a hash. The chunks that hold its words are the ones to check."""
    positions = (by_term[term].position for term in sequence(literal) if term in by_term)
    clue = Clue(literal.lower(), position=min(positions, default=0), is_name=True)
    known = (by_term[term].chunks for term in sequence(literal) if term in by_term)
    parts = [chunks for chunks in known if 1 in chunks.values()]
    if parts and len(sequence(literal)) == 1:
        return None
    if parts:
        keys = {key for key in min(parts, key=len) if clue.label in plain(corpus.text_of(key)).lower()}
    else:
        keys = set().union(*map(corpus.scan, {literal, literal.lower(), literal.upper()}))
    clue.chunks = dict.fromkeys(keys, 1.0)
    clue.weight = _rarity(len(keys), corpus) * (0.7 if parts else 1.5) if keys else 0
    return clue


def may_be_part(word: str) -> bool:
    return (len(word) >= 5 and not word.isalpha()) or (len(word) == 1 and is_unspaced(word))


def _respellings(word: str) -> set[str]:
    """The stems of what is one slip of the finger away. People rarely get the first letter wrong."""
    if not (5 <= len(word) <= 20 and word.isascii() and word.isalpha()):
        return set()
    splits = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    slips = [head + tail[1] + tail[0] + tail[2:] for head, tail in splits[:-2]]
    for head, tail in splits[1:]:
        slips.append(head + tail[1:])
        slips += [head + letter + tail for letter in string.ascii_lowercase]
        if len(word) > 6:  # among short words, a changed letter mostly makes another word
            slips += [head + letter + tail[1:] for letter in string.ascii_lowercase]
    return set(map(stem, slips))


def _rarity(holders: int, corpus: Corpus) -> float:
    size = max(corpus.size, 50)
    return math.log(1 + size / holders) / math.log(1 + size)
