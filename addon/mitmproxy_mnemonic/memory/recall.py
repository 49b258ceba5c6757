"""The conversation's memory as the proxy uses it: the `recall` tool, and automatic recall."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from ..wire.entry import Entry
from ..wire.model import Json
from .corpus import Corpus
from .evidence import gather, names_in
from .fetch import NO_ROOM, fetch
from .folder import Folder
from .indexer import Indexer
from .postings import Postings
from .query import essence, says_something
from .scope import Evidence, Scope
from .search import search

__all__ = ["TOOL_DESCRIPTION", "TOOL_PARAMETERS", "Evidence", "Memory", "Scope"]

TOOL_DESCRIPTION = "Search or re-read earlier parts of this conversation that are no longer shown."
TOOL_PARAMETERS: Json = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "Words to find, or a file path"},
        "id": {"type": "string", "description": 'What to read or search in: "12", "12-18" or "turn 3"'},
    },
}
USAGE = 'Give query to search, as in {"query": "build id"}, or id to read, as in {"id": "12"}.'
KEPT_CONVERSATIONS = 4


class Memory:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.indexer = Indexer(folder)
        self._corpora: OrderedDict[str, Corpus] = OrderedDict()
        # One thread owns the corpora, and keeps searches off the event loop.
        self._thread = ThreadPoolExecutor(1, "mnemonic-search")

    def notice(self, conversation: str, entries: Sequence[Entry]) -> None:
        """Call it once new entries are committed to the archive."""
        if entries:
            self.indexer.wake(conversation)

    async def answer(self, scope: Scope, arguments: str, budget: int) -> str:
        """The tool's result, in at most `budget` tokens, whatever the arguments are."""
        query, id = _read_arguments(arguments)
        scope = replace(scope, entries=list(scope.entries))

        def work() -> str:
            if query and id not in scope.documents:
                within = id if any(map(str.isdigit, id)) else ""  # small models fill it with "none" or "all"
                return search(self._corpus(scope), scope, query, within, budget)
            return fetch(scope, id, budget) if id else USAGE

        results = (await self._run(work), NO_ROOM, "No room.")
        return next((result for result in results if scope.count(result) <= budget), "")

    async def evidence(self, scope: Scope, request: str, budget: int, *, error: bool = False) -> Evidence | None:
        """The hidden lines that bear on a user's new message or, with `error`, on a tool's failure."""
        if len(scope.whole) >= len(scope.entries):
            return None
        about = names_in(request) if error else essence(request)
        if not says_something(about):
            return None
        # A failed output may be huge and is not indexed yet. It cannot be its own evidence, so it is left unread.
        scope = replace(scope, entries=list(scope.entries[: scope.last_reply if error else None]))
        return await self._run(lambda: gather(self._corpus(scope), scope, about, budget, error=error))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.indexer.close()
        for corpus in self._corpora.values():
            corpus.postings.snapshot.close()
        self._corpora.clear()

    async def _run[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _corpus(self, scope: Scope) -> Corpus:
        name = scope.conversation
        self._corpora[name] = corpus = self._corpora.pop(name, None) or Corpus(Postings(self.folder, name))
        if len(self._corpora) > KEPT_CONVERSATIONS:
            self._corpora.popitem(last=False)[1].postings.snapshot.close()
        corpus.follow(scope.entries)
        return corpus


def _read_arguments(arguments: str) -> tuple[str, str]:
    """The query and the id. Small models get the shape wrong, so whatever else they send is taken as the query."""
    try:
        given = msgspec.json.decode(arguments)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return ("" if arguments.lstrip().startswith("{") else arguments.strip()), ""
    if not isinstance(given, dict):
        given = {"id" if isinstance(given, int) else "query": given}
    id = _as_text(given.pop("id", None))
    query = _as_text(given.get("query"))
    return query or ("" if id else " ".join(filter(None, map(_as_text, given.values())))), id


def _as_text(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    scalars = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return ", ".join(str(v) for v in scalars if isinstance(v, str | int | float)).strip()
