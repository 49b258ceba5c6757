"""The long-lived parts that every request works with."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..memory.recall import Memory
from ..memory.threads import Threads
from ..server.cache import Cache
from ..server.client import Server
from ..wire.model import Refusal
from .settings import Settings


@dataclass(frozen=True)
class Parts:
    settings: Settings
    threads: Threads
    memory: Memory
    server: Server
    cache: Cache

    @contextmanager
    def archiving(self) -> Iterator[None]:
        """Nothing may be hidden that was not stored, so a request that cannot be archived is refused."""
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                raise Refusal(503, "The archive is busy, as during `mnemonic forget`. Try again shortly.") from error
            place = self.threads.archive.folder.archive
            raise Refusal(507, f"Mnemonic cannot write its archive {place}: {error}. Nothing was lost.") from error
