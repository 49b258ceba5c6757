"""`recall` with a query: the best lines with their neighbours, or the history of a file."""

from collections import Counter
from itertools import islice

from ..wire.entry import Entry
from ..wire.outputs import Span
from . import context
from .candidates import count_lines
from .corpus import Corpus, Document
from .fetch import NO_ROOM, listing, select, unknown
from .query import essence, parse
from .quotes import Quotes, passage
from .rank import Match, rank
from .scope import Scope

MOST_TOKENS = 1500  # beyond this, more matches only push other things out of the window
WITH_NEIGHBOURS = 4
SHARE = 0.25  # of the best score, below which a match is noise
ADVICE = 'Try fewer or other words, a file\'s path, or id="turn 1" to read a turn.'


def search(corpus: Corpus, scope: Scope, text: str, within: str, budget: int) -> str:
    ids = {entry.id for entry in select(scope.entries, within)} if within else None
    if ids is not None and not ids:
        return unknown(scope, within)
    budget, text = min(budget, MOST_TOKENS), essence(text)
    rows = ids and {scope.entries[id - 1].row for id in ids}

    request = next((entry.id for entry in reversed(scope.entries) if entry.message.role == "user"), 0)

    def wanted(document: Document) -> bool:
        if rows:
            return document.entry.row in rows
        return document.entry.id != request or request not in scope.whole  # the query's words come from there

    query = parse(text, corpus, verbatim=True)
    matches = rank(corpus, query, wanted, breadth=2)
    total = count_lines(corpus, query, wanted)
    history = "" if within else _history(scope, text.strip(), budget * 2 // 3 if matches else budget)
    if not matches:
        return history or f"No match{f' in id {within[:40]}' if within else ''}. {ADVICE}"
    counted = f"{total} line{' matches' if total == 1 else 's match'} in all." if total else "No line has every word."
    opening = "\n".join(filter(None, [history, f"{counted} The best matches, quoted oldest first:"]))
    closing = "[Read around a match with its id.]"
    quotes = _quote(matches, scope, budget - scope.count(opening + closing))
    return quotes.render(opening, closing, budget) or history or NO_ROOM


def _quote(matches: list[Match], scope: Scope, budget: int) -> Quotes:
    quotes, seen = Quotes(scope.count), set()
    series: Counter[tuple[bytes, ...]] = Counter()
    scores = {match: match.score * (0.5 if match.document.entry.id in scope.whole else 1) for match in matches}
    least, standing = SHARE * max(scores.values()), {}
    for match, score in scores.items():
        if score >= least and (match.content not in seen or not match.is_code):
            seen.add(match.content)
            standing[match] = score * 0.9 ** series[match.series]
            series[match.series] += 1
    best = sorted(standing, key=lambda match: -standing[match])
    for number, match in enumerate(best):
        spans = passage(match)
        choices = [spans + _neighbours(match)] * (number < WITH_NEIGHBOURS) + [spans, [match.span]]
        if any(quotes.add(match.document, choice, budget) for choice in choices) and match.span[0] > 4000:
            start = match.document.text.rfind("\n", match.span[0] - 600, match.span[0] - 300) + 1
            quotes.remarks.setdefault(match.document, f', near id="{match.order[0]}:{start or match.span[0]}"')
    return quotes


def _neighbours(match: Match) -> list[Span]:
    text, (start, end) = match.document.text, match.span
    if context.is_piece(text, match.span):
        return [(max(text.rfind("\n", 0, start) + 1, start - 80), min(len(text), end + 80))]
    return [*islice(context.before(text, match.span), 1), *islice(context.after(text, match.span), 2)]


def _history(scope: Scope, path: str, budget: int) -> str:
    """If the query is a file's path or the end of one: every read of it and every change to it."""

    def touches(entry: Entry) -> bool:
        reads = [entry.cause] if entry.cause and entry.cause.kind == "read" else []
        changes = [action for action in entry.actions if action.kind in ("write", "edit")]
        return any(f"/{action.path}".endswith(ending) for action in reads + changes)

    ending = "/" + path.removeprefix("./").lstrip("/")
    entries = [entry for entry in scope.entries if touches(entry)] if ending != "/" else []
    opening = f"{len(entries)} reads and changes of {path}, oldest first:"
    return listing(scope, entries, budget, opening) if entries else ""
