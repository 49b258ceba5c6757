"""Pieces of the message model that every API builds in the same way."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from .decoding import dump, load_object, mend, others
from .model import Call, Json, Role

type Part = str | Json

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def field(fields: Json, name: str, kind: Any = str, default: Any = ...) -> Any:
    """One field of a decoded object, checked. Null counts as absent."""
    value = fields.get(name)
    if type(value) is kind:
        return value
    if value is None:
        if default is ...:
            raise ValueError(f"`{name}` is missing")
        return default
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"`{name}`: {error}") from None


def as_object(value: Any) -> Json:
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    return value


def as_objects(value: Any) -> list[Json]:
    if value is not None and not isinstance(value, list):
        raise ValueError("expected a list")
    return [as_object(item) for item in value or ()]


def unsupported(what: str, name: str) -> ValueError:
    return ValueError(f"{what} `{name[:80]}` is not supported")


def role_of(fields: Json) -> Role:
    role = field(fields, "role")
    if role not in _ROLES:
        raise unsupported("the role", role)
    return _ROLES[role]


def blocks_of(content: Any) -> list[Json]:
    """Content as a list of blocks, so that a string and a list of one text give equal messages."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if content is not None and not isinstance(content, list):
        raise ValueError("content must be a string or a list")
    return [{"type": "text", "text": item} if isinstance(item, str) else as_object(item) for item in content or ()]


def parts_of(content: Any, convert: Callable[[Json], Iterable[Part]]) -> tuple[Part, ...]:
    return tuple(part for block in blocks_of(content) for part in convert(block) if part)


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def file_part(name: str, data_url: str) -> Json:
    return {"type": "file", "file": {"filename": name, "file_data": data_url}}


def call_of(call_id: str, name: str, arguments: Any, extra: Json | None = None) -> Call:
    return Call(call_id, name, mend(arguments_text(arguments).encode()).decode(), extra or {})


def arguments_text(arguments: Any) -> str:
    """Some clients and servers send the object itself."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else dump(arguments)


def valid_arguments(arguments: str) -> str:
    """A JSON object in any case: chat templates fail the whole request on anything else."""
    if not arguments.strip():
        return "{}"
    if load_object(arguments) is None:
        return dump({"invalid_json": arguments})
    return mend(arguments.encode()).decode()


def function_tool(name: str, description: str, parameters: Json | None) -> Json:
    parameters = parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def require_function(declared: list[Json], functions: list[Json]) -> None:
    """Tools that the vendor would run are left out. With no other tool, the request was all about them."""
    if declared and not functions:
        raise unsupported("a tool of type", field(declared[0], "type"))


def choose_function(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def schema_format(shape: Json) -> Json:
    schema = {"name": "reply", "schema": field(shape, "schema", dict), **others(shape, frozenset({"type"}))}
    return {"type": "json_schema", "json_schema": schema}
