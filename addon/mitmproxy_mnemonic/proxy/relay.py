"""A small server inside mitmproxy's event loop, at which every flow is pointed.

mitmproxy's own stream hook is synchronous, so it could neither ask the model again nor send a keep-alive. The relay
serves only requests that our hook has prepared, each once, so if the script is broken, nothing gets through.
"""

import asyncio
import secrets
import socket

from aiohttp import web

from ..wire.model import Refusal
from ..wire.routes import DIALECTS
from .listening import LOOPBACK
from .replies import ModelReply, PassedReply, refusal_response

TICKET = "x-mnemonic-ticket"

type Reply = ModelReply | PassedReply


class Relay:
    def __init__(self) -> None:
        self._socket = socket.create_server((LOOPBACK, 0), backlog=512)
        self.port: int = self._socket.getsockname()[1]
        self._waiting: dict[str, Reply] = {}
        self._task = asyncio.create_task(self._serve())

    def expect(self, reply: Reply) -> str:
        ticket = secrets.token_hex(16)
        self._waiting[ticket] = reply
        return ticket

    def withdraw(self, ticket: str) -> None:
        self._waiting.pop(ticket, None)

    def close(self) -> None:
        self._task.cancel()

    async def _serve(self) -> None:
        factory = web.Server(self._handle, handler_cancellation=True, access_log=None, auto_decompress=False)
        server = await asyncio.get_running_loop().create_server(factory, sock=self._socket)
        try:
            await asyncio.Future()
        finally:
            server.close()

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        reply = self._waiting.pop(incoming.headers.get(TICKET, ""), None)
        if not reply:
            message = "Mnemonic did not prepare this request. If its script failed to load, mitmproxy's log says why."
            return refusal_response(DIALECTS["chat"], Refusal(503, message))
        try:
            await incoming.release()  # the reply has the body already
            return await reply.send(incoming)
        except ConnectionResetError:
            return web.Response(status=499)
        finally:
            reply.cancel()
