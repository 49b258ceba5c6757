import json
import re

import anthropic
import pytest

from mitmproxy_mnemonic.wire.events import Finish, Text
from mitmproxy_mnemonic.wire.model import Call, Message, Refusal
from mitmproxy_mnemonic.wire.routes import DIALECTS

from .samples import BASH, CUT_OFF, HELLO, IMAGE, REPLY, SCHEMA, read, tools
from .sdk import client_for

ASK = {"model": "local", "messages": [HELLO], "max_tokens": 100}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": blocks}


def complete(client, stream):
    if not stream:
        return client.messages.create(**ASK)
    with client.messages.stream(**ASK) as events:
        return events.get_final_message()


def test_the_system_prompt_leads_without_the_billing_line():
    billing = "x-anthropic-billing-header: cc_version=1.a77;"
    expected = Message("system", ("Be brief.", "Be kind."))
    assert read("messages", system=[text(billing), text("Be brief."), text("Be kind.")]).messages[0] == expected
    assert read("messages", system=f"{billing}\nBe brief.").messages[0] == Message("system", ("Be brief.",))
    assert read("messages", user(text(billing)), system=billing).messages == [Message("user", (billing,))]


def test_results_come_before_the_user_s_own_words():
    failed = {"type": "tool_result", "tool_use_id": "a", "content": "No.", "is_error": True}
    shown = {"type": "tool_result", "tool_use_id": "b", "content": [text("Here."), PICTURE]}
    assert read(
        "messages", user(text("Go on."), failed, shown, {"type": "tool_result", "tool_use_id": "c"})
    ).messages == [
        Message("tool", ("No.",), call_id="a", failed=True),
        Message("tool", ("Here.", IMAGE), call_id="b"),
        Message("tool", call_id="c"),
        Message("user", ("Go on.",)),
    ]


def test_documents_and_found_things_keep_their_content():
    blocks = [
        {"type": "document", "title": "Notes", "source": {"type": "text", "data": "plain"}},
        {"type": "document", "source": {"type": "content", "content": [PICTURE]}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "BB"}},
        {"type": "search_result", "title": "Hit", "source": "wiki", "content": [text("found")]},
        {"type": "tool_reference", "tool_name": "bash"},
        {"type": "redacted_thinking", "data": "x"},
    ]
    pdf = {"type": "file", "file": {"filename": "document.pdf", "file_data": "data:application/pdf;base64,BB"}}
    [message] = read("messages", user(*blocks)).messages
    assert message.parts == ("Notes", "plain", IMAGE, pdf, "Hit", "wiki", "found", "Tool available: bash")


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"stop_sequences": ["END"], "top_k": 4}, {"stop": ["END"], "top_k": 4}),
        ({"tool_choice": {"type": "none"}}, {"tool_choice": "none"}),
        (
            {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
            {"tool_choice": "required", "parallel_tool_calls": False},
        ),
        (
            {"tool_choice": {"type": "tool", "name": "bash"}},
            {"tool_choice": {"type": "function", "function": {"name": "bash"}}},
        ),
        ({"thinking": {"type": "disabled"}}, {"chat_template_kwargs": {"enable_thinking": False}}),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, {"thinking_budget_tokens": 1024}),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
            {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}},
        ),
        ({"metadata": {"user_id": "ada"}, "context_management": {}, "thinking": {"type": "adaptive"}}, {}),
    ],
)
def test_options_are_translated(fields, options):
    assert read("messages", **fields).options == options


def test_tools_that_the_vendor_runs_are_left_out():
    assert read("messages", tools=[WEB_SEARCH, *tools("messages")]).tools == (BASH,)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": [WEB_SEARCH]}, "web_search_20250305"),
        ({"mcp_servers": [{"name": "x"}]}, "mcp_servers"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "whole history"),
        ({"compaction": {"type": "summarize"}}, "compaction"),
        ({"messages": [user({"type": "container_upload"})]}, "container_upload"),
        ({"messages": [user({"type": "image", "source": {"type": "file", "file_id": "f"}})]}, "source of type `file`"),
    ],
)
def test_what_cannot_be_served_is_refused(fields, cause):
    with pytest.raises(Refusal, match=cause) as caught:
        read("messages", **fields)
    assert caught.value.status == 400


@pytest.mark.parametrize("stream", [True, False])
def test_the_sdk_reads_a_reply_and_can_resend_it(stream):
    message = complete(client_for("anthropic", REPLY), stream)
    kinds = ["thinking", "text", "thinking", "text", "tool_use", "tool_use", "text"]
    assert ([block.type for block in message.content], message.stop_reason) == (kinds, "tool_use")
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (40, 60, 7)
    assert message.content[0].signature
    calls = (Call("a", "bash", '{"command":"ls"}'), Call("b", "todo", "{}"))
    assert read("messages", {"role": "assistant", "content": message.model_dump()["content"]}).messages == [
        Message("assistant", ("One\n\nmoment 😀", "Now:", "Done."), "Look first.Found it.", calls)
    ]


def test_each_block_closes_before_the_next_opens():
    events = list(client_for("anthropic", REPLY).messages.create(**ASK, stream=True))
    order = "".join(f"{event.type.removeprefix('content_block_')}{getattr(event, 'index', '')} " for event in events)
    blocks = "".join(f"start{index} (delta{index} )*stop{index} " for index in range(7))
    assert re.fullmatch(f"message_start {blocks}message_delta message_stop ", order)
    assert [
        event.content_block.input for event in events if event.type == "content_block_start" and event.index == 4
    ] == [{}]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("events", "reason"),
    [(CUT_OFF, "max_tokens"), ([Finish("stop")], "end_turn"), ([Finish("content_filter")], "refusal")],
)
def test_the_stop_reason_is_told(stream, events, reason):
    assert complete(client_for("anthropic", events), stream).stop_reason == reason


def test_a_keep_alive_is_a_ping():
    assert DIALECTS["messages"].writer(read("messages")).keep_alive() == b'event: ping\ndata: {"type":"ping"}\n\n'


def test_errors_are_raised_by_the_sdk():
    with pytest.raises(anthropic.AuthenticationError) as caught:
        complete(client_for("anthropic", [], Refusal(401, "No key.")), stream=False)
    assert caught.value.body["error"]["type"] == "authentication_error"
    with pytest.raises(anthropic.APIStatusError, match="Gone"):
        complete(client_for("anthropic", [Text("Half")], Refusal(502, "Gone.")), stream=True)


def test_an_error_keeps_the_server_s_details():
    body = DIALECTS["messages"].error(Refusal(400, "Too long.", "exceed_context_size_error", {"n_ctx": 512}))
    error = {"type": "invalid_request_error", "message": "Too long.", "code": "exceed_context_size_error", "n_ctx": 512}
    assert json.loads(body) == {"type": "error", "error": error}
