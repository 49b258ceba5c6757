"""Anthropic Messages requests, translated to the message model."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import msgspec

from .body import Body, blame, reading
from .dialect import Writer
from .messages_writer import MessagesWriter, error_fields
from .model import Json, Message, Refusal, Request
from .parts import (
    Part,
    as_object,
    as_objects,
    blocks_of,
    call_of,
    choose_function,
    field,
    file_part,
    function_tool,
    image_part,
    parts_of,
    require_function,
    role_of,
    schema_format,
    unsupported,
)
from .session import session_in_user_id, session_of

# Claude Code's first system block differs between conversations, so nothing after it could be shared in a cache.
_BILLING_LINE = "x-anthropic-billing-header:"
_BOOKKEEPING = frozenset(
    {"anthropic_beta", "anthropic_version", "betas", "cache_control", "container", "context_management"}
    | {"billing_policy", "diagnostics", "fallback_credit_token", "fallbacks", "inference_geo", "resumption"}
    | {"server_timeout_minutes", "service_tier", "speed"}
)
_NOT_CONTENT = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


class Messages:
    name = "messages"
    history_key = "messages"

    def read(self, body: bytes, headers: Mapping[str, str]) -> Request:
        with reading(body) as fields:
            fields.refuse("mcp_servers", "the model server cannot call MCP servers; let the agent run them")
            fields.refuse("thread", "no threads are stored here, so send the whole history in `messages`")
            fields.refuse("compaction", "the proxy keeps the prompt small itself, so turn compaction off")
            history = fields.take_history(self.history_key, _messages)[1]
            user_id = (fields.take("metadata", dict) or {}).get("user_id")
            return Request(
                messages=[*fields.take_parsed("system", _system), *chain.from_iterable(history)],
                tools=fields.take_parsed("tools", _tools),
                model=fields.take("model", str) or "",
                stream=bool(fields.take("stream", bool)),
                max_tokens=fields.take_limit(),
                options=_options(fields) | fields.rest(without=_BOOKKEEPING),
                session=session_of(headers, session_in_user_id(user_id)),
            )

    def writer(self, request: Request) -> Writer:
        return MessagesWriter(request)

    def error(self, refusal: Refusal) -> bytes:
        return msgspec.json.encode({"type": "error", "error": error_fields(refusal)})


def _system(content: Any) -> tuple[Message, ...]:
    parts = tuple(filter(None, map(_without_billing_line, parts_of(content, _parts))))
    return (Message("system", parts),) if parts else ()


def _without_billing_line(part: Part) -> Part:
    return part.partition("\n")[2] if isinstance(part, str) and part.startswith(_BILLING_LINE) else part


def _messages(item: Any) -> tuple[Message, ...]:
    """Results come first, whatever their place: text between a call and its result breaks chat templates."""
    fields = as_object(item)
    blocks = blocks_of(fields.get("content"))

    def of_type(kind: str) -> list[Json]:
        return [block for block in blocks if block.get("type") == kind]

    results = tuple(map(_result, of_type("tool_result")))
    own = Message(
        role=role_of(fields),
        parts=parts_of([block for block in blocks if block.get("type") not in _NOT_CONTENT], _parts),
        reasoning="".join(field(block, "thinking") for block in of_type("thinking")),
        calls=tuple(call_of(field(use, "id"), field(use, "name"), use.get("input")) for use in of_type("tool_use")),
    )
    return results if results and not (own.parts or own.reasoning or own.calls) else (*results, own)


def _result(block: Json) -> Message:
    parts = parts_of(block.get("content"), _parts)
    return Message("tool", parts, call_id=field(block, "tool_use_id"), failed=field(block, "is_error", bool, False))


def _parts(block: Json) -> list[Part]:
    match kind := field(block, "type"):
        case "text":
            return [field(block, "text")]
        case "image":
            return [image_part(_url(field(block, "source", dict)))]
        case "document":
            return _document(field(block, "title", str, ""), field(block, "source", dict))
        case "search_result":
            return [field(block, "title"), field(block, "source"), *parts_of(block.get("content"), _parts)]
        case "tool_reference":  # what a tool search found; every tool is declared already
            return [f"Tool available: {field(block, 'tool_name')}"]
    raise unsupported("a block of type", kind)


def _document(title: str, source: Json) -> list[Part]:
    match field(source, "type"):
        case "text":
            return [title, field(source, "data")]
        case "content":
            return [title, *parts_of(source.get("content"), _parts)]
    return [file_part(title or "document.pdf", _url(source))]


def _url(source: Json) -> str:
    match kind := field(source, "type"):
        case "base64":
            return f"data:{field(source, 'media_type')};base64,{field(source, 'data')}"
        case "url":
            return str(field(source, "url"))
    raise unsupported("a source of type", kind)


def _tools(value: Any) -> tuple[Json, ...]:
    declared = as_objects(value)
    functions = [
        function_tool(field(tool, "name"), field(tool, "description", str, ""), field(tool, "input_schema", dict, None))
        for tool in declared
        if field(tool, "type", str, "custom") == "custom"
    ]
    require_function(declared, functions)
    return tuple(functions)


def _options(fields: Body) -> Json:
    options: Json = {}
    if stop := fields.take("stop_sequences", list[str]):
        options["stop"] = stop
    with blame("tool_choice"):
        if choice := fields.take("tool_choice", dict):
            kind = field(choice, "type")
            options["tool_choice"] = _CHOICES.get(kind) or choose_function(field(choice, "name"))
            if field(choice, "disable_parallel_tool_use", bool, False):
                options["parallel_tool_calls"] = False
    with blame("thinking"):
        thinking = fields.take("thinking", dict) or {}
        if thinking.get("type") == "disabled":
            options["chat_template_kwargs"] = {"enable_thinking": False}
        elif budget := field(thinking, "budget_tokens", int, 0):
            options["thinking_budget_tokens"] = budget
    with blame("output_config"):
        # Its `effort` stays behind: Claude Code always sends one, and some servers refuse it for a plain model.
        older = fields.take("output_format", dict)
        if shape := field(fields.take("output_config", dict) or {}, "format", dict, older):
            options["response_format"] = schema_format(shape)
    return options
