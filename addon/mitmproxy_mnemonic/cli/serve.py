"""`serve`."""

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import click

from ..memory.folder import Folder
from .launch import child, free_port, health, proxy_command, wait_until
from .options import data_option

CONTEXT = 32768


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option("--web", is_flag=True, help="Use mitmweb, to see each request in the browser.")
@click.option("--model", type=click.Path(exists=True, dir_okay=False), help="Start llama-server with this GGUF file.")
@click.option("--hf", metavar="REPO[:QUANT]", help="Start llama-server with this model from Hugging Face.")
@click.option("--server-args", metavar="'FLAGS'", default="", help="More flags for llama-server, such as '-c 65536'.")
@data_option
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def serve(
    web: bool, model: str | None, hf: str | None, server_args: str, folder: Folder, args: tuple[str, ...]
) -> None:
    """Start the proxy. ARGS go to mitmproxy, such as `-p 9000` or `--set mnemonic_upstream=URL`."""
    if model and hf:
        raise click.UsageError("Give --model or --hf, not both.")
    if server_args and not (model or hf):
        raise click.UsageError("--server-args needs --model or --hf.")
    if model or hf:
        source = ["--model", str(Path(model).absolute())] if model else ["--hf-repo", str(hf)]
        with suppress(KeyboardInterrupt):  # the usual way to stop
            raise SystemExit(_serve_both([*source, *_split(server_args)], folder, args, web))
    else:
        command = proxy_command({"mnemonic_data": folder.root}, args, web=web)
        os.execv(command[0], command)


def _serve_both(flags: list[str], folder: Folder, args: tuple[str, ...], web: bool) -> int:
    """Run llama-server and the proxy until either ends, and give the exit status."""
    program, slots, port = _llama_server(), _state_folder(folder), free_port()
    upstream = f"http://127.0.0.1:{port}"
    command = [program, *flags, "--host", "127.0.0.1", "--port", str(port), "--slot-save-path", str(slots)]
    # As variables, so that the user's own flags and variables win. One slot: in a shared pool, two long requests
    # fail together.
    defaults = {"LLAMA_ARG_CTX_SIZE": str(CONTEXT), "LLAMA_ARG_N_PARALLEL": "1", "LLAMA_LOG_VERBOSITY": "2"}
    click.echo(f"Starting {shlex.join([program, *flags[:2]])}")
    with child(command, env=defaults | dict(os.environ), umask=0o077) as server:
        if wait_until(lambda: (answer := health(upstream)) and answer.status == 200, server):
            options = {"mnemonic_data": folder.root, "mnemonic_upstream": upstream, "mnemonic_slots": slots}
            with child(proxy_command(options, args, web=web)) as proxy:
                if wait_until(lambda: proxy.poll() is not None, server):
                    return proxy.returncode
    raise click.ClickException(f"llama-server ended with status {server.returncode}. Its own messages are above.")


def _llama_server() -> str:
    wanted = os.environ.get("LLAMA_SERVER") or "llama-server"
    if program := shutil.which(wanted):
        return program
    raise click.ClickException(
        f"Cannot find {wanted}. Install llama.cpp (`brew install llama.cpp`, or conda-forge's package), "
        "or put the program's path in LLAMA_SERVER."
    )


def _state_folder(folder: Folder) -> Path:
    slots = folder.root / "slots"
    try:
        for private in (folder.root, slots):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise click.ClickException(f"Cannot make {slots}: {error.strerror}.") from error
    return slots


def _split(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--server-args") from error
