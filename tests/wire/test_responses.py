import json
import re

import openai
import pytest

from mitmproxy_mnemonic.wire.events import CallArguments, CallStart, Finish, Text
from mitmproxy_mnemonic.wire.model import Call, Message, Refusal
from mitmproxy_mnemonic.wire.routes import DIALECTS

from .samples import BASH, CUT_OFF, HELLO, IMAGE, PICTURE, REPLY, SCHEMA, exchange, read, tools
from .sdk import client_for

ASK = {"model": "local", "input": "Hello"}
PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
}


def namespace(name, *members):
    return {"type": "namespace", "name": name, "description": f"About {name}.", "tools": list(members)}


def complete(events, stream, **fields):
    client = client_for("openai", events)
    if not stream:
        return client.responses.create(**ASK, **fields)
    with client.responses.stream(**ASK, **fields) as seen:
        return list(seen)[-1].response


def resend(response):
    return read("responses", *(item.model_dump(exclude_none=True) for item in response.output)).messages


def test_instructions_lead_and_a_string_is_a_user_message():
    request = read("responses", instructions="Be brief.", input="Hello")
    assert request.messages == [Message("system", ("Be brief.",)), Message("user", ("Hello",))]


def test_a_reply_s_items_merge_up_to_the_next_other_message():
    thought, said, first, result = exchange("responses")
    second = {**first, "call_id": "b"}
    summary = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "In short."}]}
    messages = read("responses", thought, first, second, result, said, HELLO, HELLO, summary, said).messages
    assert [message.role for message in messages] == ["assistant", "tool", "assistant", "user", "user", "assistant"]
    assert ([call.id for call in messages[0].calls], messages[0].reasoning) == (["a", "b"], "Hm.")
    assert messages[-1] == Message("assistant", ("Looking.",), "In short.")


def test_images_stay_in_tool_results():
    output = [{"type": "input_text", "text": "Here."}, {"type": "input_image", "image_url": PICTURE, "detail": "auto"}]
    assert read("responses", *exchange("responses", output=output)).messages[1].parts == ("Here.", IMAGE)


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"reasoning": {"effort": "low", "summary": "auto"}}, {"reasoning_effort": "low"}),
        ({"tool_choice": "none", "parallel_tool_calls": False}, {"tool_choice": "none", "parallel_tool_calls": False}),
        (
            {"tool_choice": {"type": "custom", "name": "patch"}},
            {"tool_choice": {"type": "function", "function": {"name": "patch"}}},
        ),
        (
            {"text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}}},
            {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}},
        ),
        ({"store": False, "include": ["x"], "prompt_cache_key": "k", "client_metadata": {}, "messages": [HELLO]}, {}),
        ({"previous_response_id": None, "background": False, "text": {"format": {"type": "text"}}}, {}),
    ],
)
def test_options_are_translated(fields, options):
    assert read("responses", **fields).options == options


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id.*whole history"),
        ({"conversation": {"id": "c"}}, "conversation"),
        ({"background": True}, "background"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        ({"input": [{"id": "x"}]}, "item_reference"),
        ({"input": [{"type": "web_search_call"}]}, "web_search_call"),
        ({"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}]}, "file_id"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [namespace("a", PATCH), {"type": "function", "name": "a__patch"}]}, "a__patch"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice"),
    ],
)
def test_what_cannot_be_served_is_refused(fields, cause):
    with pytest.raises(Refusal, match=cause) as caught:
        read("responses", **fields)
    assert caught.value.status == 400


def test_every_tool_that_the_agent_runs_becomes_a_function():
    declared = [*tools("responses"), {"type": "web_search"}, namespace("ops", *tools("responses"), PATCH)]
    plain, nested, custom = read("responses", tools=declared).tools
    assert plain == BASH
    assert nested["function"] == {"name": "ops__bash", "description": "About ops.\nRuns it.", "parameters": SCHEMA}
    assert custom["function"]["name"] == "ops__patch"
    assert "start: /.+/" in custom["function"]["parameters"]["properties"]["input"]["description"]


