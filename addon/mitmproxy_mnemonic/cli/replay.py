"""`mnemonic replay`: recorded flows as a test."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .agents import server_key
from .options import address
from .output import counted, visible

if TYPE_CHECKING:
    from ..proxy.player import Played

COLOURS = {"-": "red", "+": "green", "@": "cyan"}


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@click.option("--update", is_flag=True, help="Accept the differences, and rewrite the files.")
@click.option(
    "--live",
    metavar="URL",
    callback=lambda ctx, param, value: address(ctx, param, value) if value else "",
    help="Ask this server, in place of the recorded answers.",
)
def replay(files: tuple[str, ...], update: bool, live: str) -> None:
    """Run recorded flows through the addon, and show what changed.

    Record them with `mitmdump -s addon/mnemonic.py -w FILE`. The replay is offline and has an archive of its own.
    It exits with 1 if the model would be given, or the agent sent, anything else than in the recording.
    """
    from ..record.scene import RecordingError  # slow to import, and --help does without

    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    status = 0
    for file in files:
        try:
            status = max(status, _replay(Path(file), update, live))
        except BrokenPipeError:
            raise  # as with `| head`; click ends quietly
        except (RecordingError, OSError) as error:
            click.echo(visible(f"Error: {file}: {error}."), err=True)
            status = 2
    raise SystemExit(status)


def _replay(path: Path, update: bool, live: str) -> int:
    import asyncio

    from ..proxy import player, recordings

    auth = {"authorization": f"Bearer {key}"} if live and (key := server_key()) else {}
    flows = recordings.read(path)
    played = [scene for run in recordings.runs_in(flows) for scene in asyncio.run(player.play(run, live, auth))]
    changed = _print_differences(path, played)
    requests = counted(sum(bool(scene.recorded.scene.path) for scene in played), "request")
    outcome = f"differences in {counted(changed, 'flow')}" if changed else "no difference"
    if update and (changed or live):
        recordings.write(path, player.updated(flows, played))
        outcome += ", updated"
    click.echo(visible(f"{path}: {requests}, {outcome}"))
    return int(bool(changed) and not update)


def _print_differences(path: Path, played: "list[Played]") -> int:
    """A change stays in the prompt for many requests, so a flow that shows nothing new gets one line."""
    seen: set[str] = set()
    changed = requests = 0
    for scene in played:
        requests += bool(scene.recorded.scene.path)
        if not scene.differences:
            continue
        changed += 1
        place = f"request {requests}" if scene.recorded.scene.path else f"after request {requests}"
        news = {line for line in scene.differences if not line.startswith((" ", "@", "What the"))} - seen
        seen |= news
        title = f"{path}, {place} ({scene.recorded.flow.comment}){'' if news else ': the same again'}"
        click.secho(visible(title), bold=True)
        for line in [*scene.differences, ""] if news else []:
            click.secho(visible(line), fg=COLOURS.get(line[:1]))
    return changed
