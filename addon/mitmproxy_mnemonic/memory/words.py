"""Text to search terms. The index and the query use the same rules, so changing them needs a new `index.FORMAT`.

`build_id`, `buildId`, `--build-id` and "Build IDs" all give `build` and `id`. Case, accents, colour codes and word
endings are dropped. Scripts without spaces give overlapping pairs of characters.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

from ..wire.outputs import plain
from .english import IRREGULAR

LONGEST = 130  # a SHA-512 in hex is a term; a longer run is noise
CACHED = 40  # bytes
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
RUN = re.compile(rf"([{UNSPACED}]+)|([^\W_{UNSPACED}]+)")
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})")
WORD_AND_NUMBER = re.compile(r"([a-z]+)(\d+)|(\d+)([a-z]+)")
ACCENT = re.compile("[\u0300-\u036f]")
HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}")
# Each pattern starts with a fixed character, which makes looking for it quick.
KINDS = {
    "#url": re.compile(r"://\w"),
    "#ip": re.compile(r"\.\d{1,3}\.\d{1,3}\.\d"),
    "#email": re.compile(r"@[a-z][\w-]*\.[a-z]"),
    "#version": re.compile(r"\.(?<=\d\.)(?<!\.\d\.)(?<!\.\d\d\.)(?<!\.\d\d\d\.)\d+\.\d+(?![.\d])"),
    "#port": re.compile(r":(?<=[a-z\d\]]:)\d{4,5}\b"),
    "#percent": re.compile(r"%(?<=\d%)"),
    "#money": re.compile(r"\$\d[\d.,]"),
}

type Analysis = Callable[[bytes], tuple[str, ...]]

_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "_-" else 32 for byte in range(256))
_stemmer = Stemmer.Stemmer("english", 0)


def stem(word: str) -> str:
    return str(_stemmer.stemWord(IRREGULAR.get(word, word))) if word.isalpha() else word


def terms(text: str) -> set[str]:
    text = plain(text)
    found = set(_each(_terms_of, _cached_terms, text))
    found.update(kind for kind, pattern in KINDS.items() if pattern.search(text))
    return found


def words(text: str) -> list[str]:
    """The parts of every word and identifier, folded but not stemmed, in order."""
    return list(chain.from_iterable(map(_parts, _tokens(plain(text)))))


def sequence(text: str) -> list[str]:
    """The stems of `words`."""
    return list(_each(_stems, _cached_stems, plain(text)))


def is_unspaced(word: str) -> bool:
    return bool((run := RUN.match(word)) and run[1])


def _tokens(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_SEPARATORS).split()


def _each(analyse: Analysis, cached: Analysis, text: str) -> Iterator[str]:
    """Long tokens, such as blobs and whole Chinese sentences, seldom recur and would bloat the cache."""
    return chain.from_iterable([(cached if len(token) <= CACHED else analyse)(token) for token in _tokens(text)])


def _unaccented(token: bytes) -> str:
    text = token.decode()
    return text if text.isascii() else unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _parts(token: bytes) -> list[str]:
    parts = []
    for unspaced, word in RUN.findall(_unaccented(token)):
        if unspaced:
            parts += [a + b for a, b in pairwise(unspaced)] or [unspaced]
        elif len(word) <= LONGEST:
            parts += [part.casefold() for part in HUMP.split(word)]
    return parts


def _stems(token: bytes) -> tuple[str, ...]:
    return tuple(map(stem, _parts(token)))


def _terms_of(token: bytes) -> tuple[str, ...]:
    if token.isdigit():
        return (token[:LONGEST].decode(),)
    parts = _parts(token)
    found = list(map(stem, parts))
    for part in parts:
        if part.isalpha():
            continue
        if HASH.fullmatch(part):
            found.append("#hash")
        elif pair := WORD_AND_NUMBER.fullmatch(part):
            found += [stem(half) for half in pair.groups() if half]
    if len(parts) > 1 and token.isascii():
        found += [stem(a + b) for a, b in pairwise(parts) if a.isalpha() and b.isalpha()]
        if token.isalnum():
            found.append(stem(token.decode().lower()))
    return tuple(found)


_cached_terms, _cached_stems = lru_cache(1 << 15)(_terms_of), lru_cache(1 << 13)(_stems)
