"""What a small model and the server's cache depend on."""

import json
import re

from mitmproxy_mnemonic.window import wording
from tests.rig import TOOLS, calls, tool_call
from tests.turn.offline import count, lines
from tests.turn.test_recalling import buried


async def test_the_recall_tool_is_tiny_and_there_from_the_first_request(chat):
    first, last = await chat.ask("Hello."), await chat.bury()
    *theirs, recall = first.body["tools"]
    assert theirs == TOOLS and last.body["tools"] == first.body["tools"] and last.messages[0] == first.messages[0]
    arguments = recall["function"]["parameters"]["properties"]
    assert {name: schema["type"] for name, schema in arguments.items()} == {"query": "string", "id": "string"}
    assert count(json.dumps(recall)) < 120


async def test_an_upgrade_that_rewords_receipts_keeps_the_prompt(chat, monkeypatch):
    await chat.bury()
    await chat.pause()
    before = await chat.ask("ok")
    assert wording.OPENER_END in before.text and re.search(r"\[#\d+ archived", before.text)
    monkeypatch.setattr(wording, "RECEIPT", "<stored {id}: {facts}>")
    monkeypatch.setattr(wording, "OPENER_END", "<end>")
    chat.bench.restart()
    assert (await chat.ask("ok")).messages[: len(before.messages)] == before.messages
    assert "<end>" in (await chat.bury()).text


async def test_an_id_resolves_in_the_very_request_that_issued_it(chat):
    def read_on(seen):
        return calls(tool_call("recall", id=re.search(r'id="(3:\d+)"', seen.messages[-1]["content"])[1]))

    output = lines(1, 20_000, "lease number QX7741")
    await chat.ask("Look.", calls(tool_call("bash", command="cat big")))
    seen = await chat.answer(output, read_on, calls(tool_call("recall", query="lease number")), "Done.")
    start, page = re.match(r"(?s).*?characters (\d+)-.*?\n(.{200})", seen.messages[-3]["content"]).groups()
    assert output[int(start) :].startswith(page) and "QX7741" in seen.messages[-1]["content"]


async def test_automatic_recall_brings_nothing_from_another_conversation(bench):
    owner, stranger = bench.chat(), bench.chat()
    await buried(owner)
    await stranger.bury()
    assert "QX7741" in (await owner.ask("Renew the lease number.")).messages[-1]["content"]
    assert "QX7741" not in (await stranger.ask("Renew the lease number.")).text


async def test_images_count_towards_the_window(chat):
    for number in range(12):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,AAA{number}"}}
        seen = await chat.ask([{"type": "text", "text": "Look."}, image])
        assert image in seen.messages[-1]["content"]
    assert chat.report.segment > 1 and chat.bench.server.refused == 0


async def test_notes_are_asked_for_only_within_the_window(chat):
    for tokens in (4500, 5500, 30_000):
        await chat.ask(lines(tokens, tokens), lines(0, 1800))
        await chat.pause()
    notes = [seen for seen in chat.bench.server.seen if seen.purpose == "notes"]
    assert notes and chat.bench.server.refused == 0
    assert all(seen.tokens + seen.body["max_tokens"] <= chat.bench.server.window for seen in notes)
