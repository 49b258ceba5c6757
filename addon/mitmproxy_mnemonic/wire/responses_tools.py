"""Responses has tools in namespaces, and custom tools that take free text. The server knows only functions."""

from typing import Any

from msgspec import Struct

from .decoding import dump, load_object
from .model import Json
from .parts import as_objects, field, function_tool, require_function

_INPUT = "input"


class Target(Struct, frozen=True):
    """A tool as the agent knows it."""

    name: str
    namespace: str = ""
    custom: bool = False


class Toolbox(Struct, frozen=True):
    declared: list[Json]
    functions: tuple[Json, ...]
    targets: dict[str, Target]
    """By the name that the model calls."""


def flat_name(fields: Json, namespace: str = "") -> str:
    name: str = field(fields, "name")
    namespace = field(fields, "namespace", str, namespace)
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


def custom_arguments(text: str) -> str:
    return dump({_INPUT: text})


def custom_input(arguments: str) -> str:
    """If the model did not keep to the schema, the tool gets what it wrote and can say what is wrong."""
    text = (load_object(arguments) or {}).get(_INPUT)
    return text if isinstance(text, str) else arguments


def toolbox_of(value: Any) -> Toolbox:
    declared = as_objects(value)
    functions: list[Json] = []
    targets: dict[str, Target] = {}
    for tool, namespace, preface in _members(declared):
        kind = field(tool, "type")
        if kind not in ("function", "custom"):
            continue
        name, target = flat_name(tool, namespace), Target(tool["name"], namespace, kind == "custom")
        if targets.setdefault(name, target) != target:
            raise ValueError(f"two tools would both be called `{name}`")
        description = "\n".join(filter(None, [preface, field(tool, "description", str, "")]))
        schema = _custom_schema(tool) if target.custom else field(tool, "parameters", dict, None)
        functions.append(function_tool(name, description, schema))
    require_function(declared, functions)
    return Toolbox(declared, tuple(functions), _bare_names(targets) | targets)


def _members(declared: list[Json]) -> list[tuple[Json, str, str]]:
    """Each tool with its namespace. The namespace's description is given once, with its first tool."""
    members = []
    for tool in declared:
        if tool.get("type") != "namespace":
            members.append((tool, "", ""))
            continue
        namespace, preface = field(tool, "name"), field(tool, "description", str, "")
        for position, member in enumerate(as_objects(tool.get("tools"))):
            members.append((member, namespace, "" if position else preface))
    return members


def _bare_names(targets: dict[str, Target]) -> dict[str, Target]:
    """Prompts mention tools without their namespace, and models follow. That works if only one is so called."""
    named: dict[str, list[Target]] = {}
    for target in targets.values():
        named.setdefault(target.name, []).append(target)
    return {name: found[0] for name, found in named.items() if len(found) == 1}


def _custom_schema(tool: Json) -> Json:
    shape = field(tool, "format", dict, {})
    description = "The tool's whole input, as plain text."
    if grammar := field(shape, "definition", str, ""):
        description += f" It must match this {field(shape, 'syntax')} grammar:\n{grammar}"
    properties = {_INPUT: {"type": "string", "description": description}}
    return {"type": "object", "properties": properties, "required": [_INPUT]}
