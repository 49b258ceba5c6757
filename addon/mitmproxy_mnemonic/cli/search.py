"""`search`."""

import click
import msgspec

from ..memory.catalog import Catalog
from ..memory.find import find
from ..memory.folder import Folder
from ..memory.index import stored_seal
from .options import data_option, json_option
from .output import one_line, print_json, visible
from .reading import opened

SLOW_WITHOUT_INDEX = 50_000  # messages


# Unknown options are words of the query: people search for flags such as --build-id.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1, required=True)
@click.option("--in", "conversation", metavar="CONVERSATION", help="Search only this conversation.")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many lines.")
@json_option
@data_option
def search(query: tuple[str, ...], conversation: str | None, limit: int, as_json: bool, folder: Folder) -> None:
    """Find the archived lines that match QUERY best. Like grep, exits with 1 if there are none."""
    with opened(folder) as catalog:
        within = None if conversation is None else catalog.resolve(conversation).id
        if within is None:
            _explain_a_long_wait(folder, catalog)
        hits = find(folder, catalog.archive, " ".join(query), within, limit)
        forked = {hit.conversation for hit in hits if len(catalog.archive.branches_of(hit.conversation)) > 1}
    if as_json:
        print_json(msgspec.to_builtins(hits))
    else:
        for hit in hits:
            branch = f" --branch {hit.branch}" * (hit.conversation in forked)
            click.secho(f"{hit.conversation} {hit.id}{branch} · turn {hit.turn} · {one_line(hit.source)}", fg="cyan")
            click.echo(f"    {visible(hit.line)}")
    if not hits:
        click.echo("Nothing matches.", err=True)
        raise SystemExit(1)


def _explain_a_long_wait(folder: Folder, catalog: Catalog) -> None:
    if sum(each.messages for each in catalog.recent() if not stored_seal(folder, each.id)) > SLOW_WITHOUT_INDEX:
        click.echo("Much is not indexed, so this takes a while. `mnemonic reindex` makes it quicker.", err=True)
