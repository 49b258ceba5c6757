"""What a tool call does, whichever agent named the tool."""

import re
from typing import Any, Literal

import msgspec

from .model import Call, Json

Kind = Literal["read", "write", "edit", "run", "todo", "other"]

PATH_KEYS = ("filePath", "file_path", "path", "absolute_path", "filename", "file", "notebook_path")
COMMAND_KEYS = ("command", "cmd")
KINDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("edit", re.compile("edit|replace|patch")),
    ("write", re.compile("write|create")),
    ("read", re.compile("read|view|open")),
)
TODO_TOOL = re.compile("todo_?write|write_?todos|update_plan|^todos?$")
PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
PRINTED_FILE = re.compile(r"(?:cd \S+ && )?(?:cat|nl|head|tail|sed -n) (?:[^|;&<>\n]* )?([\w./~-]+\.\w+)")


class Action(msgspec.Struct, frozen=True):
    kind: Kind
    tool: str
    path: str
    """The file that is read, written or edited; empty for other kinds."""
    subject: str
    """The command, the path with the range that was read, or the arguments."""
    text: str
    """Every argument's value, decoded, each starting a line."""


def action_of(call: Call) -> Action:
    arguments = arguments_of(call)
    if arguments is None:
        return Action("other", call.name, "", call.arguments, call.arguments)
    name, text = call.name.lower(), "\n".join(_values(arguments))
    path, command = _first(arguments, PATH_KEYS), _first(arguments, COMMAND_KEYS)
    if TODO_TOOL.search(name):
        return Action("todo", call.name, "", "", text)
    kind = next((kind for kind, pattern in KINDS if pattern.search(name)), None)
    if path and kind:
        span = [f"{key}={value}" for key, value in arguments.items() if kind == "read" and key not in PATH_KEYS]
        return Action(kind, call.name, path, " ".join([path, *span]), text)
    if patched := PATCHED_FILE.findall(text):
        subject = " ".join(file for _, file in patched)
        return Action("write" if patched[0][0] == "Add" else "edit", call.name, patched[0][1], subject, text)
    if len(command) < 500 and (printed := PRINTED_FILE.fullmatch(command)):
        return Action("read", call.name, printed[1], command, text)
    if command:
        return Action("run", call.name, "", command, text)
    return Action("other", call.name, "", " ".join(_values(arguments)), text)


def arguments_of(call: Call) -> Json | None:
    """None if they are not a JSON object."""
    try:
        return msgspec.json.decode(call.arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None


def _first(arguments: Json, keys: tuple[str, ...]) -> str:
    return next((" ".join(_values(arguments[key])) for key in keys if arguments.get(key)), "")


def _values(value: object) -> list[str]:
    found, pending = [], [value]
    while pending:
        match pending.pop():
            case dict() as mapping:
                pending.extend(reversed(mapping.values()))
            case list() as items:
                pending.extend(reversed(items))
            case leaf:
                found.append(str(leaf))
    return found
