"""What must hold for any input. Each target takes bytes and raises only if it has found a fault."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from mitmproxy_mnemonic.server.gguf import read_header
from mitmproxy_mnemonic.wire.events import CallArguments, CallStart, Finish, Unknown
from mitmproxy_mnemonic.wire.model import Refusal
from mitmproxy_mnemonic.wire.routes import DIALECTS
from mitmproxy_mnemonic.wire.upstream import StreamReader, chat_message, refusal_of
from tests.wire.samples import APIS, REPLY, read

CUSTOM = [{"type": "custom", "name": "patch"}]


def read_stream(pieces):
    """The events, and the refusal's status and message if there was one."""
    reader, events = StreamReader(), []
    try:
        for piece in pieces:
            events += reader.feed(piece)
        events += reader.close()
    except Refusal as refusal:
        return events, (refusal.status, refusal.message)
    return events, None


def check_request(api, data):
    dialect = DIALECTS[api]
    try:
        request = dialect.read(data, {})
    except Refusal as refusal:
        assert refusal.status in (400, 413)
        assert json.loads(dialect.error(refusal))["error"]["message"]
        return
    assert request.messages == dialect.read(data, {}).messages
    assert all(isinstance(tool["function"]["name"], str) for tool in request.tools)
    messages = [chat_message(message) for message in request.messages]
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        assert isinstance(msgspec.json.decode(call["function"]["arguments"]), dict)
    json.loads(msgspec.json.encode([messages, request.tools, request.options, request.session]))
    json.loads(dialect.writer(request).whole(REPLY))


def check_stream(data):
    events, refusal = read_stream([data])
    step = 1 + len(data) % 23
    split_events, split_refusal = read_stream([data[start : start + step] for start in range(0, len(data), step)])
    assert (_without_ids(events), refusal) == (_without_ids(split_events), split_refusal)
    assert [event for event in events if isinstance(event, Finish)] == ([] if refusal else [events[-1]])
    _check_call_order(events)
    for api in APIS:
        dialect = DIALECTS[api]
        request = read(api, tools=CUSTOM if api == "responses" else None)
        for line in dialect.writer(request).write(events).splitlines():
            assert not line or line.startswith((b"event: ", b"data: [DONE]")) or json.loads(line[6:])
        json.loads(dialect.error(refusal_of(500, data)) if refusal else dialect.writer(request).whole(events))


def check_gguf(data):
    with tempfile.NamedTemporaryFile(buffering=0) as file, suppress(ValueError):
        file.write(data)
        assert all(isinstance(key, str) for key in read_header(Path(file.name)))


def _check_call_order(events):
    starts = [event.index for event in events if isinstance(event, CallStart)]
    assert starts == list(range(len(starts)))
    known = [event for event in events if not isinstance(event, Unknown)]
    for position, event in enumerate(known):
        if isinstance(event, CallArguments):
            assert position and getattr(known[position - 1], "index", None) == event.index


def _without_ids(events):
    """A call that came without an id is given a random one."""
    return [(event.index, event.name) if isinstance(event, CallStart) else event for event in events]
