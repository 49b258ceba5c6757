"""OpenAI Responses requests, translated to the message model."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .body import Body, blame, reading
from .chat_writer import error_body
from .dialect import Writer
from .model import Json, Message, Refusal, Request
from .parts import (
    Part,
    as_object,
    as_objects,
    call_of,
    choose_function,
    field,
    file_part,
    image_part,
    parts_of,
    role_of,
    schema_format,
    unsupported,
)
from .responses_merge import merged
from .responses_tools import custom_arguments, flat_name, toolbox_of
from .responses_writer import ResponsesWriter
from .session import session_of

_STATELESS = "no responses are stored here, so send the whole history in `input`"
_BOOKKEEPING = frozenset(
    {"context_management", "include", "max_tool_calls", "metadata", "safety_identifier", "service_tier", "store"}
    | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "truncation", "user"}
    | {"access_programs", "background_options", "image", "moderation", "storage_routing", "top_logprobs"}
)


class Responses:
    name = "responses"
    history_key = "input"

    def read(self, body: bytes, headers: Mapping[str, str]) -> Request:
        with reading(body) as fields:
            for name in ("previous_response_id", "conversation", "prompt", "background"):
                fields.refuse(name, _STATELESS)
            history = merged(*fields.take_history(self.history_key, _message, text_is_message=True))
            toolbox = fields.take_parsed("tools", toolbox_of)
            choice = fields.take("tool_choice", str | dict)
            thread = (fields.take("client_metadata", dict) or {}).get("thread_id")
            return Request(
                messages=[*fields.take_parsed("instructions", _instructions), *history],
                tools=toolbox.functions,
                model=fields.take("model", str) or "",
                stream=bool(fields.take("stream", bool)),
                max_tokens=fields.take_limit(),
                options=_options(fields, choice) | fields.rest(without=_BOOKKEEPING),
                session=session_of(headers, thread),
                echo={"toolbox": toolbox, "tool_choice": choice or "auto"},
            )

    def writer(self, request: Request) -> Writer:
        return ResponsesWriter(request)

    def error(self, refusal: Refusal) -> bytes:
        return msgspec.json.encode(error_body(refusal))


def _instructions(content: Any) -> tuple[Message, ...]:
    parts = parts_of(content, _parts)
    return (Message("system", parts),) if parts else ()


def _message(item: Any) -> Message:
    fields = as_object(item)
    match kind := field(fields, "type", str, "message" if "role" in fields else "item_reference"):
        case "message":
            return Message(role_of(fields), parts_of(fields.get("content"), _parts))
        case "reasoning":
            pieces = as_objects(fields.get("content")) or as_objects(fields.get("summary"))
            return Message("assistant", reasoning="".join(field(piece, "text") for piece in pieces))
        case "function_call" | "custom_tool_call":
            arguments = fields.get("arguments") if kind == "function_call" else custom_arguments(field(fields, "input"))
            return Message("assistant", calls=(call_of(field(fields, "call_id"), flat_name(fields), arguments),))
        case "function_call_output" | "custom_tool_call_output":
            return Message("tool", parts_of(fields.get("output"), _parts), call_id=field(fields, "call_id"))
        case "item_reference":
            raise ValueError(f"it is an `item_reference`, but {_STATELESS}")
    raise unsupported("an item of type", kind)


def _parts(block: Json) -> list[Part]:
    match kind := field(block, "type"):
        case "input_text" | "output_text" | "text":
            return [field(block, "text")]
        case "refusal":
            return [field(block, "refusal")]
        case "input_image" | "input_file" if block.get("file_id"):
            raise ValueError("no files are stored here, so send the content in place of a `file_id`")
        case "input_image":
            return [image_part(field(block, "image_url"))]
        case "input_file":
            return [file_part(field(block, "filename", str, ""), field(block, "file_data"))]
        case "input_audio":
            return [{"type": kind, kind: field(block, kind, dict)}]
    raise unsupported("content of type", kind)


def _options(fields: Body, choice: str | Json | None) -> Json:
    options: Json = {}
    with blame("tool_choice"):
        if isinstance(choice, dict):
            if (kind := field(choice, "type")) not in ("function", "custom"):
                raise unsupported("the type", kind)
            options["tool_choice"] = choose_function(flat_name(choice))
        elif choice:
            options["tool_choice"] = choice
    with blame("reasoning"):
        if effort := field(fields.take("reasoning", dict) or {}, "effort", str, ""):
            options["reasoning_effort"] = effort
    with blame("text"):
        shape = field(fields.take("text", dict) or {}, "format", dict, {})
        if (kind := field(shape, "type", str, "text")) != "text":
            options["response_format"] = schema_format(shape) if kind == "json_schema" else shape
    return options
