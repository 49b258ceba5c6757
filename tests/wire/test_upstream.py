import json
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitmproxy_mnemonic.wire.events import CallArguments, CallStart, Finish, Reasoning, Text, Unknown, Usage
from mitmproxy_mnemonic.wire.model import Call, Message, Refusal
from mitmproxy_mnemonic.wire.routes import DIALECTS
from mitmproxy_mnemonic.wire.upstream import StreamReader, chat_message, message_of, refusal_of
from tests.fuzz.checks import read_stream
from tests.rig import models

from .samples import APIS, DONE, HELLO, QUICK, REPLY, call_chunk, chunk, exchange, read, tools

OVERFLOW = {"code": 400, "message": "Too long.", "type": "exceed_context_size_error", "n_ctx": 512}


def events_of(*frames):
    events, refusal = read_stream(frames)
    assert refusal is None
    return events


def written(events):
    writer = DIALECTS["chat"].writer(read("chat", stream_options={"include_usage": True}))
    return writer.start() + writer.keep_alive() + writer.write(events)


def test_a_message_is_rendered_with_plain_text():
    assert chat_message(Message("tool", ("a", "b"), call_id="x", failed=True)) == {
        "role": "tool",
        "content": "a\nb",
        "tool_call_id": "x",
    }
    assert chat_message(Message("assistant", reasoning="Hm.")) == {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Hm.",
    }


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ('{ "a": 1 }', '{ "a": 1 }'),
        (" ", "{}"),
        ('{"a": "\\ud83d"}', '{"a": "\\ufffd"}'),
        ('{"a": "cu', '{"invalid_json":"{\\"a\\": \\"cu"}'),
        ("[1]", '{"invalid_json":"[1]"}'),
    ],
)
def test_the_server_always_gets_an_object_for_arguments(arguments, sent):
    message = Message("assistant", calls=(Call("a", "f", arguments),))
    chat_message(message)["tool_calls"][0]["function"]["arguments"] = "changed by a caller"
    assert chat_message(message)["tool_calls"][0]["function"]["arguments"] == sent


@QUICK
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(1, 200)))
def test_the_events_are_the_same_however_the_bytes_are_split(newline, sizes):
    data, pieces = (b": comment\n\n" + written(REPLY)).replace(b'"choices"', b'\ndata:"choices"'), []
    data = data.replace(b"\n", newline)
    for size in sizes:
        pieces.append(data[:size])
        data = data[size:]
    assert events_of(*pieces, *(bytes([byte]) for byte in data)) == REPLY


def test_no_cut_short_of_the_finish_reason_looks_finished():
    data = written([Text("Hi"), Finish("stop")])
    finished = data.index(b"\n", data.index(b'"stop"'))
    for end in range(len(data)):
        events, refusal = read_stream([data[:end]])
        assert refusal[0] == 502 if end <= finished else events[-1].reason == "stop"


def test_usage_comes_from_timings_if_there_is_nothing_else():
    timings = {"cache_n": 60, "prompt_n": 40, "predicted_n": 7}
    assert events_of(chunk(finish="length", timings=timings)) == [
        Finish("length", Usage(100, 60, 7), {"timings": timings})
    ]
    usage = {"prompt_tokens": 101, "completion_tokens": 8}
    assert events_of(chunk(finish="stop", timings=timings), chunk(usage=usage))[0].usage == Usage(101, 60, 8)


def test_nothing_follows_the_finish():
    assert events_of(chunk({"reasoning": "Hm."}), DONE, chunk({"content": "late"}), DONE) == [
        Reasoning("Hm."),
        Finish("stop"),
    ]


def test_unknown_fields_become_events():
    assert events_of(chunk({"audio": 1, "refusal": None}, prompt_progress={"total": 9}), DONE)[0] == Unknown(
        chunk={"prompt_progress": {"total": 9}}, delta={"audio": 1}
    )


