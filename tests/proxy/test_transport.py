"""Requests through real mitmdump, with a scripted model."""

import gzip
import http.client
import json
import threading
from urllib.parse import urlsplit

import pytest

from tests.rig import Agent, AgentError, Proxy, Reply, Stage, calls, tool_call, wait_until

APIS = ["chat", "messages", "responses"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Stage() as stage, Proxy(stage, tmp_path_factory.mktemp("data")) as proxy:
        yield stage, proxy


@pytest.fixture
def stage(pair):
    pair[0].queue.clear()
    return pair[0]


@pytest.fixture
def proxy(pair):
    return pair[1]


def request(proxy, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(proxy.url).netloc, timeout=30)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", APIS)
def test_recall_is_answered_in_mid_reply_and_never_seen(stage, proxy, api, stream):
    agent = Agent(proxy, api=api, stream=stream)
    agent.ask(f"The {api} code is K{stream}.")
    stage.say(
        calls(tool_call("recall", id="1"), content="One. "), calls(tool_call("bash", command="ls"), content="Two.")
    )
    answer = agent.ask("Go on.")
    assert (answer.content, [call["function"]["name"] for call in answer.calls]) == ("One. Two.", ["bash"])
    assert "recall" not in json.dumps(answer.events)
    hidden = stage.answers[-1].body["messages"]
    assert f"K{stream}" in hidden[-1]["content"]
    agent.answer("a.py")
    assert stage.answers[-1].body["messages"][: len(hidden)] == hidden


def test_text_reaches_the_agent_before_the_round_after_a_recall(stage, proxy):
    gate, agent = threading.Event(), Agent(proxy)
    stage.say(calls(tool_call("recall", query="x"), content="Early.", piece=50), Reply("Late.", gate=gate))
    agent.history.append({"role": "user", "content": "Stream it."})
    with agent.events() as events:
        assert any("Early." in json.dumps(event) for event in events)
        gate.set()
        assert "Late." in json.dumps(list(events))


def test_a_long_silence_is_bridged_with_events_not_comments(stage, proxy):
    gate, agent = threading.Event(), Agent(proxy)
    stage.say(Reply("At last.", gate=gate, piece=50))
    agent.history.append({"role": "user", "content": "Think long."})
    with agent.events() as events:
        assert next(events)["object"] == "chat.completion.chunk"
        gate.set()
        assert "At last." in json.dumps(list(events))


@pytest.mark.parametrize("stream", [True, False])
def test_hanging_up_cancels_the_servers_work(stage, proxy, stream):
    agent, before = Agent(proxy, stream=stream), len(stage.answers)
    stage.say(Reply("word " * 4000, piece=5, delay=0.01))
    agent.history.append({"role": "user", "content": "Talk."})
    connection = http.client.HTTPConnection(urlsplit(proxy.url).netloc)
    connection.request("POST", "/v1/chat/completions", agent.body())
    wait_until(lambda: len(stage.answers) > before and stage.answers[-1].sent)
    connection.close()
    wait_until(lambda: stage.answers[-1].cancelled)
    assert len(stage.answers[-1].sent) < 4000


@pytest.mark.parametrize("api", APIS)
def test_errors_arrive_as_errors(stage, proxy, api):
    stage.say(Reply("Loading model", status=503), Reply("some words", fail_after=1), Reply("some words", drop_after=1))
    with pytest.raises(AgentError, match=r"503.*Loading model"):
        Agent(proxy, api=api).ask("Go.")
    for _ in range(2):
        with pytest.raises(AgentError, match=r'"(error|response\.failed)"'):
            Agent(proxy, api=api).ask("Go.")


def test_the_key_and_unknown_fields_are_passed_on_and_do_not_stick(stage, proxy):
    Agent(proxy, headers={"authorization": "Bearer sesame"}, min_p=0.07, future={"a": [1]}).ask("One.")
    Agent(proxy).ask("Two.")
    first, second = stage.answers[-2:]
    assert (first.headers["authorization"], first.body["min_p"], first.body["future"]) == (
        "Bearer sesame",
        0.07,
        {"a": [1]},
    )
    assert "authorization" not in second.headers and "min_p" not in second.body


def test_the_agent_is_told_the_usage_of_the_rewritten_prompt(stage, proxy):
    answer = Agent(proxy, stream=False).ask("a long paste\n" * 40_000)
    assert answer.events[0]["usage"]["prompt_tokens"] == stage.answers[-1].prompt < 32768


def test_other_paths_pass_through(proxy):
    assert request(proxy, "GET", "/health")[0] == 200
    assert json.loads(request(proxy, "GET", "/props")[1])["default_generation_settings"]["n_ctx"] == 32768
    assert json.loads(request(proxy, "POST", "/tokenize", b'{"content": "two words"}')[1])["tokens"]
    assert request(proxy, "GET", "/nothing/here")[0] == 404


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "JSON"),
        (b"{}", "messages"),
        (b'{"messages": [{"role": "oracle"}]}', "role"),
        (b'{"messages":"\xff"}', ""),
    ],
)
def test_a_malformed_body_is_refused_with_its_cause(stage, proxy, body, cause):
    before = len(stage.answers)
    status, text = request(proxy, "POST", "/v1/chat/completions", body)
    assert status == 400 and cause in json.loads(text)["error"]["message"] and len(stage.answers) == before


def test_a_gzip_body_with_half_an_emoji_is_served(stage, proxy):
    body = gzip.compress(rb'{"messages": [{"role": "user", "content": "cut \ud83d and \u0000"}]}')
    assert request(proxy, "POST", "/v1/chat/completions", body, content_encoding="gzip")[0] == 200
    assert stage.answers[-1].text == "cut \ufffd and \x00"


def test_a_request_never_waits_for_notes(stage, proxy):
    never = threading.Event()
    stage.script = lambda body, purpose: Reply("notes", gate=never) if purpose == "notes" else None
    agent, before = Agent(proxy), len(stage.of_kind("notes"))
    agent.ask("".join(f"line {n} of a long paste\n" for n in range(40_000)))
    agent.ask("".join(f"row {n} of another\n" for n in range(1500)))
    wait_until(lambda: len(stage.of_kind("notes")) > before)
    notes = stage.of_kind("notes")[-1]
    assert agent.ask("Quick.").content == "Done."
    wait_until(lambda: notes.cancelled)
    stage.script = None


def test_conversations_do_not_wait_for_each_other(stage, proxy):
    gate, before = threading.Event(), len(stage.answers)
    stage.say(Reply("Slow.", gate=gate), "Quick.")
    slow = threading.Thread(target=Agent(proxy).ask, args=["First."])
    slow.start()
    wait_until(lambda: len(stage.answers) > before)
    assert Agent(proxy).ask("Second.").content == "Quick."
    assert slow.is_alive()
    gate.set()
    slow.join()
