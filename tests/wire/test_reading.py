"""What holds for requests in all three APIs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitmproxy_mnemonic.wire import decoding
from mitmproxy_mnemonic.wire.limits import MAX_FIELDS, MAX_MESSAGES, MAX_NESTING, MAX_VALUES
from mitmproxy_mnemonic.wire.model import Call, Message, Refusal
from mitmproxy_mnemonic.wire.recent import RECENT
from mitmproxy_mnemonic.wire.routes import DIALECTS, counts_tokens, dialect_for

from .samples import APIS, BASH, HELLO, QUICK, body_of, exchange, read, tools

each_api = pytest.mark.parametrize("api", APIS)


def refusal_for(api, body):
    with pytest.raises(Refusal) as caught:
        DIALECTS[api].read(body, {})
    return caught.value


@each_api
def test_every_api_gives_the_same_request(api):
    notice = {"role": "developer", "content": "New day."}
    request = read(api, HELLO, *exchange(api), notice, tools=tools(api), stream=True, temperature=0.2, min_p=[0.1])
    assert request.messages == [
        Message("user", ("Hello",)),
        Message("assistant", ("Looking.",), "Hm.", (Call("a", "bash", '{"command":"ls"}'),)),
        Message("tool", ("a.py",), call_id="a"),
        Message("system", ("New day.",)),
    ]
    assert (request.tools, request.model, request.stream, request.max_tokens) == ((BASH,), "local", True, None)
    assert request.options == {"temperature": 0.2, "min_p": [0.1]}


@each_api
def test_a_string_equals_a_list_of_one_text_whatever_its_cache_marks(api):
    part = {"type": "input_text" if api == "responses" else "text", "text": "Hello", "cache_control": {"type": "x"}}
    marked = {"role": "user", "content": [part], "id": "m1", "cache_control": {"type": "x"}}
    assert read(api, marked).messages == read(api, HELLO).messages
    assert read(api, {"role": "user", "content": [part, part]}).messages[0].parts == ("Hello", "Hello")


@each_api
def test_what_is_resent_is_the_same_object(api):
    history = [HELLO, *exchange(api)]
    first = read(api, *history, tools=tools(api))
    second = read(api, *history, *exchange(api, "b"), tools=tools(api))
    assert [id(message) for message in second.messages[:3]] == [id(message) for message in first.messages]
    assert second.messages[3].calls[0].id == "b"
    assert second.tools is first.tools


@each_api
def test_the_cache_is_bounded_but_holds_the_latest_request_whole(api, monkeypatch):
    monkeypatch.setattr(RECENT, "budget", 10_000)
    history = [HELLO, *(item for n in range(20) for item in exchange(api, str(n), "x" * 5000))]
    first, second = read(api, *history), read(api, *history)
    assert all(a is b for a, b in zip(first.messages, second.messages, strict=True))
    assert RECENT.size > 100_000
    read(api, {"role": "user", "content": "Another conversation"})
    assert RECENT.size <= 10_000
    assert read(api, *history).messages == first.messages


@each_api
def test_a_growing_history_keeps_its_objects_even_over_the_budget(api, monkeypatch):
    monkeypatch.setattr(RECENT, "budget", 0)
    history, twin, before = [HELLO], [HELLO], []
    for number in range(60):
        history += exchange(api, str(number)) + [HELLO] * (number % 3)
        twin += exchange("chat", str(number)) + [HELLO] * (number % 3)
        for _ in range(2):
            messages = read(api, *history).messages
            assert all(old is new for old, new in zip(before, messages, strict=False))
            before = messages
    assert before == read("chat", *twin).messages


def test_the_same_bytes_are_read_by_each_api_s_own_rules():
    named = {**HELLO, "name": "ada"}
    assert [read(api, named).messages[0].extra for api in APIS] == [{"name": "ada"}, {}, {}]


@each_api
def test_output_limits_become_one(api):
    request = read(api, max_tokens=1, max_output_tokens=2, max_completion_tokens=3, n_predict=-1, stream_options={})
    assert (request.max_tokens, request.options) == (3, {})
    assert read(api, max_tokens=1, n_predict=0).max_tokens == 0


@each_api
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"n": 2}, "`n` must be 1"),
        ({"stream": "yes"}, "`stream`"),
        ({"model": ["a"]}, "`model`"),
        ({"max_tokens": "many"}, "`max_tokens`"),
        ({"tools": "all"}, "`tools`"),
        ({"tools": [{}]}, "`tools`"),
        ({"messages": [], "input": []}, "at least one message"),
        ({"messages": None, "input": None}, "at least one message"),
        ({"messages": [HELLO, 7], "input": [HELLO, 7]}, "[1]`: expected a JSON object"),
        ({"messages": [{"role": "king"}], "input": [{"role": "king"}]}, "`king`"),
        ({"messages": [{**HELLO, "content": 1}], "input": [{**HELLO, "content": 1}]}, "a string or a list"),
    ],
)
def test_a_malformed_request_is_refused_with_the_cause(api, fields, cause):
    refusal = refusal_for(api, body_of(api, **fields))
    assert refusal.status == 400
    assert cause in refusal.message


@each_api
def test_invalid_json_and_utf8_are_refused(api):
    good = body_of(api, stop=["END"])
    broken = [good.replace(text, b"\xff") for text in (b"Hello", b"END", b"local", b"stop")]
    assert all("UTF-8" in refusal_for(api, body).message for body in broken)
    for body in (b"", b"[]", b"null", good[:-1], good + b"x", good.replace(b'"END"', b"1e999"), *broken):
        assert refusal_for(api, body).status == 400


@each_api
@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 100_000])
def test_deep_nesting_is_refused_wherever_it_is(api, depth):
    places = [body_of(api, x="@"), body_of(api, tools="@"), body_of(api, {**HELLO, "x": "@"})]
    for body in places:
        for deep in (b"[" * depth + b"]" * depth, b'{"a":' * depth + b"1" + b"}" * depth):
            assert "nested" in refusal_for(api, body.replace(b'"@"', deep)).message


def test_nesting_at_the_limit_is_served():
    deep = json.loads("[" * MAX_NESTING + "]" * MAX_NESTING)
    assert read("chat", x=deep).options == {"x": deep}


@each_api
def test_too_many_messages_are_refused_before_any_is_read(api):
    refusal = refusal_for(api, body_of(api, *[0] * (MAX_MESSAGES + 1)))
    assert (refusal.status, f"{MAX_MESSAGES:,}" in refusal.message) == (413, True)


def test_too_many_fields_are_refused():
    assert refusal_for("chat", body_of("chat", **{f"x{n}": 0 for n in range(MAX_FIELDS)})).status == 413


def test_too_many_values_are_refused_but_commas_in_text_do_not_count():
    assert refusal_for("chat", b'{"x":[' + b"0," * MAX_VALUES + b"0]}").status == 413
    text = '\\"' + "0," * (MAX_VALUES + 1) + "\\"
    assert read("chat", {"role": "user", "content": text}, HELLO).messages[0].text == text


@each_api
def test_half_an_emoji_and_nul_bytes_are_served(api):
    arguments = json.dumps({"command": "cut \ud83d"})
    request = read(api, *exchange(api, output="\x00 \ude00 😀 \\ud83d \ud83d", arguments=arguments))
    assert json.loads(request.messages[0].calls[0].arguments) == {"command": "cut \ufffd"}
    assert request.messages[1].text == "\x00 \ufffd 😀 \\ud83d \ufffd"


@QUICK
@given(st.lists(st.sampled_from(["\\", "\ud83d", "\ude00", "ud83d", "ude00", "a", '"'])).map("".join))
def test_only_lone_halves_are_replaced(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decoding.load(json.dumps(text).encode()) == expected


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_broken_arguments_are_kept_as_sent(api):
    assert read(api, *exchange(api, arguments='{"comm')).messages[0].calls[0].arguments == '{"comm'


@pytest.mark.parametrize(
    ("api", "headers", "fields", "session"),
    [
        ("chat", {"x-session-id": "s2", "x-parent-session-id": "s1"}, {}, "s2"),
        ("chat", {"session_id": "s1"}, {}, "s1"),
        ("chat", {"x-session-id": "${session_id}"}, {"user": "ada", "prompt_cache_key": "ada"}, ""),
        ("chat", {"x-session-id": "\udcff"}, {}, "\\udcff"),
        ("responses", {"session-id": "parent", "thread-id": "child"}, {"prompt_cache_key": "parent"}, "child"),
        ("responses", {}, {"client_metadata": {"thread_id": "t1"}}, "t1"),
        ("responses", {}, {"user": "ada", "prompt_cache_key": "ada"}, ""),
        ("messages", {"x-claude-code-session-id": "s1"}, {}, "s1"),
        ("messages", {"x-claude-code-session-id": "s1", "x-claude-code-agent-id": "a1"}, {}, "s1/a1"),
        ("messages", {}, {"metadata": {"user_id": '{"device_id": "d", "session_id": "s1"}'}}, "s1"),
        ("messages", {}, {"metadata": {"user_id": "ada"}}, ""),
    ],
)
def test_the_session_names_one_conversation(api, headers, fields, session):
    assert read(api, headers=headers, **fields).session == session


def test_paths_lead_to_their_api():
    paths = [
        "/v1/chat/completions",
        "/chat/completions/",
        "/v1/v1/messages",
        "/v1/messages/count_tokens",
        "//responses",
    ]
    assert [dialect_for(path).name for path in paths] == ["chat", "chat", "messages", "messages", "responses"]
    assert [counts_tokens(path) for path in paths] == [False, False, False, True, False]
    for path in ("/", "/v1/models", "/v1/completions", "/v1/responses/resp_1", "/v1/messages/batches"):
        assert dialect_for(path) is None
