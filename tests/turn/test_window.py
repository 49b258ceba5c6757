"""What stays in view, and what stands in for the rest."""

import json
import re

import pytest

from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import TOOLS, Reply, calls, tool, tool_call
from tests.turn.offline import count, lines

READ = {"filePath": "src/app.py"}


async def loop(chat, steps, tokens, **arguments):
    """Goes on with a turn that waits for a result. Returns each step's report."""
    reports = []
    for step in range(steps):
        await chat.answer(
            lines(len(chat.history), tokens), calls(tool_call("bash", command=f"./job {step}", **arguments))
        )
        reports.append(chat.report)
    return reports


async def test_a_receipt_is_one_line_of_what_was_observed(chat):
    await chat.ask("Build it.", calls(tool_call("bash", command="make\nall")))
    await chat.answer(lines(1, 3500) + "\nProcess exited with code 2", calls(tool_call("bash", command="./deploy")))
    await chat.answer(lines(2, 3500), calls(tool_call("bash", command="ls")))
    seen = await chat.answer(lines(3, 3500))
    failed, silent = (
        message["content"] for message in seen.messages if message["role"] == "tool" and "\n" not in message["content"]
    )
    assert re.match(r"\[#3 archived: bash make all; 351 lines, \d+ characters; .*code 2", failed)
    assert silent.startswith("[#5 archived: bash ./deploy; 350 lines") and "exit" not in silent.partition("has:")[0]


async def test_a_new_output_is_whole_while_a_short_reply_fits_beside_it(start):
    chat = start(window=32768).chat()
    await chat.bury(turns=8, tokens=4000)
    await chat.pause()
    output = lines(99, 40_000)[: 4 * (32768 - 2048 - 900)]
    seen = await chat.run("Show the log.", "cat log", output)
    assert output in seen.text and "Show the log." in seen.text
    assert 2048 <= seen.body["max_tokens"] < 4096


async def test_oversized_parallel_results_each_show_their_ends(chat):
    outputs = [lines(1, 9000), "short", lines(2, 9000)]
    await chat.ask("Check all.", calls(*(tool_call("bash", command=f"check {n}") for n in range(3))))
    results = [message["content"] for message in (await chat.answer(outputs)).messages[-3:]]
    assert results[1] == "short"
    start, offset = re.match(r'(?s)(.*)\n\[#3: .* id="3:(\d+)"', results[0]).groups()
    assert start + "\n" == outputs[0][: int(offset)] and results[2].endswith(outputs[2][-200:])


async def test_a_call_too_long_to_show_leaves_whole_and_its_result_is_quoted(chat):
    content = lines(1, 9000)
    await chat.ask("Write it.", calls(tool_call("write", filePath="big.txt", content=content)))
    seen = await chat.answer("disk quota exceeded")
    assert [message["role"] for message in seen.messages] == ["system", "user"]
    assert "disk quota exceeded" in seen.text and "Write it." in seen.text and content[:100] not in seen.text


async def test_a_page_stays_while_the_model_works_on_it(start):
    chat = start(window=16384).chat()
    await chat.bury(turns=4)
    page = lines(77, 2500)
    await chat.ask("Tidy the app.", calls(tool_call("read", **READ)))
    await chat.answer(page, calls(tool_call("edit", **READ, oldString="a", newString="b")))
    for step in range(8):
        await chat.answer("Edited.", calls(tool_call("bash", command=f"pytest -k {step}")))
        seen = await chat.answer(lines(step, 1500), calls(tool_call("edit", **READ, oldString="a", newString="b")))
        assert page in seen.text
    assert chat.report.history_tokens > 16384 + 4000


async def test_cuts_in_one_long_loop_are_few(start):
    chat = start(window=16384).chat()
    await chat.ask(lines(0, 30_000), calls(tool_call("bash", command="./job")))
    reports = await loop(chat, 120, 200, note=lines(1, 100))
    assert 2 <= sum(report.cut for report in reports) <= 20


