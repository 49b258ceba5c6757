import asyncio
import random

import pytest

from mitmproxy_mnemonic.server.cache import Cache
from mitmproxy_mnemonic.server.llama import Llama
from mitmproxy_mnemonic.server.prefix import next_prefix
from tests.rig import models
from tests.server import vocabularies
from tests.server.talk import Talk, chat, payload, user, words

FEW = 25  # a short user message and the template around it


@pytest.fixture
def start(start_server, connect, tmp_path):
    def start(*flags):
        server = connect(start_server(models.tiny(hybrid=True), *flags, window=16384))
        return Talk(server, Cache(server, tmp_path / "records", None, 0))

    return start


async def begun(talk, task):
    """Lets a warm-up run until it has sent its first prompt."""
    before = talk.server.traffic.begun
    while talk.server.traffic.begun == before and not task.done():
        await asyncio.sleep(0.001)
    await asyncio.sleep(0.02)


@pytest.mark.parametrize("flags", [(), ("-np", "1")])
async def test_repeated_warm_ups_leave_only_the_new_message_to_read(start, flags):
    talk = start(*flags)
    await talk.ask(800)
    for _ in range(3):
        await talk.warm()
    assert await talk.ask() < FEW


async def test_a_checkpoint_at_the_prompts_end_does_not_abort_the_server(start):
    talk = start("-np", "1")
    await talk.ask(300)
    llama = Llama(talk.server.link, "", {}, "warm")
    tokens = await next_prefix(llama, talk.body)
    await llama.prefill(tokens + [100] * 516)  # as a request for notes would, if it had just that length
    await talk.warm()
    assert await talk.ask() < FEW


async def test_warm_ups_can_be_cancelled_anywhere(start):
    talk, dice = start(), random.Random(1)
    await talk.ask(300)
    for _ in range(15):
        task = asyncio.create_task(talk.warm())
        await asyncio.sleep(dice.random() * 0.04)
        task.cancel()
        await asyncio.wait([task])
        if dice.random() < 0.3:
            await chat(talk.server, talk.model, [*talk.messages, user(words(dice.randrange(1, 99)))])
    await talk.warm()
    assert await talk.ask() < FEW


async def test_a_request_that_interrupts_its_own_warm_up_keeps_the_work(start):
    talk = start()
    await talk.ask(100)
    talk.messages[0] = user(words(5000))  # a cut
    task = asyncio.create_task(talk.warm())
    await begun(talk, task)
    task.cancel()
    assert await talk.ask() < FEW + 70


async def test_another_conversation_does_not_wait_for_a_cancelled_warm_up(start, exchanges):
    talk = start("-np", "1", "-b", "256")
    await talk.ask(10)
    talk.messages[0] = user(words(15000))
    task = asyncio.create_task(talk.warm())
    await begun(talk, task)
    task.cancel()
    await asyncio.wait([task])
    await Talk(talk.server, talk.cache, 2).ask()
    [warm_up] = [each for each in exchanges if each.path == "/completion"]
    assert b'"stop":true' not in warm_up.response


async def test_a_request_finds_the_slot_of_notes_that_were_just_cancelled(start):
    talk = start()
    await talk.turn()
    body = payload(talk.model, [*talk.messages, user("Write notes.")], max_tokens=9000)
    notes = talk.server.chat(talk.model, body, {}, "notes")
    await anext(notes)
    await notes.aclose()
    assert await talk.ask() < FEW + 70


async def test_other_servers_are_left_alone(mock, connect, exchanges, tmp_path):
    server = connect(await mock({}), window=8192)
    model, cache = await server.model("m", {}), Cache(server, tmp_path, tmp_path, 1 << 30)
    exchanges.clear()
    await cache.warm(model, "0" * 12, {"messages": [user("hi")]}, {})
    assert not await cache.restore(model, "0" * 12, {"messages": [user("hi")]}, {})
    assert not exchanges


async def test_a_model_that_would_write_half_a_character_is_warmed(start_server, connect, tmp_path):
    file = vocabularies.write(tmp_path / "bytes.gguf", "你好", "qwen2")
    llama = Llama(connect(start_server(file, "-np", "1", "--top-k", "0", window=512)).link, "", {}, "warm")
    assert {(await llama.prefill([10, token])).id_slot for token in range(10, 40)} == {0}


async def test_a_prompt_with_an_image_is_warmed_as_a_chat_and_its_refusal_goes_no_further(start, exchanges):
    talk = start()
    await talk.ask()
    talk.messages[0] = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    exchanges.clear()
    await talk.warm()
    assert [(each.purpose, each.path, each.status) for each in exchanges] == [("warm", "/v1/chat/completions", 500)]
