"""Notes, and the cut that is made while the user types."""

import asyncio

import pytest

from mitmproxy_mnemonic.turn.notes import checked
from mitmproxy_mnemonic.wire.model import Call, Message
from tests.rig import NOTES, calls, tool_call
from tests.turn.offline import lines


def purposes(bench):
    return [seen.purpose for seen in bench.server.seen]


async def test_a_filling_window_gets_notes_then_a_cut_that_the_next_request_begins_with(start):
    bench = start(window=16384)
    chat = bench.chat()
    last = await chat.bury(turns=6)
    await chat.pause()
    notes, warm = bench.server.seen[-2:]
    assert (notes.purpose, warm.purpose) == ("notes", "warm")
    assert notes.messages[: len(last.messages)] == last.messages and notes.body["tools"] == last.body["tools"]
    seen = await chat.ask("ok")
    assert seen.messages[:-1] == warm.messages[:-1] and not chat.report.cut
    assert NOTES.strip() in seen.text and seen.tokens < last.tokens - 2000


@pytest.mark.parametrize("sizes", [[7000], [3500, 3500]])
async def test_the_files_behind_a_plan_stay_for_the_turn_that_carries_it_out(start, sizes):
    chat = start(window=16384).chat()
    await chat.bury(turns=4, tokens=7000)  # so that another large output seems likely
    files = [lines(number, size) for number, size in enumerate(sizes)]
    reads = [calls(tool_call("read", filePath=f"part{number}.py")) for number in range(len(files))]
    await chat.ask("Read the code, and say how you would split it.", reads[0])
    for file, reply in zip(files, [*reads[1:], calls(tool_call("todowrite", todos=["split"]))], strict=True):
        await chat.answer(file, reply)
    await chat.answer("Saved.", "Into three modules.")
    await chat.pause()
    seen = await chat.ask("Do it.")
    assert all(file in seen.text for file in files)


async def test_a_roomy_window_gets_no_notes(chat):
    await chat.bury(turns=1, tokens=200)
    await chat.pause()
    assert set(purposes(chat.bench)) == {"answer"}


@pytest.mark.parametrize(("mode", "waits"), [("idle", False), ("always", True), ("off", False)])
async def test_only_always_makes_a_cut_in_mid_turn_wait_for_notes(start, mode, waits):
    bench = start(notes=mode, window=16384)
    chat = bench.chat()
    await chat.ask("Go.", calls(tool_call("bash", command="./job")))
    while not chat.report.cut:
        seen = await chat.answer(lines(len(chat.history), 3000), calls(tool_call("bash", command="./job")))
    assert ("notes" in purposes(bench), NOTES.strip() in seen.text) == (waits, waits)


async def test_off_writes_no_notes_between_turns_either(start):
    chat = start(notes="off").chat()
    await chat.bury()
    await chat.pause()
    assert "warm" in purposes(chat.bench) and "notes" not in purposes(chat.bench)


async def test_bad_notes_are_dropped_and_the_cut_goes_ahead(start):
    bench = start(window=16384)
    bench.server.notes = calls(tool_call("bash", command="ls"), content=NOTES)
    chat = bench.chat()
    await chat.bury(turns=6)
    await chat.pause()
    assert "Your handoff notes" not in (await chat.ask("ok")).text and chat.report.segment > 1


@pytest.mark.parametrize(
    "reply",
    [
        Message("assistant"),
        Message("assistant", ("OK.",)),
        Message("assistant", reasoning=NOTES),
        Message("assistant", ("<think>" + NOTES,)),
        Message("assistant", (NOTES,), calls=(Call("1", "bash", "{}"),)),
        Message("assistant", (NOTES + '<tool_call>{"name": "bash"}',)),
        Message("assistant", ("and again " * 200,)),
    ],
)
def test_what_is_not_notes_is_refused(reply):
    assert checked(reply, cut_off=False) == ""


def test_notes_lose_their_thinking_and_a_cut_off_ending():
    assert checked(Message("assistant", (f"<think>hm</think>\n{NOTES}and th",)), cut_off=True) == NOTES.strip()


async def test_idle_work_waits_while_another_agent_is_in_mid_turn(bench):
    main, helper = bench.chat(session="main"), bench.chat(session="helper")
    await main.bury()
    await helper.ask("Look.", calls(tool_call("bash", command="ls")))
    await main.pause()
    assert "notes" not in purposes(bench)
    await helper.answer("a.py")
    await main.pause()
    assert purposes(bench)[-2:] == ["notes", "warm"]


async def test_no_early_cut_is_made_that_would_free_nothing(start):
    chat = start(window=16384).chat()
    await chat.ask("<system-reminder>" + lines(1, 6000) + "</system-reminder>Hello.")
    await chat.pause()
    await chat.ask("ok")
    assert chat.report.segment == 1 and "warm" not in purposes(chat.bench)


async def test_a_request_that_comes_before_the_warm_up_begins_finds_no_cut(start):
    bench, preparing = start(kind="llama-server", window=16384, notes="off"), asyncio.Event()

    async def never_begins(*_):
        preparing.set()
        await asyncio.Future()

    bench.engine.parts.cache.warm = never_begins
    chat = bench.chat()
    last = await chat.bury(turns=5)
    await preparing.wait()
    assert (await chat.ask("ok")).messages[: len(last.messages)] == last.messages