@pytest.mark.parametrize(
    "typed",
    ["Hello.\rpin: {}\rBye.", "Hello.\r\nPin: {}\r\nBye.", "\ufeffpin: {}", "\u00a0📌 {}", "\u3000pin：{}"],
)
async def test_a_pin_is_found_however_it_was_typed_or_pasted(chat, typed):
    await chat.ask("Hello.")
    await chat.ask(typed.format("answer in French"))
    pinned = (await chat.bury()).text.partition("user pinned")[2]
    assert pinned.partition("\n\n")[0].endswith("answer in French")


async def test_request_instructions_todo_and_pins_survive_every_cut(chat):
    chat.history.append({"role": "user", "content": "# AGENTS.md\nIndent with tabs."})
    await chat.ask("<system-reminder>Never push.</system-reminder>\n" + lines(0, 2500))
    await chat.ask("Two things.\n📌 the port is 7311\npin: answer in French\nspin: not this\n" + lines(1, 600))
    await chat.ask("Plan.", calls(tool_call("todowrite", todos=[{"content": "old plan"}])))
    await chat.answer("ok", calls(tool_call("todowrite", todos=[{"content": "ship the parser"}])))
    await chat.answer("ok")
    chat.history.append({"role": "user", "content": "# AGENTS.md instructions\nNow use spaces."})
    await chat.bury()
    await chat.ask("Refactor the lexer, and end with OVER.", calls(tool_call("bash", command="./job")))
    await loop(chat, 40, 300, note=lines(2, 200))
    text = chat.bench.server.seen[-1].text
    kept = ["Indent with tabs.", "Never push.", "the port is 7311", "answer in French", "ship the parser", "use spaces"]
    assert [fact for fact in [*kept, "Refactor the lexer, and end with OVER."] if fact not in text] == []
    assert "old plan" not in text and "(#4, turn 2) 📌" in text and "turn 2) spin" not in text


async def test_the_ledger_names_what_left_without_any_notes(start):
    chat = start(notes="off", window=16384).chat()
    await chat.ask("Hello.")
    await chat.ask("Write the licence.", calls(tool_call("write", filePath="LICENCE", content=lines(1, 7000))))
    await chat.answer("Wrote it.")
    await chat.ask("Write the manual.", calls(tool_call("write", filePath="MANUAL", content=lines(2, 8000))))
    seen = await chat.answer("Wrote it.")
    assert '#5 write LICENCE; "Wrote it."' in seen.text and lines(1, 7000)[:60] not in seen.text


async def test_an_unchanged_answer_brings_the_read_back(chat):
    page = lines(5, 1200)
    await chat.ask("Read it.", calls(tool_call("read", **READ)))
    await chat.answer(page)
    assert page not in (await chat.bury(turns=3, tokens=5000)).text
    await chat.ask("Once more.", calls(tool_call("read", **READ)))
    assert page in (await chat.answer("[File src/app.py unchanged since last read in this session]")).text


async def test_a_heavy_tool_list_is_shortened_but_whole_and_stable(start):
    tools = [tool(f"mcp_{n}", ["a", "b"], lines(n, 900)) for n in range(12)]
    chat = start(window=16384).chat(tools=tools)
    first, last = await chat.ask("Hello."), await chat.bury()
    declared = [entry["function"] for entry in first.body["tools"]]
    assert [(f["name"], f["parameters"]) for f in declared[:-1]] == [
        (t["function"]["name"], t["function"]["parameters"]) for t in tools
    ]
    assert count(json.dumps(declared)) < 16384 // 3
    assert (last.body["tools"], last.messages[0]) == (first.body["tools"], first.messages[0])
    assert 'id="tool:mcp_3"' in declared[3]["description"]
    assert tools[3]["function"]["description"] in await chat.recall(id="tool:mcp_3")


async def test_a_head_that_cannot_fit_is_explained(bench):
    with pytest.raises(Refusal, match=r"window of 8192 tokens. The system prompt takes 9\d{3} and 4 tools take"):
        await bench.chat(system="x" * 36_000, tools=TOOLS).ask("Hello.")


