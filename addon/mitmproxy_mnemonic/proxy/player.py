"""Runs a recording through the real addon, in a mitmproxy of its own inside this process."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from mitmproxy import http, master, options
from mitmproxy.addons import core, next_layer, proxyserver, save
from mitmproxy.flow import Flow

from ..record import origin
from ..record.compare import differences
from ..record.playback import Playback
from ..record.scene import RecordingError, Scene
from ..wire.routes import dialect_for
from .addon import Mnemonic
from .flows import METADATA, address_to, attach, scene_of
from .keeper import OWN
from .listening import LOOPBACK
from .recordings import Recorded, Run
from .replies import HOP_BY_HOP
from .service import Service

NOWHERE = "http://recorded.invalid"
NOT_RESENT = HOP_BY_HOP | {"content-encoding", "origin", "sec-fetch-site"}


@dataclass(frozen=True)
class Played:
    recorded: Recorded
    flows: list[http.HTTPFlow]
    """What would be recorded now."""
    differences: list[str]
    unanswered: bool
    """The addon made a call to which the recording has no answer."""


class _Collector:
    def __init__(self) -> None:
        self.ended: asyncio.Queue[http.HTTPFlow] = asyncio.Queue()

    def response(self, flow: http.HTTPFlow) -> None:
        self.ended.put_nowait(flow)

    error = response

    async def take(self, *, idle: bool) -> list[http.HTTPFlow]:
        flows = [await self.ended.get()]
        while idle and METADATA not in flows[-1].metadata:  # notes come first, in a flow without a scene
            flows.append(await self.ended.get())
        return flows


async def play(run: Run, live: str = "", auth: Mapping[str, str] | None = None) -> list[Played]:
    playback, collector = Playback([each.scene for each in run.scenes], live=bool(live)), _Collector()
    played = []
    async with _proxy(playback, live or NOWHERE, collector) as (service, agent):
        for recorded in run.scenes:
            scene, unanswered = recorded.scene, playback.unanswered
            playback.cue(scene)
            if scene.path:
                headers = {
                    k.lower(): v for k, v in recorded.flow.request.headers.items() if k.lower() not in NOT_RESENT
                }
                await _request(service, agent, scene, run.body_of(scene), headers | dict(auth or {}))
            elif live and scene.interrupted:
                continue  # a live server cannot be stopped at the same point
            elif job := playback.jobs.pop(scene.after, None):
                await asyncio.wait([asyncio.create_task(service.keeper.perform(job), context=job.context.copy())])
            else:
                played.append(Played(recorded, [], ["This work between turns would not be done."], False))
                continue
            flows = await collector.take(idle=not scene.path)
            played.append(
                Played(recorded, flows, _compare(recorded, flows[-1], live), playback.unanswered > unanswered)
            )
    return played


def updated(old: list[Flow], played: list[Played]) -> list[Flow]:
    """The flows as they would be recorded now, and those that are no part of a replay as they were."""
    if any(scene.unanswered for scene in played):
        raise RecordingError("it was not updated, as it has no answer to a call that is now made; add --live URL")
    others = (each for each in old if METADATA not in each.metadata and not _is_own(each))
    placed = [(each.timestamp_created, each) for each in others]
    placed += [(scene.recorded.flow.timestamp_created, each) for scene in played for each in scene.flows]
    for moment, each in placed:
        each.timestamp_created = moment
    return [each for _, each in sorted(placed, key=lambda pair: pair[0])]


def _is_own(flow: Flow) -> bool:
    return isinstance(flow, http.HTTPFlow) and OWN in flow.request.headers


def _compare(recorded: Recorded, flow: http.HTTPFlow, live: str) -> list[str]:
    if not (scene := scene_of(flow)):
        raise RecordingError(f"a request could not be served ({flow.comment})")
    if not live:  # an update keeps what only a real server could show
        address_to(flow, recorded.flow.request.url)
        scene.errands = recorded.scene.errands
        attach(flow, scene)
    return differences(recorded.outcome(), Recorded(flow, scene).outcome(), live=bool(live))


async def _request(
    service: Service, agent: aiohttp.ClientSession, scene: Scene, body: bytes, headers: dict[str, str]
) -> None:
    if not (dialect := dialect_for(scene.path)):
        raise RecordingError(f"it holds a request for {scene.path!r}, which is none of our APIs")
    if scene.origin:
        archive = service.engine.parts.threads.archive
        origin.plant(archive, scene.origin, dialect.read(body, headers))
    async with agent.post(scene.path, data=body, headers=headers) as response:
        await response.read()


@asynccontextmanager
async def _proxy(
    playback: Playback, upstream: str, collector: _Collector
) -> AsyncIterator[tuple[Service, aiohttp.ClientSession]]:
    """Without the addons for TLS, which would want a certificate authority, and without the user's configuration."""
    proxy, listeners = master.Master(options.Options(listen_host=LOOPBACK, listen_port=0)), proxyserver.Proxyserver()
    with tempfile.TemporaryDirectory(prefix="mnemonic-") as scratch:
        proxy.addons.add(core.Core(), listeners, next_layer.NextLayer(), save.Save(), Mnemonic(playback.engine))
        proxy.addons.add(collector)
        settings = {f"mnemonic_{name}": value for name, value in playback.scene.settings.items()}
        known = {name: value for name, value in settings.items() if name in proxy.options}
        proxy.options.update(**known | {"mnemonic_data": scratch, "mnemonic_upstream": upstream})
        proxy.options.update(save_stream_file=os.devnull)  # so that the addon records
        try:
            await proxy.running()
            if not (service := Mnemonic.service) or not await listeners.setup_servers():
                raise RecordingError("the addon did not start")
            url, patience = f"http://{LOOPBACK}:{listeners.listen_addrs()[0][1]}", aiohttp.ClientTimeout(total=None)
            async with aiohttp.ClientSession(url, timeout=patience) as agent:
                yield service, agent
            await service.engine.parts.server.close()
        finally:
            proxy.should_exit.set()
            await listeners.servers.update([])
            await proxy.done()
