"""Printing. Archived text is data: neither its control codes nor anything like markup takes effect."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

UNESCAPED_IN_JSON = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069"  # with the marks that reorder a line
CONTROL = re.compile(rf"[\x00-\x08\x0b-\x1f{UNESCAPED_IN_JSON}]")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def visible(text: str) -> str:
    """Without colour codes, and with every other control code spelled out."""
    plain = COLOUR.sub("", text).replace("\r\n", "\n")
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), plain)


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def to_json(value: object, indent: int | None = None) -> bytes:
    """Exact, and still safe for a terminal."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return re.sub(f"[{UNESCAPED_IN_JSON}]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def print_json(value: object) -> None:
    click.echo(to_json(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column takes the room that the others leave."""
    from rich.console import Console  # slow to import, and --json does without
    from rich.table import Column, Table
    from rich.text import Text

    columns = [*(Column(heading, no_wrap=True) for heading in headings[:-1]), Column(headings[-1], overflow="fold")]
    table = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        table.add_row(*(Text(one_line(str(cell))) for cell in row))
    Console().print(table)


def local_time(moment: float) -> datetime:
    return datetime.fromtimestamp(moment).astimezone()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
