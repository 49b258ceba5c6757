import asyncio
import gzip

import pytest
from aiohttp import web

from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import free_port


async def echo(request):
    response = web.json_response({name.lower(): value for name, value in request.headers.items()})
    response.set_cookie("session", "1")
    return response


async def test_calls_carry_purpose_and_key_and_nothing_remembered(mock, connect, exchanges, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    link = connect(await mock({"/echo": echo}) + "/v1/").link
    first = await link.call(dict, "notes", "/echo", {"X-Api-Key": "sesame"})
    second = await link.call(dict, "warm", "/echo", {})
    assert (first["x-api-key"], first["authorization"]) == ("sesame", "Bearer sesame")
    assert [headers["x-mnemonic-purpose"] for headers in (first, second)] == ["notes", "warm"]
    assert not {"cookie", "authorization", "x-api-key"} & second.keys()
    assert [(each.purpose, each.path, each.status) for each in exchanges] == [
        ("notes", "/echo", 200),
        ("warm", "/echo", 200),
    ]


async def test_a_server_that_is_down_gets_a_hint_without_its_password(connect):
    port = free_port()
    with pytest.raises(Refusal, match=f"llama-server .* --port {port}") as caught:
        await connect(f"http://me:sesame@127.0.0.1:{port}").model("", {})
    assert caught.value.status == 503
    assert "sesame" not in caught.value.message


async def test_a_key_beside_a_password_in_the_address_still_reaches_the_server(mock, connect):
    link = connect((await mock({"/echo": echo})).replace("//", "//me:word@")).link
    assert (await link.call(dict, "warm", "/echo", {}))["authorization"].startswith("Basic ")
    assert (await link.call(dict, "warm", "/echo", {"Authorization": "Bearer k"}))["authorization"] == "Bearer k"


async def test_a_redirect_is_not_followed(mock, connect, exchanges):
    async def redirect(request):
        return web.Response(status=307, headers={"location": "/echo"})

    with pytest.raises(Refusal, match="redirects"):
        await connect(await mock({"/props": redirect, "/echo": echo})).model("", {})
    assert [each.status for each in exchanges] == [307]


@pytest.mark.parametrize("hang_ups", [1, 2])
async def test_a_dropped_connection_is_retried_once(mock, connect, hang_ups):
    bodies = []

    async def flaky(request):
        bodies.append(await request.read())
        if len(bodies) <= hang_ups:
            request.transport.close()
        return {}

    link = connect(await mock({"/x": flaky})).link
    [result] = await asyncio.gather(link.fetch("count", "/x", {}, {"a": 1}), return_exceptions=True)
    assert bodies == [b'{"a":1}'] * 2
    assert result == b"{}" if hang_ups == 1 else result.status == 503


async def test_a_passed_request_and_its_answer_stay_raw(mock, connect):
    async def zipped(request):
        return web.Response(body=gzip.compress(request.raw_path.encode()), headers={"content-encoding": "gzip"})

    async with connect(await mock({"/a b": zipped})).link.open("GET", "/a%20b?q=%2F+", {}, b"") as response:
        assert gzip.decompress(await response.read()) == b"/a%20b?q=%2F+"
