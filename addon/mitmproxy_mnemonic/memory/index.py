"""The Whoosh index: for each conversation, which chunks hold a term. It is derived from the archive and disposable.

Each commit adds one heading document, which stores the keys of the chunk documents that follow it, and then seals the
folder with a checksum. An index whose seal does not match is never searched, and the next writer starts it afresh.
"""

import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from ..wire.entry import full_text
from .archive import SEARCHED, Archive
from .chunks import chunk_terms, key_of
from .folder import Folder

# Whoosh loads most of its modules late, and Python warns about their syntax when it first compiles them.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*whoosh")

import whoosh.codec.whoosh3  # noqa: E402, F401 (or the first search would wait for it)
from whoosh.analysis import SpaceSeparatedTokenizer  # noqa: E402
from whoosh.fields import STORED, FieldType, Schema  # noqa: E402
from whoosh.filedb.filestore import FileStorage  # noqa: E402
from whoosh.formats import Existence  # noqa: E402
from whoosh.util.filelock import FileLock  # noqa: E402

FORMAT = 1
BATCH = 2_000_000  # characters in one commit
HEADING = "#heading"


class DamagedIndex(Exception):
    pass


class Snapshot:
    """One conversation's index as it was when opened. Empty if there is none."""

    def __init__(self) -> None:
        self.seal = ""
        self.rows: set[int] = set()
        self._reader: Any = None
        self._keys: dict[int, int] = {}
        self._vocabulary: list[str] = []

    @classmethod
    def open(cls, folder: Folder, conversation: str, *, verify: bool = True) -> "Snapshot":
        path, snapshot = _path(folder, conversation), cls()
        seal = stored_seal(folder, conversation)
        try:
            with _reading():
                if seal.startswith(f"{FORMAT} ") and (not verify or seal == _seal(path)):
                    snapshot._load(path)
                    snapshot.seal = seal
        except DamagedIndex:
            snapshot.close()
            return cls()
        return snapshot

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def chunks_with(self, term: str) -> list[int]:
        with _reading():
            return [self._keys[document] for document in self._documents(term)]

    def vocabulary(self) -> set[str]:
        return set(" ".join(self._vocabulary).split())

    def _load(self, path: Path) -> None:
        self._reader = _storage(path).open_index().reader()
        for document in self._documents(HEADING):
            keys, rows, vocabulary = self._reader.stored_fields(document)["heading"]
            self._keys.update(enumerate(keys, document + 1))
            self.rows.update(rows)
            self._vocabulary.append(vocabulary)

    def _documents(self, term: str) -> Iterator[int]:
        word = ("terms", term.encode())
        for segment, offset in self._reader.leaf_readers() if self._reader is not None else ():
            if word in segment:
                yield from (offset + document for document in segment.postings(*word).all_ids())


def spellable(terms: set[str]) -> set[str]:
    """The terms that a mistyped word may have meant."""
    return {term for term in terms if 3 < len(term) < 20 and term.isalpha()}


def stored_seal(folder: Folder, conversation: str) -> str:
    """Changes with every commit."""
    try:
        return (_path(folder, conversation) / "seal").read_text("latin-1")
    except OSError:
        return ""


def rows_of(archive: Archive, conversation: str) -> set[int]:
    query = f"SELECT message FROM ({SEARCHED}) JOIN branches ON branches.id = branch WHERE conversation = ?"
    return {row for (row,) in archive.db.execute(query, (conversation,))}


def update(folder: Folder, archive: Archive, conversation: str, progress: Callable[[int], None]) -> None:
    """Indexes what is missing. The archive is read under the lock, so what `erase` removed cannot come back."""
    while True:
        with _writing(folder):
            snapshot = Snapshot.open(folder, conversation)
            snapshot.close()
            if not snapshot.seal:
                _remove(folder, conversation)
            texts = _batch(archive, sorted(rows_of(archive, conversation) - snapshot.rows))
            if not texts:
                return
            _commit(_path(folder, conversation), texts, snapshot.vocabulary())
        progress(sum(len(text.encode(errors="replace")) for text in texts.values()))


def rebuild(folder: Folder, archive: Archive, progress: Callable[[int], None]) -> None:
    """Indexes everything afresh. `progress` is given the bytes of text in each batch as it is done."""
    with _writing(folder), suppress(FileNotFoundError):
        shutil.rmtree(folder.index)
    for (conversation,) in archive.db.execute("SELECT id FROM conversations ORDER BY started DESC").fetchall():
        update(folder, archive, conversation, progress)


def erase(folder: Folder, conversation: str) -> None:
    """Call it once the conversation has left the archive. Waits for a commit that is under way."""
    with _writing(folder):
        _remove(folder, conversation)


def _batch(archive: Archive, rows: list[int]) -> dict[int, str]:
    texts, size = {}, 0
    for row in rows:
        if size < BATCH and (message := archive.message(row)):
            texts[row] = full_text(message)
            size += len(texts[row])
    return texts


def _commit(path: Path, texts: dict[int, str], known: set[str]) -> None:
    documents, vocabulary = {}, set()
    for row, text in texts.items():
        for number, terms in enumerate(chunk_terms(text)):
            documents[key_of(row, number)] = " ".join(terms)
            vocabulary |= spellable(terms)
    if not path.exists():
        path.mkdir(parents=True)
        # Nothing is scored, but without stored lengths Whoosh looks for their file once for every posting.
        field = FieldType(Existence(), SpaceSeparatedTokenizer(), scorable=True)
        _storage(path).create_index(Schema(terms=field, heading=STORED))
    with _storage(path).open_index().writer(limitmb=8) as writer:
        writer.add_document(terms=HEADING, heading=(list(documents), list(texts), " ".join(vocabulary - known)))
        for document in documents.values():
            writer.add_document(terms=document)
    (path / "seal").write_text(_seal(path))


def _seal(path: Path) -> str:
    digest = xxhash.xxh3_64()
    for file in sorted([*path.glob("*.seg"), *path.glob("*.toc")]):
        digest.update(file.read_bytes())
    return f"{FORMAT} {digest.hexdigest()}"


def _path(folder: Folder, conversation: str) -> Path:
    if not conversation.replace("-", "").isalnum():
        raise ValueError(f"{conversation!r} is not a conversation's id.")
    return folder.index / conversation


def _storage(path: Path) -> Any:
    return FileStorage(str(path), supports_mmap=False)  # a mapped file that is cut short kills the process


def _remove(folder: Folder, conversation: str) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(_path(folder, conversation))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Whoosh has no error of its own for bad bytes
        raise DamagedIndex from error


@contextmanager
def _writing(folder: Folder) -> Iterator[None]:
    """One writer at a time, making owner-only files. The proxy itself never writes, so the umask is safe to change."""
    path = folder.root / "index.lock"
    path.touch(0o600)
    lock, umask = FileLock(str(path)), os.umask(0o077)
    lock.acquire(blocking=True)
    try:
        yield
    finally:
        lock.release()
        os.umask(umask)
