"""What stands out in a tool's output: its errors, and the lines that are unlike the rest. For receipts and search."""

import math
import re
from collections import Counter
from collections.abc import Iterator

type Span = tuple[int, int]
"""Where a piece of a text starts and ends."""

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
LINE_NUMBER = re.compile(r" *\d+(?:[\t→]|[:|](?: |$))")
ERROR = re.compile(
    r"\b(?:ERROR|FATAL|FAIL(?:ED|URE)?|CRITICAL|SEVERE|PANIC)\b(?![(]| = )|\bERR!|Segmentation fault|Traceback \(most"
    r"|^\W*(?:[\w.]*(?:Error|Exception)(?: \[\w+\])?: |(?:[Ee]rror|[Ff]atal|panic)(?:\[\w+\]| \w+)?: )"
    r"|[:-] (?:fatal )?error(?: \w+)?: |: (?:command )?not found$|: No such file or directory|[Pp]ermission denied"
    r"|^Exception in thread |^Caused by: |\*\*\* .*Error \d|level=(?:error|fatal)|\[(?:error|crit|emerg)\]"
)
CODE = re.compile(
    r"^[\s+-]*(?:(?:def|class|import|from|return|if|elif|for|while|const|let|var|function|export|raise|throw|assert"
    r"|public|private|fn|func|await)\b.*[(=.:;{]|//|/?\*|[})])|\b(?:self|this)\.\w|(?:[({]|[)\]\w\"'];|\) ?[:{])\s*$"
)
ALARMS = frozenset(b"error fatal fail failed failure critical severe panic exception denied".split())
WEIGHED = 200  # kinds of line that get a closer look, besides those with one of the ALARMS
SAMPLE = 16_000  # characters from which a text's usual words are learnt
SCANNED = 400_000  # characters, half from each end, in which notable lines are looked for


def _shape(byte: int) -> int:
    """Digits become 0, and bytes beyond ASCII become capitals, so that they can be told from the lowered letters."""
    if byte > 127:
        return ord("A") + byte % 26
    return ord("0") if chr(byte).isdigit() else ord(chr(byte).lower()) if chr(byte).isalpha() else ord(" ")


_SHAPES = bytes(map(_shape, range(256)))


def plain(text: str) -> str:
    return COLOUR.sub("", text) if "\x1b" in text else text


def unnumbered(line: str) -> str:
    """Without the line number that an agent's read tool puts in front."""
    return line[number.end() :] if (number := LINE_NUMBER.match(line)) else line


def wording(text: str) -> list[bytes]:
    """The words that are left without numbers, hashes and other values. For comparing only: they are not readable."""
    words = plain(text).encode(errors="replace").translate(_SHAPES).split()
    return [word for word in words if word.isalpha() or word != word.lower()]


class Background:
    """The words that an output repeats."""

    def __init__(self, text: str) -> None:
        if len(text) > SAMPLE:
            text = "\n".join(text[at : at + SAMPLE // 16] for at in range(0, len(text), len(text) // 16))
        counts, rare = Counter(wording(text)), 1 + min(3, text.count("\n") // 60)
        self.usual = {word for word, count in counts.items() if count > rare}
        share = sum(counts[word] for word in self.usual) / max(1, counts.total())
        self.monotony = min(1.0, max(0.0, (share - 0.55) / 0.3))

    def oddness(self, line: str) -> float:
        """From 0 to 1: how far the line stands out. Where nothing repeats, nothing stands out."""
        words = set(wording(line))
        return self.monotony * min(1.0, len(words - self.usual) / (2 if len(words) > 2 else 1))


def notable_lines(text: str, limit: int) -> list[Span]:
    """Errors and rare lines, one of each wording, the most telling first."""
    usual = Background(text).usual
    repeats: Counter[frozenset[bytes]] = Counter()
    latest: dict[frozenset[bytes], Span] = {}
    for start, line in _scanned_lines(text):
        words = frozenset(wording(line[:400]))
        kind = words - usual or words
        repeats[kind] += 1
        latest[kind] = (start, start + len(line))

    def merit(kind: frozenset[bytes]) -> float:
        start, end = latest[kind]
        line = unnumbered(plain(text[start : min(end, start + 400)]))
        is_error = bool(ERROR.search(line))
        if not is_error and CODE.search(line):
            return 0
        novelty = min(3, len(kind - usual)) / math.sqrt(repeats[kind])
        return 4 * is_error + novelty * (1.3 if re.search(r"\d|://", line[8:]) else 1)

    rarest = set(sorted(latest, key=lambda kind: (kind <= usual, repeats[kind]))[:WEIGHED])
    merits = {kind: merit(kind) for kind in latest if kind in rarest or kind & ALARMS}
    return [latest[kind] for kind in sorted(merits, key=lambda kind: -merits[kind])[:limit] if merits[kind]]


def _scanned_lines(text: str) -> Iterator[tuple[int, str]]:
    parts = [(0, text)]
    if len(text) > SCANNED:
        tail = text.find("\n", -SCANNED // 2) + 1 or len(text)
        parts = [(0, text[: SCANNED // 2].rpartition("\n")[0] or text[: SCANNED // 2]), (tail, text[tail:])]
    for start, part in parts:
        for line in part.split("\n"):
            if line:
                yield start, line
            start += len(line) + 1
