import asyncio
import shutil

import pytest
from msgspec.structs import replace

from mitmproxy_mnemonic.server.cache import Cache
from mitmproxy_mnemonic.server.records import forget_states, read_records, state_sizes, write_record
from tests.rig import LlamaServer, models
from tests.server.talk import Talk, chat, lose_contact, user, words

FEW = 25
ONE_SLOT = ("-np", "1", "--cache-ram", "0")


class Rig:
    def __init__(self, llama, connect, folder, slots=None):
        self.llama, self.connect = llama, connect
        self.records, self.slots, self.talks = folder / "records", slots or folder / "slots", []
        self.restart_proxy()

    def restart_proxy(self):
        self.server = self.connect(self.llama)
        self.cache = Cache(self.server, self.records, self.slots, 1 << 30)
        for talk in self.talks:
            talk.server, talk.cache = self.server, self.cache

    async def restart_server(self):
        self.llama.restart()
        await lose_contact()

    async def talk(self, name=""):
        self.talks.append(Talk(self.server, self.cache, len(self.talks) + 1, name))
        await self.talks[-1].turn()
        return self.talks[-1]

    async def title(self):
        self.cache.disturbed()
        await chat(self.server, self.talks[0].model, [user("Give this a title. " + words(300, "title"))])


@pytest.fixture
def start(start_server, connect, tmp_path):
    def start(*flags, hybrid=True, slots=None):
        llama = start_server(models.tiny(hybrid), *flags, window=8192, slots=tmp_path / "slots")
        return Rig(llama, connect, tmp_path, slots)

    return start


def saves(exchanges):
    return sum("action=save" in each.path for each in exchanges)


@pytest.mark.parametrize(("hybrid", "flags"), [(True, ()), (True, ONE_SLOT), (False, ())])
async def test_conversations_survive_restarts(start, hybrid, flags):
    rig = start(*flags, hybrid=hybrid)
    first, second = await rig.talk(), await rig.talk()
    await rig.restart_server()
    assert await first.ask() < FEW and first.restored
    assert await second.ask() < FEW and second.restored
    await second.turn(300)
    await rig.restart_server()
    rig.restart_proxy()
    second.messages[-1].pop("reasoning_content")
    second.messages[1].pop("reasoning_content")
    assert await second.ask() < FEW and second.restored
    assert [file.stat().st_mode & 0o777 for file in [*rig.slots.iterdir(), *rig.records.iterdir()]] == [0o600] * 4
    forget_states(rig.records, first.id)
    assert state_sizes(rig.records) == {second.id: next(rig.slots.iterdir()).stat().st_size}


async def test_nothing_is_restored_or_saved_needlessly(start, exchanges):
    rig = start()
    talk = await rig.talk()
    await rig.title()
    exchanges.clear()
    assert await talk.ask() < FEW
    assert {each.path for each in exchanges} <= {"/props", "/v1/chat/completions"}
    await talk.warm()
    assert not saves(exchanges)
    await talk.turn(200)
    assert saves(exchanges) == 1
    for _ in ("the slot holds what was saved", "it holds more"):
        rig.restart_proxy()
        await talk.ask()
        assert not talk.restored


async def test_a_host_cache_that_fails_is_not_trusted_again(start):
    rig = start(*ONE_SLOT)
    talk = await rig.talk()
    await rig.title()
    assert await talk.ask(200) > 1000
    await talk.warm()
    await rig.title()
    assert await talk.ask(200) < 200 + FEW and talk.restored
    await talk.warm()
    await rig.title()
    rig.restart_proxy()
    assert await talk.ask() < FEW and talk.restored


async def test_a_restored_slot_keeps_no_checkpoint_of_another_conversation(start):
    rig = start(*ONE_SLOT)
    talk = await rig.talk()
    await rig.title()
    rig.restart_proxy()
    talk.messages[-1]["content"] = "The agent rewrote this reply."
    read = await talk.ask()
    assert talk.restored
    assert not 100 < read < 1000  # it resumes from nothing or from its own, but not from the title's at token 300


