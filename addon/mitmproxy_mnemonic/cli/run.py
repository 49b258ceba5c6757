"""`run`."""

import os
import shlex
import shutil

import click
import xxhash

from ..memory.folder import Folder
from .agents import AGENTS, KEY, Launch, SettingsError, server_key
from .launch import proxy_version
from .options import data_option, model_name_option, url_option


@click.command()
@click.argument("agent", type=click.Choice(list(AGENTS), case_sensitive=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
@url_option
@model_name_option
@click.option("--print", "only_print", is_flag=True, help="Show the settings, and start nothing.")
@data_option
def run(agent: str, args: tuple[str, ...], url: str, model: str, only_print: bool, folder: Folder) -> None:
    """Start a coding agent that is pointed at the proxy. ARGS after `--` go to the agent.

    Your own configuration of the agent is not changed. If the server wants a key, put it in MNEMONIC_KEY.
    """
    # A folder for each target, so that agents on different proxies do not rewrite each other's files.
    overlays = folder.root / "agents" / xxhash.xxh32_hexdigest(f"{url} {model}".encode())
    try:
        launch = AGENTS[agent].launch(url, overlays, model)
        if only_print:
            _describe(launch, args)
            return
        program = shutil.which(launch.argv[0])
        if program is None:
            raise click.ClickException(f"{agent} is not on PATH. Install it: npm install -g {AGENTS[agent].package}")
        if not proxy_version(url):
            raise click.ClickException(f"Mnemonic does not answer at {url}. Start it with `mnemonic serve`.")
        for private in (folder.root, overlays.parent):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
        launch.write_files()
        os.execve(program, [*launch.argv, *args], os.environ | launch.env)
    except (SettingsError, OSError) as error:
        raise click.ClickException(str(error)) from error


def _describe(launch: Launch, args: tuple[str, ...]) -> None:
    """As a shell script that names the key's variable in place of the key."""
    for path, text in launch.files.items():
        click.echo(f"mkdir -p -m 700 {shlex.quote(str(path.parent))}")
        click.echo(f"cat > {shlex.quote(str(path))} <<'END'\n{text.rstrip()}\nEND")
    reference = f'"${KEY}"' if os.environ.get(KEY) else '"${LLAMA_API_KEY%%,*}"'
    for name, value in launch.env.items():
        click.echo(f"{name}={reference if value and value == server_key() else shlex.quote(value)} \\")
    click.echo(shlex.join([*launch.argv, *args]))
