"""What the relay sends back for a request: the model's reply, or whatever the server says on another path."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import aiohttp
from aiohttp import web

from ..turn.engine import Engine
from ..turn.side import SideStep
from ..turn.step import Step
from ..wire.dialect import Dialect
from ..wire.events import Event, Finish
from ..wire.model import Refusal, Request
from ..wire.routes import DIALECTS

logger = logging.getLogger(__name__)

KEEP_ALIVE_S = 10.0
HOP_BY_HOP = frozenset({"host", "connection", "keep-alive", "transfer-encoding", "content-length", "upgrade", "expect"})
KEPT_OF_PASSED = 1 << 18
EVENT_STREAM = {"content-type": "text/event-stream", "cache-control": "no-cache"}


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    logger.error("Mnemonic failed on a request", exc_info=error)
    return Refusal(500, f"Mnemonic failed with {type(error).__name__}; its log has the details. Nothing was lost.")


def refusal_response(dialect: Dialect, refusal: Refusal) -> web.Response:
    return web.Response(status=refusal.status, body=dialect.error(refusal), content_type="application/json")


class ModelReply:
    """The step starts at once, so the server is already at work while mitmproxy connects to the relay."""

    def __init__(self, dialect: Dialect, request: Request, step: Step | SideStep, serving: ExitStack) -> None:
        self.step = step
        self.refusal: Refusal | None = None
        self.sent = bytearray()
        """Without keep-alives."""
        self.events: list[Event] = []
        self._dialect, self._request, self._writer = dialect, request, dialect.writer(request)
        self._unsent = 0
        self._news = asyncio.Event()
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda _: serving.close())

    @property
    def interrupted(self) -> bool:
        return self._task.cancelled() or not self._task.done()

    def cancel(self) -> None:
        self._task.cancel()

    async def stop(self) -> None:
        if self._task.cancel():
            await asyncio.wait([self._task])

    async def send(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if self._request.stream:
            return await self._stream(incoming)
        await asyncio.wait([self._task])
        if self.refusal:
            return self._refuse(self.refusal)
        self.sent += self._writer.whole(self.events)
        return web.Response(body=bytes(self.sent), content_type="application/json")

    async def _run(self) -> None:
        try:
            await self.step.run(self._emit)
        except asyncio.CancelledError:
            self.refusal = Refusal(503, "The request was cancelled.")
            raise
        except Exception as error:
            self.refusal = as_refusal(error)
        finally:
            self._news.set()

    def _emit(self, events: list[Event]) -> None:
        self.events += events
        self._news.set()

    async def _stream(self, incoming: web.BaseRequest) -> web.StreamResponse:
        await self._wait()  # headers wait for the first event, so that an early error keeps its status
        if self.refusal and not self.events:
            return self._refuse(self.refusal)
        response = web.StreamResponse(headers=EVENT_STREAM)
        await response.prepare(incoming)
        data = self._writer.start()
        while True:
            events, self._unsent = self.events[self._unsent :], len(self.events)
            try:
                data += self._writer.write(events)
            except Exception as error:
                self.refusal, events = as_refusal(error), []
            finished = bool(events) and isinstance(events[-1], Finish)
            if not finished and self.refusal:
                data += self._writer.fail(self.refusal)
            self.sent += data
            data = data or self._writer.keep_alive()
            if finished or self.refusal:
                await response.write_eof(data)
                return response
            await response.write(data)
            await self._wait()
            data = b""

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_S):
                await self._news.wait()
        self._news.clear()

    def _refuse(self, refusal: Refusal) -> web.Response:
        self.sent += self._dialect.error(refusal)
        return refusal_response(self._dialect, refusal)


class PassedReply:
    def __init__(self, engine: Engine, method: str, path: str, headers: Mapping[str, str], body: bytes) -> None:
        self._engine, self._method, self._path, self._body = engine, method, path, body
        self._headers = _end_to_end(headers)
        self.sent = bytearray()
        """The start of it."""

    def cancel(self) -> None:
        """Nothing runs until the relay is asked."""

    async def send(self, incoming: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse()
        with ExitStack() as stack:
            if self._method == "POST":
                stack.enter_context(self._engine.serving())
                self._engine.parts.cache.disturbed()
            try:
                link = self._engine.parts.server.link
                async with link.open(self._method, self._path, self._headers, self._body) as upstream:
                    response = web.StreamResponse(status=upstream.status, headers=_end_to_end(upstream.headers))
                    response.content_length = upstream.content_length
                    await response.prepare(incoming)
                    async for data in upstream.content.iter_any():
                        self.sent += data[: KEPT_OF_PASSED - len(self.sent)]
                        await response.write(data)
            except (Refusal, aiohttp.ClientError) as error:
                if not response.prepared:
                    self.sent += DIALECTS["chat"].error(refusal := as_refusal(error))
                    return refusal_response(DIALECTS["chat"], refusal)
                if incoming.transport:
                    incoming.transport.abort()  # a broken reply must not look like a whole one
        return response


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in HOP_BY_HOP}
