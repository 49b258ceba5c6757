"""What a receipt says about an output. Every piece is the output's own text: nothing is inferred."""

import re

from ..wire.actions import Action
from ..wire.outputs import ERROR, LINE_NUMBER, SCANNED, notable_lines, plain, unnumbered

SEPARATOR = " | "
SHORTEST = 24  # a piece cut shorter than this says nothing
EDGE = 1500  # characters at each end of an output in which programs and agents state how it went

SOURCE_FILE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kts?|scala|swift|rb|php|cs|[ch](?:pp|xx|c|h)?|lua|(?:ba|z)?sh|exs?|zig|dart"
    r"|sql|proto|vue|svelte|jl|ml|pl)$"
)
MODIFIER = (
    r"(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract|async|local|data)"
)
DEFINITION = re.compile(
    rf"(?:{MODIFIER} )*(?:def|defmodule|class|function\*?|func|fun|fn|interface|struct|enum|trait|impl|module|object"
    r"|record|protocol|message|service|sub|CREATE (?:TABLE|VIEW|FUNCTION))[ <][\w(]"
    rf"|(?:{MODIFIER} )*type \w+.*[={{]|export (?:const|let) |(?:{MODIFIER} )+[\w<>\[\], ]+\("
    r"|const \w+ = (?:async )?\(.*=>"
)
C_FUNCTION = re.compile(r"(?!return|else|if|for|while)[A-Za-z_][\w:<>*& ]*\([^;=]*\)\s*\{?$")
PRIVATE = re.compile(r"\b(?:private|protected|static|local) |^(?:async )?\w+ _")
HEADING = re.compile(r"#{1,3} \w")
WRAPPER = re.compile(
    r"</?(?:path|type|content)>|(?:Chunk ID|Wall time|Original token count|Command|Directory):|Output:$"
)
STATUS = re.compile(
    r"^[^\w\n]{0,4}((?:(?:Process|Command) exited with (?:code|status)|Exit (?:code|status):?) -?\d+"
    r"|Command timed out.{0,30})",
    re.IGNORECASE | re.MULTILINE,
)
SUMMARY = re.compile(
    r"^[= ]*((?:Tests?:? +|test result: \w+\. )?"
    r"\d+ (?:passed|failed|passing|failing|examples?,|errors? in)\b[^=\n]{0,70}"
    r"|Tests run: \d+.{0,50}|FAILED \(\w+=\d+.{0,30}|BUILD (?:SUCCESS|FAIL)\w*|Found \d+ errors?)",
    re.MULTILINE,
)
NOTICE = re.compile(
    r"^[(\[]?((?:Output capped at [\w ]+\. )?Showing lines \d+-\d+(?: of \d+)?|Use offset=\d+ to continue"
    r"|End of file(?: - total \d+ lines)?|\.\.\.output truncated\.\.\.|Output too large \([\w. ]+\)"
    r"|\d+ more lines in file|Warning: truncated output"
    r"|Tool output was too large and has been truncated)",
    re.MULTILINE,
)
CUT_IN_THE_MIDDLE = re.compile(r"…(\d+ (?:chars|tokens) truncated)…")
CALL_FAILED = re.compile(r"\s*(?:<tool_use_error>|Error\b|File (?:not found|does not exist)|Could not find|ENOENT)")


def gist(text: str, action: Action | None, limit: int) -> str:
    """At most `limit` characters on one line that say what is inside."""
    path = action.path if action and action.kind == "read" else ""
    pieces = _outline(text, path)
    if not pieces:
        spans = notable_lines(text, 16) or [(0, len(text))]
        lines = (text[start : min(end, start + 4 * limit)] for start, end in spans)
        pieces = [unnumbered(plain(line)) if path else plain(line) for line in lines]
    stated = outcome(text)
    pieces = [piece.strip().splitlines()[0] for piece in pieces if piece.strip()]
    return _joined([p for p in pieces if not WRAPPER.match(p) and not (stated and outcome(p))], limit)


def outcome(text: str) -> str:
    """The exit code, test summary and truncation notice, as far as the output states them."""
    edges = _edges(text)
    found = [pattern.findall(edges) for pattern in (STATUS, SUMMARY, NOTICE)]
    found.append(CUT_IN_THE_MIDDLE.findall(text[:SCANNED]))
    return ", ".join(" ".join(matches[-1].split()) for matches in found if matches)


def is_error(text: str) -> bool:
    """Whether the output reports a failure, as opposed to showing code that mentions one."""
    edges = _edges(text)
    if statuses := STATUS.findall(edges):
        return not statuses[-1].endswith(" 0")
    if summaries := SUMMARY.findall(edges):
        return bool(re.search(r"\b[1-9]\d* (?:fail|error)|FAIL|(?:Failures|Errors): [1-9]", " ".join(summaries)))
    lines = (line[:400] for line in edges.splitlines() if not LINE_NUMBER.match(line))
    reports = (line for line in lines if not re.match(r"[\s+#/*-]|\S+:\d+:\s\s|.*(?:[=(] ?[\"'`]|[;{,]$)", line))
    return bool(CALL_FAILED.match(edges)) or any(ERROR.search(line) and not line.isidentifier() for line in reports)


def _edges(text: str) -> str:
    return plain(text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n…{text[-EDGE:]}")


def _outline(text: str, path: str) -> list[str]:
    """A source file's definitions, public and outermost first, or a document's headings."""
    is_document = path.endswith(".md")
    if not is_document and not SOURCE_FILE.search(path):
        return []
    ranked = []
    for line in map(unnumbered, text[:SCANNED].split("\n")):
        code = line.strip()[:200]
        if is_document:
            if HEADING.match(line):
                ranked.append((code.index(" "), code))
        elif DEFINITION.match(code) or (line[:1].isalpha() and C_FUNCTION.match(code)):
            ranked.append((2 * line[0].isspace() + bool(PRIVATE.search(code)), code))
    return [code for _, code in sorted(ranked, key=lambda pair: pair[0])]


def _joined(pieces: list[str], limit: int) -> str:
    """Whole pieces while they fit. One is cut short only to keep it from taking all the room."""
    line = ""
    for piece in dict.fromkeys(pieces):
        lead = line + SEPARATOR if line else ""
        room = limit - len(lead)
        if len(piece) <= room:
            line = lead + piece
        elif not line and room >= SHORTEST:
            line = piece[: (room if len(pieces) == 1 else max(SHORTEST, room * 2 // 3)) - 1] + "…"
    return line
