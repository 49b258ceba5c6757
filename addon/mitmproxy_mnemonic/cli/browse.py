"""`list`, `show` and `export`."""

import os
from pathlib import Path

import click

from ..memory.catalog import Item
from ..memory.folder import Folder
from .options import data_option, json_option
from .output import counted, one_line, print_json, to_json, visible
from .reading import conversation_json, item_json, opened, print_conversations

LABELS = {"system": "system prompt", "reply": "reply after", "recall": "recall after", "replaced": "earlier version of"}


@click.command("list")
@click.option("-n", "--limit", type=click.IntRange(0), default=30, show_default=True, help="How many; 0 for all.")
@json_option
@data_option
def list_conversations(limit: int, as_json: bool, folder: Folder) -> None:
    """List the archived conversations, the latest first."""
    with opened(folder) as catalog:
        conversations, total = catalog.recent(limit), catalog.count("conversations")
    if as_json:
        print_json([conversation_json(each) for each in conversations])
    elif conversations:
        print_conversations(conversations)
    if not total:
        click.echo("No conversations yet.", err=True)
    elif total > len(conversations):
        click.echo(f"{total - len(conversations):,} more: --limit 0 lists them all.", err=True)


@click.command()
@click.argument("conversation")
@click.argument("id", type=int, required=False)
@click.option("--branch", type=int, help="Which branch of an undo or fork, from 1. Default: the one used last.")
@click.option("--all", "everything", is_flag=True, help="Add system prompts, recall rounds and replaced versions.")
@json_option
@data_option
def show(
    conversation: str, id: int | None, branch: int | None, everything: bool, as_json: bool, folder: Folder
) -> None:
    """Read a CONVERSATION, or its message ID. The start of the conversation's id is enough."""
    with opened(folder) as catalog:
        found = catalog.resolve(conversation)
        transcript = catalog.transcript(found.id, branch)
        items = [Item("message", entry) for entry in (transcript.dialogue if id is None else [transcript.entry(id)])]
    if everything:
        items = [item for item in transcript.items if id in (None, item.entry.id)] or items
    if as_json:
        print_json(conversation_json(found) | {"branch": transcript.branch, "items": list(map(item_json, items))})
        return
    click.secho(f"{found.id}  {one_line(found.title)}", bold=True)
    if found.branches > 1:
        click.echo(f"Branch {transcript.branch} of {found.branches}; --branch N shows another.")
    for item in items:
        click.secho(f"\n── {one_line(_heading(item))}", fg="cyan", bold=True)
        click.echo(visible(item.entry.text))


def _heading(item: Item) -> str:
    entry = item.entry
    if item.kind == "system":
        return LABELS["system"]
    facts = [f"{LABELS.get(item.kind, '')} #{entry.id}", f"turn {entry.turn}", entry.message.role]
    if entry.cause:
        facts.append(f"{entry.cause.tool} {entry.cause.subject[:100]}")
    if entry.message.media:
        facts.append(counted(len(entry.message.media), "attachment"))
    return " · ".join(facts)


@click.command()
@click.argument("conversation")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this new file.")
@json_option
@data_option
def export(conversation: str, output: Path | None, as_json: bool, folder: Folder) -> None:
    """Write out every branch of a CONVERSATION exactly, as JSON Lines with one message a line."""
    with opened(folder) as catalog:
        found = catalog.resolve(conversation)
        items = [
            {"branch": branch, **item_json(item)}
            for branch in range(1, found.branches + 1)
            for item in catalog.transcript(found.id, branch).items
        ]
        documents = [conversation_json(found) | {"items": items}] if as_json else items
        lines = (to_json(document) + b"\n" for document in documents)
        if output is None:
            click.echo(b"".join(lines), nl=False)
            return
        with open(output, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(lines)
