"""Options that several commands share."""

from pathlib import Path
from urllib.parse import urlsplit

import click

from ..memory.folder import Folder, default_root


def address(_ctx: click.Context, _param: click.Parameter, value: str) -> str:
    """A server's root, also when it was given without a scheme or with the /v1 that agents want."""
    value = value.strip()
    try:
        parts = urlsplit(value if "://" in value else f"http://{value}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in value:
            raise ValueError("expected something like http://127.0.0.1:8080")
    except ValueError as error:
        raise click.BadParameter(f"{value!r} is not an address: {error}.") from error
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"


data_option = click.option(
    "--data",
    "folder",
    envvar="MNEMONIC_DATA",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    default=default_root,
    callback=lambda _ctx, _param, path: Folder(path.expanduser().absolute()),
    help="The data folder, if not the usual one.",
)
url_option = click.option(
    "--url",
    envvar="MNEMONIC_URL",
    show_envvar=True,
    default="http://127.0.0.1:8080",
    show_default=True,
    callback=address,
    help="The proxy's address.",
)
model_name_option = click.option(
    "--model", default="local", metavar="NAME", help="The model to ask for, if the server has several."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