@pytest.mark.parametrize(
    "deltas",
    [
        [{"name": "f", "arguments": '{"a":1}'}, {"name": "f", "arguments": '{"b":2}'}],
        [{"name": "f", "arguments": {"a": 1}, "index": 0}, {"name": "f", "arguments": {"b": 2}, "index": 0}],
        [{"name": "f", "id": "x"}, {"arguments": '{"a":1}'}, {"name": "f", "id": "y", "arguments": '{"b":2}'}],
        [{"name": "f", "id": n, "index": 0, "arguments": text} for n, text in [("x", '{"a":1}'), ("y", '{"b":2}')]],
        [
            {"name": "f", "index": n, "arguments": text}
            for n, text in [(3, '{"a":'), (1, '{"b":'), (3, "1}"), (1, "2}")]
        ],
        [
            {"index": 0, "arguments": '{"a":1}'},
            {"index": 0, "name": "f"},
            {"index": 1, "name": "f", "arguments": '{"b":2}'},
        ],
    ],
    ids=["no index or id", "objects", "no index", "one index for all", "interleaved", "late name"],
)
def test_calls_are_put_in_order_however_they_are_labelled(deltas):
    events = events_of(*(call_chunk(**delta) for delta in deltas), chunk(finish="stop"))
    calls = message_of(events).calls
    assert [(call.name, call.arguments) for call in calls] == [("f", '{"a":1}'), ("f", '{"b":2}')]
    assert len({call.id for call in calls} - {""}) == 2
    indexes = [event.index for event in events[:-1]]
    assert (indexes[0], indexes[-1], indexes == sorted(indexes), events[-1].reason) == (0, 1, True, "tool_calls")


def test_text_waits_for_the_call_that_it_interrupts():
    frames = [call_chunk("{", "f", id="a", index=0), chunk({"content": "Hi"}), call_chunk("}", index=0), DONE]
    assert events_of(*frames)[:-1] == [CallStart(0, "a", "f"), CallArguments(0, "{"), CallArguments(0, "}"), Text("Hi")]


def test_calls_in_order_are_not_delayed():
    reader = StreamReader()
    reader.feed(call_chunk("{}", "f", id="a", index=0))
    assert reader.feed(call_chunk("{", "g", id="b", index=1)) == [CallStart(1, "b", "g"), CallArguments(1, "{")]


@pytest.mark.parametrize(
    "frame", [f"data: {json.dumps({'error': OVERFLOW})}", f"event: error\ndata: {json.dumps(OVERFLOW)}"]
)
def test_an_error_is_raised_after_the_events_before_it(frame):
    reader = StreamReader()
    assert reader.feed(chunk({"content": "Hi"}, "stop") + frame.encode() + b"\n\n" + DONE) == [Text("Hi")]
    with pytest.raises(Refusal, match="Too long") as caught:
        reader.close()
    assert (caught.value.status, caught.value.kind, caught.value.details) == (400, OVERFLOW["type"], {"n_ctx": 512})


@pytest.mark.parametrize(
    "frames",
    [
        [b"data: {nonsense\n\n"],
        [chunk({"content": 5})],
        [chunk(finish="abort")],
        [call_chunk("{}", index=0)],
        [call_chunk("{}", "f", index=0), call_chunk("{}", "g", index=1), call_chunk("x", index=0)],
    ],
)
def test_a_reply_that_makes_no_sense_is_an_error(frames):
    assert read_stream([*frames, DONE])[1][0] == 502


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, json.dumps({"error": OVERFLOW}), (400, "Too long.", OVERFLOW["type"], {"n_ctx": 512})),
        (404, '{"error": "No model."}', (404, "No model.", "invalid_request_error", {})),
        (
            400,
            '{"object": "error", "message": "No.", "code": "x"}',
            (400, "No.", "invalid_request_error", {"code": "x"}),
        ),
        (503, "<h1>Down</h1>", (503, "<h1>Down</h1>", "server_error", {})),
        (302, "", (502, "The model server answered with status 302.", "server_error", {})),
    ],
)
def test_an_error_response_keeps_what_the_server_said(status, body, expected):
    refusal = refusal_of(status, body.encode())
    assert (refusal.status, refusal.message, refusal.kind, refusal.details) == expected


def test_llama_server_accepts_each_translation_and_its_reply_is_read(start_server):
    pieces = ("Let me look.", '<tool_call>\n{"name": "bash", ', '"arguments": {"command": "ls"}}', "\n</tool_call>")
    url = start_server(models.says(*pieces), window=2048).url + "/v1/chat/completions"
    for api in APIS:
        arguments = '{"command": "\\ud83d"}' if api == "messages" else '{"comm'
        request = read(api, HELLO, *exchange(api, output="\x00\ud83d", arguments=arguments), tools=tools(api))
        body = {"messages": list(map(chat_message, request.messages)), "tools": request.tools, "stream": True}
        with urllib.request.urlopen(url, json.dumps(body).encode(), timeout=60) as response:
            events = events_of(response.read())
        reply = message_of(events)
        assert (reply.text, reply.calls[0].name) == ("Let me look.", "bash")
        assert json.loads(reply.calls[0].arguments) == {"command": "ls"}
        assert (events[-1].reason, events[-1].usage.prompt > 20) == ("tool_calls", True)
