"""`mcp`."""

from importlib.util import find_spec

import click

from ..memory.folder import Folder
from .options import data_option
from .reading import opened


@click.command()
@click.argument("conversation", required=False)
@click.option("--all", "everything", is_flag=True, help="Open every conversation to the client.")
@data_option
def mcp(conversation: str | None, everything: bool, folder: Folder) -> None:
    """Serve read-only `search` and `fetch` tools over stdio, for one CONVERSATION or for --all.

    The proxy keeps each conversation's memory to itself. With --all, the client can read whatever any agent has
    seen in any project, secrets included.
    """
    if find_spec("mcp") is None:
        raise click.ClickException("This needs the MCP SDK. Install Mnemonic with its extra: mitmproxy-mnemonic[mcp]")
    if (conversation is not None) == everything:
        raise click.UsageError("Say what the client may read: either one conversation's id, or --all.")
    with opened(folder) as catalog:
        reach = None if conversation is None else catalog.resolve(conversation).id
    from .mcp_server import build

    build(folder, reach).run("stdio")
