"""Which requests share a memory."""

import json

import pytest

from tests.rig import TOOLS, calls, tool, tool_call
from tests.turn.offline import lines

SECRET = "vault passphrase ZK4410"


async def with_secret(chat):
    await chat.ask("Hello.")
    await chat.run("Log in.", "./login", lines(0, 900, SECRET))
    await chat.bury(turns=4)
    return chat


async def reaches_secret(chat):
    asked = await chat.fork().ask("What is the vault passphrase?")
    found = [await chat.recall(query="vault passphrase"), await chat.recall(id="5"), await chat.recall(id="1-99")]
    return "ZK4410" in "".join([asked.text, *found])


@pytest.mark.parametrize("sessions", [("", ""), ("one", "two")])
async def test_conversations_that_open_alike_share_nothing(bench, sessions):
    first, second = (bench.chat(session=session) for session in sessions)
    await with_secret(first)
    await first.ask("pin: first only")
    await second.ask("Hello.", "Hi there.")
    assert "first only" not in (await second.bury()).text
    assert not await reaches_secret(second) and await reaches_secret(first)
    assert first.report.conversation != second.report.conversation


@pytest.mark.parametrize("session", ["", "one"])
async def test_an_undo_sees_only_its_own_branch(bench, session):
    chat = await with_secret(bench.chat(session=session))
    await chat.pause()
    undone = chat.fork(3)
    assert "handoff" not in (await undone.ask("Do something else.")).text
    await undone.bury()
    assert not await reaches_secret(undone) and await reaches_secret(chat)
    assert undone.report.conversation == chat.report.conversation


@pytest.mark.parametrize("restart", [False, True])
async def test_an_agents_rewrites_keep_the_conversation_and_its_cut(bench, restart):
    chat = bench.chat()
    await chat.ask([{"type": "text", "text": t} for t in ("<system-reminder>Plan only.</system-reminder>", "Begin.")])
    await with_secret(chat)
    await chat.pause()
    await chat.ask("ok")
    before = chat.report
    chat.history[0]["content"] += " Today is Tuesday."
    chat.history[1]["content"] = "Begin."
    chat.tools = [*TOOLS, tool("grep", ["pattern"])]
    for call in (call for message in chat.history for call in message.get("tool_calls", [])):
        call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), indent=1)
    if restart:
        bench.restart()
    seen = await chat.ask("ok")
    assert (chat.report.conversation, chat.report.receipts) == (before.conversation, before.receipts)
    assert "Plan only." not in seen.text and "Tuesday" in seen.text
    assert chat.report.segment == before.segment > 1 and not chat.report.cut


async def test_an_edited_early_message_loses_nothing(chat):
    await with_secret(chat)
    chat.history[1]["content"] = "Good morning."
    assert await reaches_secret(chat)


@pytest.mark.parametrize("restart", [False, True])
async def test_what_the_agent_pruned_stays_reachable(bench, restart):
    chat = await with_secret(bench.chat(session="one"))
    chat.history[5]["content"] = "[Old tool result content cleared]"
    if restart:
        bench.restart()
    await chat.ask("ok")
    assert await reaches_secret(chat)


@pytest.mark.parametrize("kept", [1, 2])
async def test_what_the_agent_compacted_stays_reachable(bench, kept):
    chat = await with_secret(bench.chat(session="one"))
    await chat.ask("pin: keep it short")
    summary = chat.fork()
    summary.tools = []
    assert "tools" not in (await summary.ask("Summarise.")).body
    chat.history[kept:] = []
    assert "pin: keep it short" in (await chat.ask("Summary: we logged in.")).text
    await chat.bury(turns=2)
    bench.restart()
    assert await reaches_secret(chat)


async def test_a_sub_agent_under_the_same_session_id_gets_its_own_memory(bench):
    await with_secret(bench.chat(session="one"))
    helper = bench.chat(session="one", system="You are a helper.", tools=TOOLS[:1])
    await helper.ask("Look around.")
    assert not await reaches_secret(helper)


async def test_a_title_request_is_left_alone(bench):
    chat = await with_secret(bench.chat(session="one"))
    await chat.pause()
    last = await chat.ask("ok")
    title = bench.chat(session="one", system="Write a title.", tools=[])
    seen = await title.ask("Hello.")
    assert seen.messages == title.history[:2] and "tools" not in seen.body
    assert (await chat.ask("ok")).messages[: len(last.messages)] == last.messages


async def test_a_retry_forgets_the_reply_that_never_arrived(chat):
    await with_secret(chat)
    await chat.ask("Go on.", calls(tool_call("recall", id="5")), "Done.")
    chat.history.pop()
    await chat.send("Done.")
    seen = await chat.ask("ok")
    assert not [c for m in seen.messages for c in m.get("tool_calls", []) if c["function"]["name"] == "recall"]


async def test_everything_is_archived_word_for_word(chat):
    output = "odd \x00 bytes \x1b[31m and 漢字\r\n"
    await chat.ask("Go.", calls(tool_call("bash", command="cat"), reasoning="Why not.", content="Running."))
    await chat.answer(output, "The last word.")
    stored = b"".join(
        body for (body,) in chat.bench.engine.parts.threads.archive.db.execute("SELECT body FROM messages")
    )
    for text in (output, "Why not.", "Running.", '{"command": "cat"}', "The last word.", "You are a coding agent."):
        assert json.dumps(text, ensure_ascii=False).encode() in stored


async def test_a_second_compaction_that_opens_like_the_first_inherits_too(bench):
    chat = bench.chat(session="one")
    await chat.bury(turns=1)
    question = {"role": "user", "content": "Where were we?"}
    chat.history[1:] = [question, {"role": "assistant", "content": "Summary one."}]
    await chat.run("pin: never touch prod", "./login", lines(0, 900, SECRET))
    chat.history[1:] = [question, {"role": "assistant", "content": "Summary two."}]
    assert "never touch prod" in (await chat.ask("Continue.")).text and await reaches_secret(chat)


async def test_sub_agents_of_one_kind_share_nothing(bench):
    await bench.chat(session="one").bury(turns=1)
    first, second = (bench.chat(session="one", system="You are a helper.", tools=TOOLS[:1]) for _ in range(2))
    await with_secret(first)
    await second.ask("Look around.")
    assert not await reaches_secret(second)


async def test_an_errand_on_the_same_history_does_not_take_the_thread_over(bench):
    chat = await with_secret(bench.chat(session="one"))
    errand = chat.fork()
    errand.tools, errand.history[0]["content"] = TOOLS[:1], "Extract memories."
    await errand.ask("Extract.")
    chat.history[1:] = []
    await chat.ask("Summary: we logged in.")
    assert await reaches_secret(chat)
