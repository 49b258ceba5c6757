"""Every option takes effect, and the health check tells the truth."""

from dataclasses import fields

import aiohttp
from mitmproxy.test import taddons

from mitmproxy_mnemonic.proxy import options
from mitmproxy_mnemonic.turn.settings import Settings
from tests.rig import Stage, free_port


class Declaring:
    load = staticmethod(options.declare)


async def test_each_option_changes_its_setting_and_the_features_are_on_by_default(tmp_path):
    changes = {"upstream": "http://127.0.0.1:1", "data": str(tmp_path), "slots": str(tmp_path), "window": 4096}
    changes |= {"tokenizer": "tokenizer.json", "notes": "off", "state_limit": "1m", "auto_recall": False}
    with taddons.context(Declaring()) as context:
        declared = {name.removeprefix("mnemonic_") for name in context.options.keys() if name.startswith("mnemonic_")}  # noqa: SIM118
        assert declared - {"key"} == changes.keys() == {field.name for field in fields(Settings)}
        default = options.read_settings("")
        assert default.auto_recall and default.notes == "idle" and default.state_limit
        for name, value in changes.items():
            context.options.update(**{f"mnemonic_{name}": value})
            assert getattr(options.read_settings(""), name) != getattr(default, name)


async def test_the_health_check_follows_the_server(start_proxy):
    async def health():
        async with aiohttp.request("GET", f"{proxy.url}/health") as response:
            return response.status

    port = free_port()
    proxy = start_proxy(f"http://127.0.0.1:{port}")
    assert await health() == 503
    with Stage(port=port):
        assert await health() == 200
    assert await health() == 503