@pytest.mark.parametrize("stream", [True, False])
def test_calls_are_mapped_back_and_resent_as_the_model_made_them(stream):
    calls = (Call("a", "ops__bash", '{"command":"ls"}'), Call("b", "patch", '{"input":"+ \\"é\\"\\n"}'))
    events = [e for n, c in enumerate(calls) for e in (CallStart(n, c.id, c.name), CallArguments(n, c.arguments))]
    response = complete([*events, Finish("tool_calls")], stream, tools=[namespace("ops", *tools("responses")), PATCH])
    nested, custom = response.output
    assert (nested.type, nested.namespace, nested.name) == ("function_call", "ops", "bash")
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "patch", '+ "é"\n')
    assert resend(response) == [Message("assistant", calls=calls)]


@pytest.mark.parametrize(("spaces", "expected"), [(["ops"], "ops"), (["ops", "dev"], None)])
def test_a_bare_name_finds_its_namespace_if_there_is_only_one(spaces, expected):
    declared = [namespace(name, *tools("responses")) for name in spaces]
    assert (
        complete([CallStart(0, "a", "bash"), Finish("tool_calls")], False, tools=declared).output[0].namespace
        == expected
    )


@pytest.mark.parametrize("stream", [True, False])
def test_the_sdk_reads_a_reply_and_can_resend_it(stream):
    response = complete(REPLY, stream, tools=tools("responses"))
    usage = response.usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.total_tokens) == (100, 60, 107)
    assert {response.status, *(item.status for item in response.output)} == {"completed"}
    calls = (Call("a", "bash", '{"command":"ls"}'), Call("b", "todo", "{}"))
    assert resend(response) == [
        Message("assistant", ("One\n\nmoment 😀", "Now:", "Done."), "Look first.Found it.", calls)
    ]


def test_events_are_numbered_and_each_item_is_done_before_the_next():
    reply = [*REPLY[:-1], CallStart(2, "c", "patch"), CallArguments(2, '{"input":"x"}'), REPLY[-1]]
    events = list(client_for("openai", reply).responses.create(**ASK, tools=[PATCH], stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    inner = [event for event in events[1:-1] if event.type != "response.in_progress"]
    assert [event.output_index for event in inner] == sorted(event.output_index for event in inner)
    assert len(events[-1].response.output) == 8
    for index, item in enumerate(events[-1].response.output):
        own = [event for event in inner if event.output_index == index]
        order = " ".join(event.type.removeprefix("response.") for event in own)
        text = r"(\w+)\.delta (\2\.delta )*\2\.done "
        shape = f"(){text}" if "call" in item.type else f"(content_part.added ){text}content_part.done "
        assert re.fullmatch(f"output_item.added {shape}output_item.done", order)
        assert {event.item_id for event in own[1:-1]} == {own[0].item.id} == {item.id}
        assert own[-1].item == item
        whole = getattr(item, "arguments", None) or getattr(item, "input", None) or item.content[0].text
        assert "".join(getattr(event, "delta", "") for event in own) == whole


@pytest.mark.parametrize("stream", [True, False])
def test_a_cut_off_reply_is_incomplete(stream):
    response = complete(CUT_OFF, stream)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [item.status for item in response.output] == ["completed", "incomplete"]


def test_errors_are_raised_by_the_sdk():
    with pytest.raises(openai.BadRequestError) as caught:
        complete(REPLY, stream=False, previous_response_id="resp_1")
    assert caught.value.param == "previous_response_id"
    with pytest.raises(openai.APIError, match="Gone"):
        list(client_for("openai", [Text("Half")], Refusal(502, "Gone.")).responses.create(**ASK, stream=True))


@pytest.mark.parametrize(
    ("status", "code"), [(400, "invalid_prompt"), (429, "rate_limit_exceeded"), (502, "server_error")]
)
def test_a_failed_stream_ends_with_a_failed_response(status, code):
    stream = DIALECTS["responses"].writer(read("responses")).fail(Refusal(status, "Gone."))
    last = openai.types.responses.ResponseFailedEvent.model_validate(json.loads(stream.rpartition(b"data: ")[2]))
    assert (last.response.status, last.response.error.code, last.response.error.message) == ("failed", code, "Gone.")
