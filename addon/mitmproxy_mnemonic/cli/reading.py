"""Opening the archive, and the shapes in which its contents are printed."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click
import msgspec

from ..memory.archive import Archive, ArchiveError
from ..memory.catalog import Catalog, Conversation, Item, NotFound
from ..memory.folder import Folder
from ..wire.model import Json
from .output import local_time, print_table, visible

TITLE = 80  # characters


@contextmanager
def opened(folder: Folder) -> Iterator[Catalog]:
    if not folder.archive.exists():
        raise click.ClickException(
            f"There is no archive in {folder.root} yet. If the proxy keeps it elsewhere, name that folder with --data."
        )
    try:
        with closing(Archive(folder)) as archive:
            yield Catalog(archive)
    except BrokenPipeError:
        raise  # as after `| head`: click ends quietly
    except (ArchiveError, NotFound, OSError) as error:
        raise click.ClickException(visible(str(error))) from error
    except sqlite3.Error as error:
        raise click.ClickException(f"{folder.archive}: {error}") from error


def conversation_json(conversation: Conversation) -> Json:
    times = {name: local_time(getattr(conversation, name)) for name in ("started", "updated")}
    return msgspec.structs.asdict(conversation) | {name: at.isoformat(timespec="seconds") for name, at in times.items()}


def item_json(item: Item) -> Json:
    entry = item.entry
    return {"kind": item.kind, "id": entry.id, "turn": entry.turn, **msgspec.to_builtins(entry.message)}


def print_conversations(conversations: list[Conversation]) -> None:
    print_table(
        ["id", "last used", "messages", "branches", "title"],
        [
            (c.id, f"{local_time(c.updated):%Y-%m-%d %H:%M}", c.messages, c.branches, c.title[:TITLE])
            for c in conversations
        ],
    )
