"""The other lines that make a line an answer: what it stands under, and what follows from it."""

import re
from collections.abc import Iterator
from itertools import islice

from ..wire.outputs import Span, plain, unnumbered
from .chunks import LINE, PIECE, lines

REACH = 250  # lines looked through for a header, an enclosing key or the end of a traceback
LONG_TABLE = 30  # rows, beyond which the header is first looked for at the top of the output
STAMP = re.compile(r"\[[\d:. TZ-]+\] ?")
OPENER = re.compile(r"(?:[:{\[(]|<[\w:-]+(?: [^<>]*)?(?<!/)>)\s*$|^\s*- ")
SECTION = re.compile(r"\[+[A-Za-z][\w.\" :/-]*\]+\s*$|#{1,4} \w|diff --git |commit \w{7}|==> ")
NAME = re.compile(r"""\s*(?:- )?(?:["']?(?:name|id|key|title|host)["']? ?[:=]|<(?:name|id|key|artifactId)>)""", re.I)
SETTING = re.compile(r"""\s*(?:- )?(?:["']?[\w.@/ -]{1,40}["']? ?[:=]|<\w)""")
RULE = re.compile(r"[\s|+:=─┼-]+$")
FRAME = re.compile(r'\s+(?:File "|at )|Traceback \(most')
BLOB_TOKEN = re.compile(r'"((?:[^"\\]|\\.){0,60})"\s*:\s*[{\[]|"(?:[^"\\]|\\.)*"|[{}\[\]]')


def body(text: str, span: Span) -> str:
    """A line without colour codes, line number or time stamp."""
    line = unnumbered(plain(text[span[0] : min(span[1], span[0] + LINE)]))
    return line[stamp.end() :] if (stamp := STAMP.match(line)) else line


def is_piece(text: str, span: Span) -> bool:
    """Whether this is only a part of its line."""
    return text[max(0, span[0] - 1) : span[0]] not in ("", "\n") or text[span[1] : span[1] + 1] not in ("", "\n")


def before(text: str, span: Span) -> Iterator[Span]:
    end = text.rfind("\n", 0, span[0])
    while end >= 0:
        start = text.rfind("\n", 0, end) + 1
        yield start, min(end, start + LINE)
        end = start - 1


def after(text: str, span: Span) -> Iterator[Span]:
    start = text.find("\n", span[1]) + 1
    while 0 < start < len(text):
        end = text.find("\n", start) % (len(text) + 1)
        yield start, min(end, start + LINE)
        start = end + 1


def headings(text: str, span: Span) -> list[Span]:
    """The table's header, or the enclosing keys, tags, definitions and section."""
    if is_piece(text, span):
        return _enclosing_in_blob(text, span)
    return _table_header(text, span) or _enclosing(text, span)


def sequel(text: str, span: Span) -> list[Span]:
    """The value on the next line, the block that the line opens, or the end of its traceback."""
    if is_piece(text, span):
        return []
    line = body(text, span)
    following = (other for other in islice(after(text, span), REACH) if body(text, other).strip())
    if FRAME.match(line):
        ends = (other for other in following if not body(text, other)[0].isspace())
        return [] if line.lstrip().startswith("at ") else list(islice(ends, 1))
    found: list[Span] = []
    for other in islice(following, 8):
        below = body(text, other)
        inside = _indent(below) > _indent(line) or (NAME.match(line) and _indent(below) == _indent(line))
        if FRAME.match(below):
            return [other, *sequel(text, other)]
        if not inside or (found and NAME.match(below) and _indent(below) <= _indent(line)):
            announces = line.rstrip().endswith((":", "：", "?", "=", "below", "follows")) or SECTION.match(line)
            if not found and (announces or RULE.match(below) or len(below.split()) == 1 < len(below) / 8):
                found += [other, *islice(following, 2 if RULE.match(below) or SECTION.match(line) else 0)]
            break
        found.append(other)
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t-"))


def _enclosing(text: str, span: Span) -> list[Span]:
    line = body(text, span)
    depth, is_setting = _indent(line), bool(SETTING.match(line))
    if not depth and not is_setting:
        return []
    found: list[Span] = []
    named = bool(NAME.match(line))
    for other in islice(before(text, span), REACH):
        above = body(text, other)
        indent = _indent(above)
        if indent > depth or not above.strip():
            continue
        if SECTION.match(above):
            return [*found, other]
        if indent < depth:
            depth, named = indent, False
            found += [other] if any(map(str.isalnum, above)) else []
            if len(found) > 5 or (not depth and OPENER.search(above)):
                break
        elif not depth and not SETTING.match(above):
            break
        elif depth and not named and NAME.match(above):
            found.append(other)
            named = True
        named = named or above.lstrip().startswith("- ")  # what is above belongs to another item
    return found


def _columns(line: str) -> tuple[str, int]:
    for mark in "|\t│":
        if line.count(mark) > 1 or (mark == "\t" and mark in line.strip()):
            return mark, line.count(mark)
    if line.count(",") > 1 and line.count(", ") < line.count(",") / 2:
        return ",", line.count(",")
    return (" ", len(line.split())) if len(re.findall(r"\S {2,}(?=\S)", line)) > 1 else ("", 0)


def _table_header(text: str, span: Span) -> list[Span]:
    mark, columns = _columns(body(text, span))

    def is_row(line: str) -> bool:
        return abs(len(line.split()) - columns) <= columns // 2 if mark == " " else line.count(mark) == columns

    def is_header(other: Span) -> bool:
        line = body(text, other)
        return is_row(line) and _columns(line)[0] == mark and not re.search(r"\b\d\d", line) and not RULE.match(line)

    top = None
    for number, other in enumerate(islice(before(text, span), REACH) if mark else ()):
        above = body(text, other)
        if number == LONG_TABLE:
            opening = lines(text, 0, min(span[0], 4 * LINE))[:8]
            if header := next(filter(is_header, opening), None):
                return [header]
        if above.strip() and RULE.match(above):
            continue
        if mark == " " and above.isupper() and not re.search(r"\d\d", above):
            return [other]
        if not is_row(above):
            break
        top = other
    return [top] if top and is_header(top) else []


def _enclosing_in_blob(text: str, span: Span) -> list[Span]:
    """The keys that are still open where a piece of one-line JSON begins."""
    start = text.rfind("\n", 0, span[0]) + 1
    if span[0] - start > 200 * PIECE or '":' not in text[span[0] : span[1]]:
        return []
    opened: list[Span | None] = []
    for token in BLOB_TOKEN.finditer(text, start, span[0]):
        if token[0][-1] in "{[":
            opened.append(token.span() if token[1] else None)
        elif token[0] in "}]" and opened:
            opened.pop()
    return [key for key in opened if key][-3:]
