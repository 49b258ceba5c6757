"""The recall loop, and what is attached unasked."""

from mitmproxy_mnemonic.wire.events import Finish
from tests.memory.talk import log
from tests.rig import TOOLS, Reply, calls, tool, tool_call
from tests.turn.offline import lines

FACT = "lease number QX7741"


async def buried(chat):
    crowd = [f"error: unit {name} is missing" for name in ("alpha", "beta", "gamma", "delta", "omega", "sigma")]
    await chat.run("Set up.", "./setup", log(*crowd, FACT))
    assert "QX7741" not in (await chat.bury(turns=24)).text
    return chat


async def test_recall_is_answered_unseen_and_spliced_back_for_the_cache(chat):
    await buried(chat)
    search = Reply("Let me look. ", [tool_call("recall", query="lease number")], reasoning="I forgot.")
    seen = await chat.ask(
        "Go on.", search, calls(tool_call("bash", command="renew"), content="Found.", reasoning="Ah.")
    )
    assert FACT in seen.messages[-1]["content"]
    assert (chat.reply.text, [call.name for call in chat.reply.calls]) == ("Let me look. Found.", ["bash"])
    assert [type(event) for event in chat.events].count(Finish) == 1

    chat.bench.restart()
    after = await chat.answer("renewed")
    assert after.messages[: len(seen.messages)] == seen.messages
    assert (after.messages[-2]["content"], after.messages[-2]["reasoning_content"]) == ("Found.", "Ah.")


async def test_recall_beside_the_agents_call_is_delivered_with_its_result(chat):
    await buried(chat)
    await chat.ask("Go on.", calls(tool_call("recall", query="lease number"), tool_call("bash", command="ls")))
    assert [call.name for call in chat.reply.calls] == ["bash"]
    seen = await chat.answer(lines(1, 20_000))
    assert FACT in seen.messages[-2]["content"] and len(seen.messages[-3]["tool_calls"]) == 2


async def test_a_full_window_makes_room_and_keeps_each_searchs_evidence(chat):
    await buried(chat)
    await chat.ask("Go on.", calls(tool_call("bash", command="cat big")))
    searches = [calls(tool_call("recall", **a)) for a in ({"query": "lease number"}, {"id": "7"}, {"id": "11"})]
    seen = await chat.answer(lines(1, 5000), *searches, "Done.")
    first, second, third = (message["content"] for message in seen.messages[-5::2])
    assert FACT in first and lines(5, 2000)[:300] in second and lines(9, 2000)[:300] in third


async def test_endless_recall_ends_in_something_readable(chat):
    await buried(chat)
    before = len(chat.bench.server.seen)
    await chat.ask("Go on.", *(calls(tool_call("recall", query=f"thing {n}")) for n in range(50)))
    rounds = chat.bench.server.seen[before:]
    assert len(rounds) < 10 and all(seen.body["tools"] == rounds[0].body["tools"] for seen in rounds)
    assert chat.reply.text.startswith("I searched") and not chat.reply.calls and chat.events[-1].reason == "stop"


async def test_the_agents_own_recall_tool_is_left_to_it(bench):
    chat = bench.chat(tools=[*TOOLS, tool("recall", ["topic"])])
    seen = await chat.ask("Go.", calls(tool_call("recall", topic="x")))
    assert [t["function"]["name"] for t in seen.body["tools"][-2:]] == ["recall", "archive_recall"]
    assert [call.name for call in chat.reply.calls] == ["recall"]


async def test_evidence_is_attached_as_a_quotation_and_stays_as_it_was(chat):
    await buried(chat)
    seen = await chat.ask("Renew the lease number.", calls(tool_call("bash", command="renew")))
    assert FACT in seen.messages[-1]["content"] and "turn 1" in seen.messages[-1]["content"]
    assert chat.report.recalled_lines
    chat.bench.restart()
    assert (await chat.answer("ok")).messages[: len(seen.messages)] == seen.messages


async def test_a_tool_error_that_names_something_hidden_gets_evidence(chat):
    await buried(chat)
    seen = await chat.run("Go on.", "./renew", "Error: lease QX7741 has expired\nexit code 1")
    assert FACT in seen.messages[-1]["content"]


async def test_small_talk_gets_nothing(chat):
    await buried(chat)
    for words in ("thanks", "go on"):
        assert (await chat.ask(words)).messages[-1]["content"] == words


async def test_automatic_recall_can_be_turned_off(start):
    chat = await buried(start(auto_recall=False).chat())
    assert FACT not in (await chat.ask("Renew the lease number.")).text


async def test_what_was_just_recalled_outlives_the_next_cut(start):
    chat = await buried(start(window=16384).chat())
    await chat.ask("Go on.", calls(tool_call("recall", query="lease number")), calls(tool_call("bash", command="a")))
    await chat.answer("ok", calls(tool_call("bash", command="b")))
    seen = await chat.answer(lines(1, 6000), calls(tool_call("bash", command="c")))
    seen = seen if chat.report.cut else await chat.answer(lines(2, 6000))
    assert chat.report.cut and FACT in seen.text
