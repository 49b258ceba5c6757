"""Small requests and replies in each API."""

import json

from hypothesis import settings

from mitmproxy_mnemonic.wire.events import CallArguments, CallStart, Finish, Reasoning, Text, Usage
from mitmproxy_mnemonic.wire.routes import DIALECTS

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)
APIS = ("chat", "messages", "responses")
HELLO = {"role": "user", "content": "Hello"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BASH = {"type": "function", "function": {"name": "bash", "description": "Runs it.", "parameters": SCHEMA}}
PICTURE = "data:image/png;base64,AAAA"
IMAGE = {"type": "image_url", "image_url": {"url": PICTURE}}

USAGE = Usage(prompt=100, cached=60, completion=7)
REPLY = [
    Reasoning("Look "),
    Reasoning("first."),
    Text("One\n\nmoment "),
    Text("😀"),
    Reasoning("Found it."),
    Text("Now:"),
    CallStart(0, "a", "bash"),
    CallArguments(0, '{"command":'),
    CallArguments(0, '"ls"}'),
    CallStart(1, "b", "todo"),
    Text("Done."),
    Finish("tool_calls", USAGE),
]
CUT_OFF = [Text("Writing."), CallStart(0, "a", "bash"), CallArguments(0, '{"command":"l'), Finish("length", USAGE)]


def body_of(api, *history, **fields):
    return json.dumps({"model": "local", DIALECTS[api].history_key: history or [HELLO], **fields}).encode()


def read(api, *history, headers=None, **fields):
    return DIALECTS[api].read(body_of(api, *history, **fields), headers or {})


def exchange(api, call_id="a", output="a.py", arguments='{"command":"ls"}'):
    """The same reply and result in any API."""
    if api == "chat":
        call = {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
        return [
            {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": output},
        ]
    if api == "messages":
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": ""}
        use = {"type": "tool_use", "id": call_id, "name": "bash", "input": json.loads(arguments)}
        return [
            {"role": "assistant", "content": [thinking, {"type": "text", "text": "Looking."}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]},
        ]
    return [
        {"type": "reasoning", "id": f"rs_{call_id}", "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"id": f"msg_{call_id}", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": call_id, "name": "bash", "arguments": arguments},
        {"type": "function_call_output", "call_id": call_id, "output": output},
    ]


def tools(api):
    function = BASH["function"]
    return {
        "chat": [BASH],
        "messages": [{"name": "bash", "description": "Runs it.", "input_schema": SCHEMA}],
        "responses": [{"type": "function", "strict": False, **function}],
    }[api]


def chunk(delta=None, finish=None, **fields):
    data = {"id": "x", "choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **fields}
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def call_chunk(arguments=None, name=None, **fields):
    return chunk({"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]})


DONE = b"data: [DONE]\n\n"
