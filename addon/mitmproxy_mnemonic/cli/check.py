"""`check`."""

import asyncio
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import closing
from typing import Literal, NamedTuple

import click

from .. import __version__
from ..memory.archive import Archive, ArchiveError
from ..memory.catalog import Catalog
from ..memory.folder import Folder
from ..server.client import Server
from ..server.model import Model
from ..wire.model import Refusal
from .agents import AGENTS, KEY, server_key
from .launch import health, proxy_version
from .options import address, data_option, json_option, model_name_option, url_option
from .output import counted, one_line, print_json

SMALLEST_WINDOW = 8192
PATIENCE_SECONDS = 60
COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


class Line(NamedTuple):
    subject: str
    status: Literal["ok", "note", "FAIL"]
    found: str
    fix: str = ""


@click.command()
@url_option
@click.option(
    "--upstream",
    default="http://127.0.0.1:8090",
    show_default=True,
    callback=address,
    help="The model server to test if the proxy is not running.",
)
@model_name_option
@json_option
@data_option
def check(url: str, upstream: str, model: str, as_json: bool, folder: Folder) -> None:
    """Test the set-up, and say how to fix what fails. Exits with 1 if anything does."""
    running = proxy_version(url)
    about_server = asyncio.run(_server(url if running else upstream, model, is_proxy=bool(running)))
    lines = [_data(folder), _proxy(url, running), *about_server, _agents()]
    if as_json:
        print_json([line._asdict() for line in lines])
    else:
        for line in lines:
            click.echo(f"{click.style(line.status.ljust(4), COLOURS[line.status])} {line.subject:<9}", nl=False)
            click.echo(one_line(line.found) + (f"\n{'':14}Fix: {line.fix}" if line.fix else ""))
    raise SystemExit(any(line.status == "FAIL" for line in lines))


def _data(folder: Folder) -> Line:
    root = folder.root
    nearest = next(path for path in (root, *root.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return Line("data", "FAIL", f"{nearest} is not a folder that you can write to.", "Name another with --data.")
    if not folder.archive.exists():
        return Line("data", "ok", f"The archive will be made in {root}.")
    if root.stat().st_mode & 0o077 and folder.archive.stat().st_mode & 0o077:
        return Line("data", "FAIL", f"Other users can read {root}.", f"chmod -R go= {shlex.quote(str(root))}")
    try:
        with closing(Archive(folder)) as archive:
            return Line("data", "ok", f"{counted(Catalog(archive).count('conversations'), 'conversation')} in {root}")
    except ArchiveError as error:
        return Line("data", "FAIL", str(error), "To start afresh, move that file away or name another with --data.")


def _proxy(url: str, running: str) -> Line:
    if running == __version__:
        return Line("proxy", "ok", f"Mnemonic {running} at {url}")
    if running:
        return Line("proxy", "note", f"Mnemonic {running} is running, and {__version__} is installed.", "Restart it.")
    if health(url):
        fix = "If that is llama-server, restart it with --port 8090, then run `mnemonic serve`."
        return Line("proxy", "FAIL", f"What answers at {url} is not Mnemonic.", fix)
    return Line("proxy", "FAIL", f"Nothing answers at {url}.", "Run `mnemonic serve`, or name its address with --url.")


async def _server(url: str, name: str, *, is_proxy: bool) -> list[Line]:
    """Asked through the proxy if it runs, so that it is the proxy's own server that is tested."""
    server = Server(url)
    auth = {"Authorization": f"Bearer {key}"} if (key := server_key()) else {}
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            if is_proxy:  # this takes a request's way, and archives nothing
                greeting = {"model": name, "messages": [{"role": "user", "content": "Hello"}]}
                await server.link.fetch("check", "/v1/messages/count_tokens", auth, greeting)
            try:
                return list(_model(await server.model(name, auth)))
            except Refusal as refusal:
                if is_proxy and "mnemonic_window" in refusal.message:
                    return [Line("server", "ok", "It answers, and the proxy was told its window.")]
                raise
    except Refusal as refusal:
        return [Line("server", "FAIL", refusal.message, _fix(refusal))]
    except TimeoutError:
        return [Line("server", "FAIL", f"No answer in {PATIENCE_SECONDS} s.", "See the server's log, or restart it.")]
    finally:
        await server.close()


def _fix(refusal: Refusal) -> str:
    if refusal.status in (401, 403):
        return f"Put the key in {KEY}."
    if "mnemonic_window" in refusal.message:
        return "mnemonic serve --set mnemonic_window=TOKENS"
    if refusal.status < 500:
        return "If the server has several models, name one with --model."
    return "Wait if it is loading. Otherwise `mnemonic serve --model FILE.gguf` starts one for you."


def _model(model: Model) -> Iterator[Line]:
    if model.window < SMALLEST_WINDOW:
        fix = f"The window must be at least {SMALLEST_WINDOW:,} tokens. For llama-server: -c 32768"
        yield Line("server", "FAIL", model.describe(), fix)
    else:
        yield Line("server", "ok", model.describe())
    if model.can_save:
        yield Line("state", "ok", "The server can save state; the proxy does so if mnemonic_slots names that folder.")
    elif model.kind == "llama-server":
        fix = "Give llama-server --slot-save-path DIR, and the proxy --set mnemonic_slots=DIR."
        yield Line("state", "note", "The server cannot save state, so it re-reads a conversation after a restart.", fix)
    if not model.counter.exact:
        fix = "mnemonic serve --set mnemonic_tokenizer=tokenizer.json, unless you have set it already."
        yield Line("counting", "note", "The model's own tokenizer cannot be read from here.", fix)


def _agents() -> Line:
    if found := [name for name in AGENTS if shutil.which(name)]:
        return Line("agents", "ok", f"`mnemonic run` can start {', '.join(found)}.")
    return Line("agents", "note", "No agent that we know is on PATH.", f"npm install -g {AGENTS['opencode'].package}")
