"""Sits between an agent and the proxy, and keeps what the agent sent and was sent."""

from dataclasses import dataclass

import aiohttp
from aiohttp import web

from tests.rig.background import BackgroundServer

OF_ONE_CONNECTION = ("host", "connection", "content-length", "content-encoding", "transfer-encoding")


@dataclass
class Exchange:
    path: str
    sent: bytes
    status: int | None = None
    received: bytes = b""


class Tap(BackgroundServer):
    def __init__(self, proxy):
        super().__init__()
        self.proxy, self.exchanges = proxy, []

    async def handle(self, request):
        exchange = Exchange(request.path, await request.read())
        self.exchanges.append(exchange)
        url, headers = self.proxy.url + request.path_qs, _passed_on(request.headers)
        async with aiohttp.request(request.method, url, data=exchange.sent, headers=headers) as reply:
            exchange.status = reply.status
            response = web.StreamResponse(status=reply.status, headers=_passed_on(reply.headers))
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                exchange.received += chunk
                await response.write(chunk)
        return response


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower() not in OF_ONE_CONNECTION}
