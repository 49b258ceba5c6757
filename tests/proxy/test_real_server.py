"""Real mitmdump in front of real llama-server."""

import json

import pytest

from tests.rig import Agent, calls, models, tool_call, wait_until
from tests.turn.offline import lines


def test_a_recall_call_from_the_real_server_is_answered_unseen(start_server, start_proxy):
    pieces = ["<tool_call>\n", '{"name": "recall", ', '"arguments": {"query": "build id"}}', "\n</tool_call>"]
    server = start_server(models.says(*pieces), "-np", "1")
    proxy = start_proxy(server)
    answer = Agent(proxy).ask("The build id is B77. What is it?")
    assert not answer.calls and answer.finish == "stop" and answer.content.startswith("I searched")
    assert "recall" not in json.dumps(answer.events)
    wait_until(lambda: "7 recall calls" in proxy.log)


def work(agent, stage, turns, **more):
    for _ in range(turns):
        number = len(agent.history)
        stage.say(calls(tool_call("bash", command=f"./job {number}"), **more), "That ran.")
        agent.ask(f"Run job {number}.")
        agent.answer(lines(number, 1500))


@pytest.mark.parametrize(("hybrid", "flags"), [(False, []), (True, ["-np", "1"])], ids=["plain", "hybrid"])
def test_a_restart_of_both_costs_no_re_read(start_server, start_stage, start_proxy, tmp_path, hybrid, flags):
    (slots := tmp_path / "slots").mkdir()
    server = start_server(models.tiny(hybrid), *flags, window=8192, slots=slots)
    stage = start_stage(server)
    proxy = start_proxy(stage, slots=slots)
    agent = Agent(proxy)
    work(agent, stage, 5, reasoning="Let me see.")
    last = stage.answers[-1]
    wait_until(lambda: any("save" in c.path and c.start > last.end and c.end < float("inf") for c in stage.calls))
    wait_until(lambda: [path.suffix for path in slots.iterdir()] == [".bin"])
    Agent(proxy, tools=[], system="Write a title.").ask("Jobs.")
    server.restart()
    proxy.restart()
    agent.ask("ok")
    assert stage.answers[-1].prompt > 1500 and stage.answers[-1].read < 40 and not stage.of_kind("refused")


def refuse(condition, reason):
    return f"{{%- if {condition} %}}{{{{ raise_exception('{reason}') }}}}{{% endif %}}"


def each_message(*rules):
    return "{%- set seen = namespace(turns=0, call=false) %}{%- for m in messages %}" + "".join(rules) + "{%- endfor %}"


PAIRED = refuse("m.role == 'tool' and not seen.call", "A result needs its call.") + (
    "{%- if m.role != 'tool' %}{% set seen.call = true if m.tool_calls else false %}{% endif %}"
)
ALTERNATING = (
    "{%- if m.role == 'user' or (m.role == 'assistant' and not m.tool_calls) %}"
    + refuse("(m.role == 'user') != (seen.turns % 2 == 0)", "Roles must alternate.")
    + "{%- set seen.turns = seen.turns + 1 %}{% endif %}"
)
NINE_CHARACTER_IDS = (
    refuse("m.role == 'tool' and m.tool_call_id | length != 9", "Ids have 9 characters.")
    + "{%- for c in m.tool_calls or [] %}"
    + refuse("c.id | length != 9", "Ids have 9 characters.")
    + "{%- endfor %}"
)
# The rig's own template has Qwen3.5's rules: one system message, first, and at least one user message.
RULES = {
    "qwen3.5": "",
    "gemma": each_message(PAIRED, ALTERNATING),
    "mistral": each_message(ALTERNATING, NINE_CHARACTER_IDS),
    "gpt-oss": each_message(PAIRED),
}


@pytest.mark.parametrize("family", RULES)
def test_rewritten_prompts_render_under_each_templates_rules(start_server, start_stage, start_proxy, family):
    model = models.tiny(template=RULES[family] + models.TEMPLATE)
    stage = start_stage(start_server(model, "-np", "1", window=8192), dry=True)
    agent = Agent(start_proxy(stage))
    agent.history += [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "# AGENTS.md\nTabs."}]
    work(agent, stage, 6, reasoning="Let me see.")
    long_id = tool_call("bash", command="ls") | {"id": "a" * 32}
    stage.say(calls(tool_call("recall", id="4")), calls(long_id, tool_call("recall", query="job")))
    agent.ask("Look back.")
    agent.history.append({"role": "tool", "tool_call_id": long_id["id"], "content": lines(1, 9000)})
    agent.history += [{"role": "system", "content": "It is Tuesday."}, {"role": "user", "content": "Stop that."}]
    agent.ask("And this.")
    wait_until(lambda: stage.of_kind("notes"))
    assert not stage.of_kind("refused")
    assert all(text in stage.answers[-1].text for text in ("Be brief.", "Tabs.", "Tuesday", "Stop that.", "And this."))