async def test_state_is_restored_after_a_sleep(start):
    rig = start("--sleep-idle-seconds", "1")
    talk = await rig.talk()
    if not state_sizes(rig.records):  # on a busy machine it can fall asleep before the save
        await talk.warm()
    while b'"is_sleeping":true' not in await rig.server.link.fetch("discover", "/props", {}):
        await lose_contact()
    await lose_contact()
    before = talk.model
    assert await talk.ask() < FEW and talk.restored
    assert talk.model.boot != before.boot and talk.model.identity == before.identity


async def test_state_is_restored_through_a_router(llama_server, running, connect, tmp_path):
    (tmp_path / "models").mkdir()
    for name, hybrid in [("a", False), ("b", True)]:
        shutil.copy(models.tiny(hybrid), tmp_path / "models" / f"{name}.gguf")
    flags = ["--models-dir", tmp_path / "models", "--models-max", "1"]
    router = LlamaServer(None, *flags, window=4096, slots=tmp_path / "slots")
    router.env = {"LLAMA_CACHE": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    rig = Rig(running.enter_context(router), connect, tmp_path)
    talk = await rig.talk("b")
    await rig.talk("a")  # unloads the other
    assert await talk.ask() < FEW and talk.restored


async def test_only_a_file_that_helps_this_model_and_this_prompt_is_restored(start):
    rig = start(*ONE_SLOT, hybrid=False)
    talk = await rig.talk()
    await rig.restart_server()
    model, record = await rig.server.model("", {}), read_records(rig.records)[talk.id]
    good = talk.body | {"messages": [*talk.messages, user("Next.")]}
    for body in (talk.body, good | {"tools": [{}]}, good | {"messages": [user("Cut."), *good["messages"][1:]]}):
        assert not await rig.cache.restore(model, talk.id, body, {})
    assert not await rig.cache.restore(replace(model, identity="another"), talk.id, good, {})
    for save_ms, restored in [(record.read_ms + 5000, False), (record.save_ms, True)]:
        write_record(rig.records, talk.id, replace(record, save_ms=save_ms))
        rig.restart_proxy()
        assert await rig.cache.restore(model, talk.id, good, {}) == restored
    await talk.warm()  # the very tokens that were restored
    assert await talk.ask() < FEW


async def test_a_damaged_file_costs_a_re_read_and_is_deleted(start):
    rig = start()
    talk = await rig.talk()
    [file] = rig.slots.iterdir()
    file.write_bytes(bytes(file.stat().st_size))
    await rig.restart_server()
    assert await talk.ask() > 1000 and not talk.restored
    assert not [*rig.slots.iterdir(), *rig.records.iterdir()]


async def test_a_busy_slot_is_not_restored_onto(start):
    rig = start(*ONE_SLOT)
    talk = await rig.talk()
    await rig.title()
    rig.restart_proxy()
    busy = asyncio.create_task(chat(rig.server, talk.model, [user("Go on.")], max_tokens=8000))
    while b'"is_processing":true' not in await rig.server.link.fetch("discover", "/slots", {}):
        await asyncio.sleep(0.01)
    assert not await rig.cache.restore(talk.model, talk.id, {"messages": [*talk.messages, user("Next.")]}, {})
    assert busy.cancel()


async def test_a_failing_save_is_reported_once_and_not_retried(start, tmp_path, caplog, exchanges):
    rig = start(slots=tmp_path / "wrong")
    talk = await rig.talk()
    await talk.turn()
    assert saves(exchanges) == 1 and not state_sizes(rig.records)
    assert caplog.text.count("mnemonic_slots must be") == 1
    assert await talk.ask() < FEW


async def test_a_conversation_that_was_forgotten_meanwhile_leaves_no_file(start, exchanges):
    rig = start()
    rig.cache = Cache(rig.server, rig.records, rig.slots, 1 << 30, exists=lambda conversation: False)
    await rig.talk()
    assert saves(exchanges) == 1 and not [*rig.slots.iterdir(), *rig.records.iterdir()]
