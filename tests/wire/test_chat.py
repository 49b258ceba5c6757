import json

import openai
import pytest

from mitmproxy_mnemonic.wire.events import Finish, Text, Unknown
from mitmproxy_mnemonic.wire.model import Message, Refusal
from mitmproxy_mnemonic.wire.routes import DIALECTS
from mitmproxy_mnemonic.wire.upstream import chat_message, message_of

from .samples import CUT_OFF, DONE, HELLO, IMAGE, REPLY, USAGE, read
from .sdk import client_for

ASK = {"model": "local", "messages": [HELLO]}


def complete(client, stream):
    if not stream:
        return client.chat.completions.create(**ASK)
    with client.chat.completions.stream(**ASK, stream_options={"include_usage": True}) as events:
        return events.until_done().current_completion_snapshot


def test_unknown_fields_reach_the_server():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}, "mark": {"a": 1}}
    history = [
        {"role": "user", "content": [{"type": "text", "text": "See"}, IMAGE], "name": "ada"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": [IMAGE], "tool_call_id": "a"},
    ]
    request = read("chat", *history, id_slot=1, n=1, chat_template_kwargs={"a": [1]})
    assert [chat_message(message) for message in request.messages] == history
    assert request.options == {"id_slot": 1, "chat_template_kwargs": {"a": [1]}}


def test_ways_to_say_nothing_are_equal():
    ways = [
        {},
        {"content": None},
        {"content": ""},
        {"content": [], "refusal": None, "annotations": [], "tool_calls": []},
    ]
    assert read("chat", *({"role": "assistant", **way} for way in ways)).messages == [Message("assistant")] * 4


@pytest.mark.parametrize("stream", [True, False])
def test_the_sdk_reads_a_reply_and_its_resent_form_is_what_was_said(stream):
    completion = complete(client_for("openai", REPLY), stream)
    usage, [choice] = completion.usage, completion.choices
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.total_tokens) == (100, 60, 107)
    assert choice.finish_reason == "tool_calls"
    assert choice.message.content == "One\n\nmoment 😀Now:Done."
    assert read("chat", choice.message.model_dump()).messages == [message_of(REPLY)]


@pytest.mark.parametrize("stream", [True, False])
def test_a_cut_off_reply_says_so(stream):
    [choice] = complete(client_for("openai", CUT_OFF), stream).choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == ("length", '{"command":"l')


@pytest.mark.parametrize("stream", [True, False])
def test_unknown_fields_reach_the_agent(stream):
    def logprobs(token):
        return Unknown(choice={"logprobs": {"content": [{"token": token, "logprob": -1.0, "top_logprobs": []}]}})

    events = [Text("a"), logprobs("a"), Text("b"), logprobs("b"), Finish("stop", USAGE, {"timings": {"cache_n": 60}})]
    client = client_for("openai", events)
    assert [entry.token for entry in complete(client, stream).choices[0].logprobs.content] == ["a", "b"]
    reply = client.chat.completions.create(**ASK, stream=stream)
    assert (list(reply)[-1] if stream else reply).timings == {"cache_n": 60}


@pytest.mark.parametrize("asked", [True, False])
def test_the_usage_chunk_comes_only_when_asked_for(asked):
    writer = DIALECTS["chat"].writer(read("chat", stream_options={"include_usage": asked}))
    closing = writer.write([Finish("stop", USAGE)])
    assert closing.endswith(DONE)
    assert (b'"choices":[]' in closing) == (b'"usage"' in closing) == asked


def test_a_keep_alive_is_an_empty_delta():
    frame = DIALECTS["chat"].writer(read("chat")).keep_alive()
    assert json.loads(frame.removeprefix(b"data:"))["choices"] == [{"index": 0, "delta": {}, "finish_reason": None}]


def test_errors_are_raised_by_the_sdk():
    refusal = Refusal(400, "Too long.", "exceed_context_size_error", {"n_ctx": 512})
    with pytest.raises(openai.BadRequestError) as caught:
        complete(client_for("openai", [], refusal), stream=False)
    assert (caught.value.type, caught.value.body["n_ctx"]) == ("exceed_context_size_error", 512)
    with pytest.raises(openai.APIError, match="Too long"):
        complete(client_for("openai", [Text("Half")], refusal), stream=True)
