"""The rig is what other tests measure with, so it is itself checked against llama-server."""

import threading

import pytest

from tests.rig import Agent, AgentError, Reply, calls, models, tool_call, wait_until


def converse(stage, **options):
    agent = Agent(stage, **options)
    stage.say(calls(tool_call("bash", command="ls"), reasoning="I will look."), "Two files.")
    assert agent.ask("List the files.").calls[0]["function"] == {"name": "bash", "arguments": '{"command": "ls"}'}
    assert agent.answer("a.py b.py").content == "Two files."
    return [call.prompt for call in stage.answers]


@pytest.mark.parametrize("stream", [True, False])
def test_the_imitation_counts_as_llama_server_does(stage, real_stage, stream):
    assert converse(stage, stream=stream) == pytest.approx(converse(real_stage, stream=stream), abs=2)


def test_both_refuse_a_prompt_over_the_window(start_stage, start_server):
    for stage in (start_stage(window=512), start_stage(start_server(window=512))):
        with pytest.raises(AgentError, match="exceed_context_size_error"):
            Agent(stage).ask("word " * 600)
        assert [call.kind for call in stage.calls] == ["refused"]


def test_the_agent_speaks_three_apis(start_server):
    server = start_server(
        models.says(
            "Let me look.", '<tool_call>\n{"name": "bash", ', '"arguments": {"command": "ls"}}', "\n</tool_call>"
        )
    )
    for api in ("chat", "messages", "responses"):
        for stream in (True, False):
            agent = Agent(server, api, stream)
            assert agent.ask("List the files.").content == "Let me look."
            assert agent.answer("a.py").calls[0]["function"]["name"] == "bash"


def test_a_key_reaches_the_server(start_stage, start_server):
    stage = start_stage(start_server(None, "--api-key", "secret"))
    assert Agent(stage, headers={"authorization": "Bearer secret"}).ask("Hello").content == "Done."
    with pytest.raises(AgentError, match="401"):
        Agent(stage).ask("Hello")


@pytest.mark.parametrize("fault", [{"fail_after": 1}, {"drop_after": 1}, {"status": 503}])
def test_a_reply_can_fail(stage, fault):
    stage.say(Reply("One two three four.", **fault))
    with pytest.raises(AgentError):
        Agent(stage).ask("Count.")


def test_a_reply_waits_at_its_gate(stage):
    gate, agent = threading.Event(), Agent(stage)
    stage.say(Reply("At last.", gate=gate))
    (asking := threading.Thread(target=agent.ask, args=["Hello"])).start()
    assert not wait_until(lambda: stage.answers)[0].sent
    gate.set()
    asking.join()
    assert agent.history[-1]["content"] == "At last."


def test_a_disconnect_is_noticed(stage):
    agent = Agent(stage)
    agent.history.append({"role": "user", "content": "Count."})
    stage.say(Reply("One two three.", delay=60))
    with agent.events() as events:
        next(events)
    assert wait_until(lambda: stage.answers[0].cancelled)
