"""Servers other than llama-server, as mocks of their documented APIs."""

import pytest
from aiohttp import web

from mitmproxy_mnemonic.server.errors import Overflow, sharpen
from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import models
from tests.server.talk import lose_contact


async def test_ollama_loads_the_model_to_show_its_real_context(mock, connect, tmp_path, exchanges):
    running = [{"name": "other:latest", "digest": "0", "context_length": 2048}]
    blob = tmp_path / f"sha256-{'a' * 64}"
    blob.symlink_to(models.tiny())

    async def load(request):
        running.append({"name": (await request.json())["model"] + ":latest", "digest": "1", "context_length": 8192})
        return {"done": True, "done_reason": "load"}

    shown = {"modelfile": f"# FROM qwen:latest\n\nFROM {blob}\n", "model_info": {"qwen3.context_length": 262144}}
    server = connect(await mock({"/api/ps": {"models": running}, "/api/generate": load, "/api/show": shown}))
    model = await server.model("qwen", {})
    assert (model.kind, model.window, model.truncates, model.counter.exact) == ("ollama", 8192, True, True)
    running[1]["context_length"] = 16384
    await lose_contact()
    exchanges.clear()
    assert (await server.model("qwen", {})).window == 16384
    assert [each.path for each in exchanges] == ["/api/ps"]
    assert (await server.model("other", {})).window == 2048


async def test_lm_studio_gives_the_loaded_instances_context(mock, connect):
    gemma = {"key": "google/gemma", "max_context_length": 262144, "loaded_instances": []}

    async def load(request):
        gemma["loaded_instances"].append({"id": "google/gemma", "config": {"context_length": 12000}})
        return {"choices": []}

    routes = {"/api/v1/models": {"models": [gemma]}, "/v1/chat/completions": load}
    server = connect(await mock(routes, missing=lambda: {"error": "Unexpected endpoint or method."}))
    for name in ("google/gemma", "local"):
        model = await server.model(name, {})
        assert (model.kind, model.window, model.truncates, model.can_save) == ("lm-studio", 12000, True, False)
    assert len(gemma["loaded_instances"]) == 1


async def test_vllm_gives_its_window_and_counts(mock, connect):
    async def tokenize(request):
        return {"count": len((await request.json())["prompt"]), "tokens": []}

    base = {"id": "base", "owned_by": "vllm", "root": "org/base", "parent": None, "max_model_len": 20000}
    adapter = base | {"id": "tuned", "root": "/adapter", "parent": "base", "max_model_len": None}
    model = await connect(await mock({"/v1/models": {"data": [base, adapter]}, "/tokenize": tokenize})).model(
        "tuned", {}
    )
    assert (model.kind, model.window, model.truncates) == ("vllm", 20000, False)
    await model.counter.prepare(["seventeen letters"], {})
    assert model.counter.count("seventeen letters") == 17


@pytest.mark.parametrize("answer", [{"data": [{"id": "m"}]}, {"data": 3}, [], "<html>"])
async def test_an_unknown_server_needs_the_window_option(mock, connect, answer):
    url = await mock({}, missing=lambda: web.Response(text=answer) if isinstance(answer, str) else answer)
    with pytest.raises(Refusal, match="mnemonic_window"):
        await connect(url).model("m", {})
    model = await connect(url, window=9000).model("m", {})
    assert (model.kind, model.window, model.counter.exact) == ("other", 9000, False)


@pytest.mark.parametrize(
    ("message", "prompt", "window"),
    [
        ("request (730 tokens) exceeds the available context size (512 tokens), try increasing it", 730, 512),
        ("maximum context length is 900 tokens. However, you requested 1100 tokens (1000 in the messages,", 1000, 900),
        ("maximum context length is 900 tokens. However, your request has 1000 input tokens.", 1000, 900),
        ("maximum context length is 900 tokens. ... your prompt contains at least 801 input tokens", 801, 900),
        ("The decoder prompt (length 1000) is longer than the maximum model length of 900.", 1000, 900),
        ("Trying to keep the first 1000 tokens when context the overflows. ... length of only 900 tokens", 1000, 900),
        ("Cannot truncate prompt with n_keep (1000) >= n_ctx (900)", 1000, 900),
        ("the input length exceeds the context length", 0, 0),
    ],
)
def test_each_servers_refusal_of_a_long_prompt_is_an_overflow(message, prompt, window):
    overflow = sharpen(Refusal(400, message))
    assert isinstance(overflow, Overflow)
    assert (overflow.prompt_tokens, overflow.window) == (prompt, window)


@pytest.mark.parametrize("message", ["Failed to parse input at pos 3: maximum context length is 9", "Invalid API Key"])
def test_other_errors_stay_as_they_are(message):
    refusal = Refusal(500, message)
    assert sharpen(refusal) is refusal


async def test_a_routers_model_is_the_same_before_and_after_its_sizes_are_listed(mock, connect):
    async def props(request):
        routed = {"model_path": "/models/m.gguf"} if "model" in request.query else {"role": "router"}
        return routed | {"default_generation_settings": {"n_ctx": 4096}}

    routes = {"/props": props, "/v1/models": {"data": [{"id": "m"}]}, "/tokenize": {"tokens": [1]}}
    url = await mock(routes)
    before = await connect(url).model("m", {})
    routes["/v1/models"] = {"data": [{"id": "m", "meta": {"size": 9, "n_params": 9, "n_vocab": 9}}]}
    assert (await connect(url).model("m", {})).identity == before.identity
