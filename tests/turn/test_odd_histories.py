"""Histories that agents send after something went wrong, or with images, or with very large messages."""

import pytest

from tests.rig import calls, tool_call
from tests.turn.offline import lines

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def job(command="./job"):
    return calls(tool_call("bash", command=command))


def add_result(chat, text):
    chat.history.append({"role": "tool", "tool_call_id": chat.reply.calls[0].id, "content": text})


async def work(chat, steps, tokens):
    """Returns how many of the steps made a cut."""
    cuts = 0
    for step in range(steps):
        await chat.answer(lines(step + 1, tokens), job(f"./job {step}"))
        cuts += chat.report.cut
    return cuts


@pytest.mark.parametrize("left_behind", ["", "Let me"])
async def test_an_output_is_still_unread_after_a_broken_stream(chat, left_behind):
    await chat.bury(turns=2)
    await chat.ask("Show the log.", job())
    add_result(chat, output := lines(9, 5000))
    chat.history.append({"role": "assistant", "content": left_behind})
    assert output in (await chat.send()).text


@pytest.mark.parametrize("content", [[{"type": "text", "text": "The tool's image:"}, IMAGE], "And be quick."])
async def test_a_message_in_mid_work_does_not_displace_the_request(start, content):
    chat = start(window=16384).chat()
    await chat.ask("Hello.")
    await chat.ask("Fix the layout. " + "Some background on the page. " * 8 + "Never edit vendor.css.", job())
    add_result(chat, "Read the image.")
    seen = await chat.ask(content, job())
    assert seen.messages[-1] == {"role": "user", "content": content}
    await work(chat, 25, 1500)
    assert "Never edit vendor.css." in chat.bench.server.seen[-1].text


async def test_images_that_do_not_fit_are_counted_for_the_model(chat):
    text, *images = (await chat.ask([{"type": "text", "text": "Compare these."}, *[IMAGE] * 6])).messages[-1]["content"]
    assert images and f"{6 - len(images)} attached images" in text["text"]


async def test_a_request_that_nearly_fills_the_window_makes_room_once_it_is_read(start):
    chat = start(window=32768).chat()
    await chat.ask("Hello.")
    request = lines(0, 40_000)[: 4 * 27_500]
    assert request in (await chat.ask(request, job())).text
    assert await work(chat, 20, 400) <= 2


async def test_a_long_run_of_user_messages_is_served(chat):
    chat.history += [{"role": "user", "content": lines(number, 100)} for number in range(100)]
    seen = await chat.ask("Summary: go on.")
    assert lines(0, 100) in seen.text and "Summary: go on." in seen.text


async def test_each_result_of_a_step_too_long_to_show_is_quoted_under_its_own_id(chat):
    write = tool_call("write", filePath="a", content=lines(1, 7000))
    await chat.ask("Write.", calls(write, tool_call("bash", command="test"), tool_call("bash", command="ls")))
    text = (await chat.answer(["ok", lines(2, 6000), "a.txt"])).text
    assert "#3: ok" in text and 'id="4:' in text and "#5: a.txt" in text


async def test_a_notice_about_another_file_does_not_replace_the_instructions(chat):
    await chat.ask("Hello.")
    chat.history.append({"role": "user", "content": "# AGENTS.md instructions\nIndent with tabs."})
    await chat.ask("Go on.")
    chat.history.append({"role": "system", "content": "README.md was modified."})
    await chat.bury(turns=20)
    assert "still apply (quotation of #3" in (await chat.ask("ok")).text


async def test_a_short_file_that_says_unchanged_is_just_a_file(chat):
    await chat.ask("Read.", calls(tool_call("read", filePath="cfg.py")))
    await chat.answer("PORT = 1111\n" + lines(1, 2500))
    await chat.bury(turns=3, tokens=5000)
    await chat.ask("Again.", calls(tool_call("read", filePath="cfg.py")))
    content = "# leave the rest unchanged\nPORT = 2222\n"
    assert (await chat.answer(content)).messages[-1]["content"] == content


async def test_a_request_is_shown_after_a_reply_that_the_agent_dropped(chat):
    await chat.bury(turns=4)
    await chat.ask("Write an essay.", lines(3, 6500))
    await chat.pause()
    chat.history.pop()
    assert "A new request." in (await chat.ask("A new request.")).text


async def test_long_reasoning_between_searches_gives_way(bench):
    chat = bench.chat(system=lines(0, 2000))
    await chat.bury(turns=5, tokens=1000)
    searches = [calls(tool_call("recall", id=str(3 + 4 * n)), reasoning=lines(50 + n, 1200)) for n in range(4)]
    await chat.ask("Go on.", *searches, "Found it.")
    assert chat.reply.text == "Found it."


async def test_a_server_that_reserves_max_tokens_costs_no_cut(start):
    bench = start(window=32768)
    bench.server.reserves_max_tokens, bench.server.inflation = True, 1.1
    chat = bench.chat(system=lines(0, 4000))
    assert lines(1, 3000) in (await chat.ask(lines(1, 3000))).text and not chat.report.cut
