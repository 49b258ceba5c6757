"""OpenAI Chat Completions requests. The message model is this API's, so little is translated."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .body import blame, reading
from .chat_writer import ChatWriter, error_body
from .decoding import others
from .dialect import Writer
from .model import Call, Json, Message, Refusal, Request
from .parts import Part, as_object, as_objects, call_of, field, parts_of, role_of
from .session import session_of

# Marks that move or vanish between requests would make a resent message look new.
_UNSTABLE = frozenset({"cache_control", "prompt_cache_breakpoint"})
_MESSAGE = _UNSTABLE | {"id", "role", "content", "reasoning_content", "reasoning", "tool_calls", "tool_call_id"}
_CALL = _UNSTABLE | {"id", "index", "type", "function"}


class Chat:
    name = "chat"
    history_key = "messages"

    def read(self, body: bytes, headers: Mapping[str, str]) -> Request:
        with reading(body) as fields:
            with blame("stream_options"):
                usage = field(fields.take("stream_options", dict) or {}, "include_usage", bool, False)
            return Request(
                messages=fields.take_history(self.history_key, _message)[1],
                tools=fields.take_parsed("tools", _tools),
                model=fields.take("model", str) or "",
                stream=bool(fields.take("stream", bool)),
                max_tokens=fields.take_limit(),
                options=fields.rest(),
                session=session_of(headers),
                echo={"include_usage": usage},
            )

    def writer(self, request: Request) -> Writer:
        return ChatWriter(request)

    def error(self, refusal: Refusal) -> bytes:
        return msgspec.json.encode(error_body(refusal))


def _message(item: Any) -> Message:
    fields = as_object(item)
    return Message(
        role="tool" if fields.get("role") == "tool" else role_of(fields),
        parts=parts_of(fields.get("content"), _parts),
        reasoning=field(fields, "reasoning_content", str, "") or field(fields, "reasoning", str, ""),
        calls=tuple(map(_call, as_objects(fields.get("tool_calls")))),
        call_id=field(fields, "tool_call_id", str, ""),
        extra={key: value for key, value in others(fields, _MESSAGE).items() if value != []},
    )


def _parts(block: Json) -> list[Part]:
    kind = field(block, "type")
    return [field(block, kind) if kind in ("text", "refusal") else others(block, _UNSTABLE)]


def _call(call: Json) -> Call:
    function = field(call, "function", dict)
    return call_of(field(call, "id", str, ""), field(function, "name"), function.get("arguments"), others(call, _CALL))


def _tools(value: Any) -> tuple[Json, ...]:
    tools = as_objects(value)
    for tool in tools:
        function = field(tool, "function", dict)
        field(function, "name")
        field(function, "description", str, "")
        field(function, "parameters", dict, {})
    return tuple(others(tool, _UNSTABLE) for tool in tools)