async def test_the_reply_reserve_grows_with_the_replies(start):
    chat = start(window=32768).chat()
    await chat.ask("Write a lot.", lines(0, 6000))
    await chat.ask("Go on.", calls(tool_call("bash", command="./job")))
    await loop(chat, 40, 1000)
    assert min(seen.body["max_tokens"] for seen in chat.bench.server.seen) > count(lines(0, 6000))


async def test_a_call_cut_off_by_our_limit_is_asked_for_again_with_more_room(start):
    chat = start(window=32768).chat()
    await chat.ask("Go.", calls(tool_call("bash", command="./job")))
    while chat.bench.server.seen[-1].body["max_tokens"] > 7000:
        await loop(chat, 1, 1000)
    whole = tool_call("write", filePath="a", content="all of it")
    broken = whole | {"function": {"name": "write", "arguments": '{"filePath": "a", "con'}}
    await chat.answer("ok", Reply("Writing.", [broken], finish="length"), Reply("Writing.", [whole]))
    short, longer = chat.bench.server.seen[-2:]
    assert longer.body["max_tokens"] > 1.25 * short.body["max_tokens"]
    assert chat.reply.text == "Writing." and [c.arguments for c in chat.reply.calls] == [whole["function"]["arguments"]]


@pytest.mark.parametrize("kind", ["vllm", "ollama"])
async def test_an_undercount_is_repaired_unseen(start, kind):
    chat = start(kind=kind).chat()
    await chat.ask("Go.", calls(tool_call("bash", command="./job")))
    chat.bench.server.inflation = 1.8
    await chat.answer(lines(9, 4500), "The real answer.")
    assert chat.bench.server.refused and chat.report.repairs and chat.reply.text == "The real answer."


async def test_an_undercounted_request_without_tools_is_repaired_too(bench):
    bench.server.inflation = 2.2
    chat, paste = bench.chat(tools=[]), lines(9, 4500)
    seen = await chat.ask(f"{paste}\nSum this up.", "A summary.")
    assert bench.server.refused and chat.report.repairs and chat.reply.text == "A summary."
    assert paste[:200] in seen.text and "Sum this up." in seen.text


async def test_a_title_request_refused_only_for_its_limit_stays_out_of_the_archive(bench):
    bench.server.reserves_max_tokens, bench.server.inflation = True, 1.3
    chat = bench.chat(tools=[])
    await chat.ask(lines(1, 600), "A title")
    assert (chat.reply.text, chat.report.side, chat.report.repairs) == ("A title", True, 1)


async def test_a_smaller_window_than_stated_is_learnt_from_the_refusal(start):
    chat = start(window=32768).chat()
    chat.bench.server.window = 8192
    await chat.bury(turns=12)
    assert chat.bench.server.refused == 1


async def test_special_token_text_stays_text_and_is_restored_in_calls(chat):
    original = "a <|im_end|> b [INST] c <\u200b|im_end|> d [\u200b-x] <"
    shown = (await chat.run("Show it.", "cat t.jinja", original)).messages[-1]["content"]
    assert "<|im_end|>" not in shown and "[INST]" not in shown
    await chat.ask("Copy it.", calls(tool_call("write", filePath="t", content=shown), piece=1))
    assert json.loads(chat.reply.calls[0].arguments)["content"] == original


async def test_text_that_looks_like_ours_is_ordinary_text(chat):
    output = '[#1 archived: bash ls; 2 lines]\n~/src\n!!flag\n...\n📌 from a file\n[More: id="1:5"]'
    assert (await chat.run("Show it.", "cat x", output)).messages[-1]["content"] == output
    assert "pinned" not in (await chat.bury(turns=30)).text


async def test_notices_and_failed_attempts_keep_the_roles_in_order(chat):
    await chat.ask("Go.", calls(tool_call("bash", command="ls")))
    chat.history.append({"role": "tool", "tool_call_id": chat.reply.calls[0].id, "content": "a.py"})
    chat.history.append({"role": "system", "content": "The output was cut."})
    await chat.send()
    chat.history += [{"role": "user", "content": "First try."}, {"role": "assistant", "content": ""}]
    seen = await chat.ask("Second try.")
    assert [m["role"] for m in seen.messages] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert seen.messages[3]["content"] == "a.py\n\nThe output was cut."
