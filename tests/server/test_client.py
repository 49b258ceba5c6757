import asyncio
import json
import shutil

import pytest
from aiohttp import web

from mitmproxy_mnemonic.server.client import Overflow, PoolFull
from mitmproxy_mnemonic.server.llama import Llama
from mitmproxy_mnemonic.wire.events import Finish
from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import LlamaServer, models
from tests.server.talk import chat, lose_contact, payload, user, words


async def test_discovery_is_shared_and_then_costs_one_call_after_a_silence(start_server, connect, exchanges):
    server = connect(start_server(None, "-np", "2", window=4096))
    first, second = await asyncio.gather(server.model("a", {}), server.model("b", {}))
    assert first is second
    assert (first.kind, first.window, first.slots, first.can_save) == ("llama-server", 2048, 2, False)
    assert first.counter.exact and not first.truncates and "2,048" in first.describe()
    exchanges.clear()
    await lose_contact()
    assert await server.model("c", {}) is await server.model("c", {}) is first
    assert [each.path for each in exchanges] == ["/props"]
    server.forget_model("c")
    again = await server.model("c", {})
    assert again is not first and again == first


async def test_a_changed_server_is_noticed_even_if_other_calls_reached_it_first(start_server, connect, tmp_path):
    file = shutil.copy(models.tiny(), tmp_path / "model.gguf")
    llama = start_server(file, window=2048)
    server = connect(llama)
    before = await server.model("", {})
    llama.command += ["-c", "4096", "--slot-save-path", tmp_path]
    llama.restart()
    await lose_contact()
    await server.link.fetch("discover", "/health", {})
    after = await server.model("", {})
    assert (after.window, after.can_save, after.identity) == (4096, True, before.identity)
    assert after.boot != before.boot and after.counter is before.counter

    llama.stop()
    file.write_bytes(file.read_bytes()[:-2000] + bytes(2000))  # a fine-tune: same name, same size
    llama.start()
    await lose_contact()
    assert (await server.model("", {})).identity != before.identity


async def test_one_callers_wrong_key_does_not_affect_another(start_server, connect, exchanges):
    server = connect(start_server(None, "--api-key", "sesame", window=2048))
    right = {"x-api-key": "sesame"}
    refusal, model = await asyncio.gather(server.model("", {}), server.model("", right), return_exceptions=True)
    assert (refusal.status, refusal.kind) == (401, "authentication_error")
    assert isinstance((await chat(server, model, [user("hi")], right))[-1], Finish)
    with pytest.raises(Refusal, match="API Key"):
        await chat(server, model, [user("hi")], {"authorization": "Bearer other"})
    assert "sesame" not in repr(exchanges)


async def test_a_router_has_a_window_for_each_model_before_it_is_loaded(llama_server, running, connect, tmp_path):
    presets = tmp_path / "models.ini"
    presets.write_text(f"[a]\nmodel = {models.tiny()}\nc = 2048\n[b/c]\nmodel = {models.tiny(True)}\nc = 4096\n")
    router = LlamaServer(None, "--models-preset", presets)
    del router.command[router.command.index("-c") : router.command.index("-c") + 2]  # it would override the presets
    router.env = {"LLAMA_CACHE": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    server = connect(running.enter_context(router))
    a, b = await server.model("a", {}), await server.model("b/c", {})
    assert (a.window, b.window, a.counter.exact) == (2048, 4096, True)
    assert a.identity != b.identity and a.boot != b.boot
    assert await server.model("a", {}) is a
    assert isinstance((await chat(server, b, [user("hi")]))[-1], Finish)
    for name, cause in [("nope", "not found"), ("", "must name one")]:
        with pytest.raises(Refusal, match=cause):
            await server.model(name, {})


async def test_a_long_prompt_overflows_and_two_that_fit_can_fill_the_pool(start_server, connect):
    server = connect(start_server(window=1024))
    model = await server.model("", {})
    with pytest.raises(Overflow) as caught:
        await chat(server, model, [user(words(1500))])
    assert caught.value.window == 1024 and 1500 < caught.value.prompt_tokens < 1530
    both = [chat(server, model, [user(words(300, seed))], max_tokens=600) for seed in (1, 2)]
    assert any(isinstance(result, PoolFull) for result in await asyncio.gather(*both, return_exceptions=True))


async def test_closing_a_chat_stops_the_servers_work(start_server, connect, exchanges):
    server = connect(start_server(None, "-np", "1"))
    model = await server.model("", {})
    batches = server.chat(model, payload(model, [user("hi")], max_tokens=8000), {}, "notes")
    await anext(batches)
    await batches.aclose()
    assert (exchanges[-1].purpose, exchanges[-1].status) == ("notes", 200)
    await chat(server, model, [user("again")])
    assert (await Llama(server.link, "", {}, "warm").slots())[0].id_task < 7000  # it counts every token


async def test_a_loading_server_is_a_503(mock, connect):
    async def loading(request):
        error = {"message": "Loading model", "type": "unavailable_error", "code": 503}
        return web.json_response({"error": error}, status=503)

    with pytest.raises(Refusal, match="Loading model") as caught:
        await connect(await mock({"/props": loading}), window=8192).model("", {})
    assert caught.value.status == 503


async def test_a_reply_that_breaks_off_is_an_error(mock, connect):
    async def broken(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(f"data: {json.dumps({'choices': [{'delta': {'content': 'Hal'}}]})}\n\n".encode())
        request.transport.close()
        return response

    server = connect(await mock({"/v1/chat/completions": broken}), window=8192)
    with pytest.raises(Refusal, match="broke off"):
        await chat(server, await server.model("m", {}), [user("hi")])
