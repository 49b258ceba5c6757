"""Each parser's check, the inputs to start from, and changes that keep JSON well formed."""

import json
import struct
from functools import partial

from tests.wire.samples import APIS, DONE, HELLO, IMAGE, SCHEMA, body_of, call_chunk, chunk, exchange, tools

from .checks import check_gguf, check_request, check_stream

CHECKS = {"sse": check_stream, "gguf": check_gguf, **{api: partial(check_request, api) for api in APIS}}

_SOURCE = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
_SHAPE = {"type": "json_schema", "schema": SCHEMA}
_CUSTOM = {"type": "custom", "name": "patch", "format": {"syntax": "lark", "definition": "start: /.+/"}}
_BLOCKS = [
    {"type": "image", "source": _SOURCE},
    {"type": "document", "title": "t", "source": {"type": "content", "content": [{"type": "text", "text": "a"}]}},
    {"type": "search_result", "title": "t", "source": "s", "content": "c"},
    {"type": "tool_reference", "tool_name": "bash"},
]
_FILES = [{"type": "input_image", "image_url": "u"}, {"type": "input_file", "filename": "a", "file_data": "d"}]


def _gguf_pair(key, kind, value):
    return struct.pack("<Q", len(key)) + key + struct.pack("<I", kind) + value


SEEDS = {
    "chat": [
        body_of("chat", HELLO, *exchange("chat"), tools=tools("chat"), stream_options={"include_usage": True}),
        body_of("chat", {"role": "user", "content": [IMAGE, {"type": "text", "text": "\ud83d"}]}, max_tokens=1, n=1),
    ],
    "messages": [
        body_of("messages", HELLO, *exchange("messages"), tools=tools("messages"), system="s", max_tokens=1),
        body_of(
            "messages",
            {"role": "user", "content": _BLOCKS},
            thinking={"type": "enabled", "budget_tokens": 1},
            tool_choice={"type": "tool", "name": "bash", "disable_parallel_tool_use": True},
            output_config={"format": _SHAPE},
            metadata={"user_id": '{"session_id": "s"}'},
            stop_sequences=["END"],
        ),
    ],
    "responses": [
        body_of("responses", HELLO, *exchange("responses"), tools=tools("responses"), instructions="s"),
        body_of(
            "responses",
            {"type": "custom_tool_call", "call_id": "a", "name": "patch", "namespace": "n", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "a", "output": _FILES},
            tools=[{"type": "namespace", "name": "n", "description": "d", "tools": [_CUSTOM]}],
            tool_choice={"type": "custom", "name": "patch"},
            reasoning={"effort": "low"},
            text={"format": _SHAPE},
            client_metadata={"thread_id": "t"},
        ),
    ],
    "sse": [
        chunk({"reasoning": "a", "content": "b", "audio": {"data": "x"}}, prompt_progress={"total": 1})
        + call_chunk('{"input":', "patch", id="a", index=0)
        + call_chunk('"x"}', index=0)
        + call_chunk({"a": 1}, "bash")
        + chunk(finish="stop", timings={"cache_n": 1, "prompt_n": 2, "predicted_n": 3})
        + chunk(usage={"prompt_tokens": 3, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 1}})
        + DONE,
        b': ping\r\n\r\nevent: error\r\ndata: {"error": {"code": 400, "message": "m", "type": "t"}}\r\n\r\n',
    ],
    "gguf": [
        struct.pack("<4sIQQ", b"GGUF", 3, 0, 3)
        + _gguf_pair(b"count", 4, struct.pack("<I", 7))
        + _gguf_pair(b"tokens", 9, struct.pack("<IQQ", 8, 1, 2) + b"hi")
        + _gguf_pair(b"types", 9, struct.pack("<IQii", 5, 2, 1, 3))
    ],
}

_ODD = [None, True, -1, 10**30, 1.5, "", "\ud83d", "\x00", "{", [], {}, [[]], [None], "tool", "assistant", "length"]


def reshape(target, data, random):
    """Swaps one JSON value for another. Changing bytes alone seldom gets past the decoder."""
    lines = data.split(b"\n") if target == "sse" else [data]
    prefix = b"data: " if target == "sse" else b""
    number = random.choice([n for n, line in enumerate(lines) if line.startswith(prefix + b"{")] or [0])
    try:
        root = [json.loads(lines[number].removeprefix(prefix))]
        places = list(_places(root))
    except (ValueError, RecursionError):
        return data
    (parent, key), (other, other_key) = random.choice(places), random.choice(places)
    value = json.loads(json.dumps(random.choice([random.choice(_ODD), other[other_key]])))
    if isinstance(parent, list) and parent is not root and random.random() < 0.3:
        parent.insert(key, value)
    else:
        parent[key] = value
    lines[number] = prefix + json.dumps(root[0]).encode()
    return b"\n".join(lines)


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])
