"""`stats`, `forget` and `reindex`."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click
from rich.filesize import decimal

from ..memory.catalog import Catalog, Conversation
from ..memory.folder import Folder
from ..server.records import forget_states, state_sizes
from .options import data_option, json_option
from .output import counted, print_json, print_table
from .reading import opened, print_conversations

LISTED = 20
PATIENCE_MS = 30_000  # for the proxy, or another reader, to finish what it is doing


@click.command()
@json_option
@data_option
def stats(as_json: bool, folder: Folder) -> None:
    """Show what is stored, and how much room it takes. A message that recurs is stored and counted once."""
    with opened(folder) as catalog:
        counts: dict[str, int] = {table: catalog.count(table) for table in ("conversations", "branches", "messages")}
        sizes = {
            "archive": _bytes_in(folder.root, f"{folder.archive.name}*"),
            "index": _bytes_in(folder.index, "**/*"),
            "saved_state": sum(state_sizes(folder.states).values()),
        }
    if as_json:
        print_json({"folder": str(folder.root), **counts, **{f"{name}_bytes": size for name, size in sizes.items()}})
        return
    rows = [(name, f"{count:,}") for name, count in counts.items()]
    rows += [(name.replace("_", " "), decimal(size)) for name, size in sizes.items()]
    print_table(["", ""], [("folder", folder.root), *rows])


def _bytes_in(folder: Path, pattern: str) -> int:
    total = 0
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):  # the proxy is merging index files
            total += path.stat().st_size if path.is_file() else 0
    return total


def _moment(_ctx: click.Context, _param: click.Parameter, value: str | None) -> float | None:
    """Year first and nothing else: 01/02/2027 is two different days."""
    if value is None:
        return None
    try:
        return datetime.fromisoformat(re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", value.strip())).timestamp()
    except ValueError as error:
        raise click.BadParameter(f"{value!r} is not a date such as 2027-01-31 or '2027-01-31 18:00'.") from error


@click.command()
@click.argument("conversation", required=False)
@click.option("--before", metavar="DATE", callback=_moment, help="All that were last used before YYYY-MM-DD [HH:MM].")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@data_option
def forget(conversation: str | None, before: float | None, yes: bool, folder: Folder) -> None:
    """Erase a CONVERSATION, or all older ones, from the archive, the index and saved state.

    Messages that another conversation also holds stay. The proxy may be running.
    """
    if conversation is not None and before is not None:
        raise click.UsageError("Give a conversation's id or --before, not both.")
    if conversation is None and before is None and not _unfinished(folder).exists():
        raise click.UsageError("Say what to forget: a conversation's id, or --before DATE.")
    with opened(folder) as catalog:
        chosen = [] if conversation is None else [catalog.resolve(conversation)]
        chosen += [] if before is None else catalog.idle_since(before)
        if chosen and not yes:
            _confirm(chosen)
        erased = _erase(folder, catalog, {each.id for each in chosen})
    click.echo(f"Forgot {counted(erased, 'conversation')}.")


def _confirm(chosen: list[Conversation]) -> None:
    print_conversations(chosen[:LISTED])
    if len(chosen) > LISTED:
        click.echo(f"and {len(chosen) - LISTED:,} more")
    click.confirm(f"Erase {counted(len(chosen), 'conversation')} for good?", abort=True)


def _unfinished(folder: Folder) -> Path:
    """Holds an empty file for each conversation being erased: once out of the archive, it could not be named again."""
    return folder.root / "forgetting"


def _erase(folder: Folder, catalog: Catalog, conversations: set[str]) -> int:
    from ..memory import index  # slow to import, and `stats` does without

    pending = _unfinished(folder)
    if not conversations and not pending.exists():
        return 0
    pending.mkdir(mode=0o700, exist_ok=True)
    for conversation in conversations:
        (pending / conversation).touch(mode=0o600)
    ids = [path.name for path in pending.glob("[0-9a-f]*")]
    try:
        catalog.db.execute(f"PRAGMA busy_timeout = {PATIENCE_MS}")
        catalog.erase(ids)  # first, so that the proxy derives nothing more from them
        for conversation in ids:
            index.erase(folder, conversation)
            forget_states(folder.states, conversation)
        catalog.scrub()
    except BaseException:
        click.echo("Not all is erased yet. Run `mnemonic forget` again to finish.", err=True)
        raise
    for conversation in ids:
        (pending / conversation).unlink(missing_ok=True)
    with suppress(OSError):  # another `forget` is at work
        pending.rmdir()
    return len(ids)


@click.command()
@data_option
def reindex(folder: Folder) -> None:
    """Rebuild the search index from the archive."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    from ..memory import index

    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
    with opened(folder) as catalog, bar:
        task = bar.add_task("Indexing", total=(total := catalog.entry_bytes()))
        index.rebuild(folder, catalog.archive, lambda size: bar.advance(task, size))
        bar.update(task, completed=total)
        messages = catalog.count("messages")
    click.echo(f"The index is rebuilt. The archive holds {counted(messages, 'message')}.")
