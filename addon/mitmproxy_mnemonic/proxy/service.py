"""What runs behind the hooks. It outlives a reload of the script, and so do the streams that it serves."""

import asyncio
import logging
import zlib
from collections.abc import Callable
from contextlib import ExitStack, nullcontext

import msgspec
from mitmproxy import http

from ..record.scene import CHAT_PATH
from ..server.client import Auth
from ..turn.engine import Engine
from ..turn.settings import Settings
from ..wire.dialect import Dialect
from ..wire.limits import MAX_BODY_BYTES
from ..wire.model import Refusal
from ..wire.routes import counts_tokens
from .keeper import Keeper
from .listening import Listening
from .passage import Passage
from .relay import Relay
from .replies import ModelReply, PassedReply

logger = logging.getLogger(__name__)

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
PACKED_PIECE = 1 << 13  # unpacks to 8 MiB at most


class Service:
    def __init__(self, settings: Settings, listening: Listening, build: Callable[[Settings], Engine]) -> None:
        self.listening, self.keeper, self._build = listening, Keeper(), build
        self.engine = self._start_engine(settings)
        self.relay = Relay()
        self.passages: dict[str, Passage] = {}
        self._chores = {asyncio.create_task(self._greet())}

    def reconfigure(self, settings: Settings) -> None:
        """Raises ArchiveError, with the old settings still in force, if the new data folder cannot be used."""
        old = self.engine
        if settings == old.parts.settings:
            return
        self._stop_engine()
        try:
            self.engine = self._start_engine(settings)
        finally:
            if self.engine is old:
                self.engine = self._start_engine(old.parts.settings)

    def close(self) -> None:
        self.relay.close()
        self._stop_engine()

    async def prepare(self, flow: http.HTTPFlow, dialect: Dialect | None, passage: Passage) -> None:
        """Rewrites the flow in place, and either answers it or gives it a ticket for the relay."""
        request = flow.request
        headers = {name.lower(): value for name, value in request.headers.items()}
        if not dialect:
            headers |= passage.credentials
            passage.reply = PassedReply(self.engine, request.method, request.path, headers, request.raw_content or b"")
        elif counts_tokens(request.path.partition("?")[0]):
            passage.body = _body(request)
            tokens = await self.engine.count_tokens(dialect.read(passage.body, headers), _auth(passage))
            flow.response = json_response(200, msgspec.json.encode({"input_tokens": tokens}))
            return
        else:
            passage.path, passage.body = request.path.partition("?")[0], _body(request)
            passage.reply = await self._ask_model(dialect, passage, headers)
            request.headers.pop("content-encoding", None)
            request.content = passage.reply.step.body
            request.path = CHAT_PATH
        passage.ticket = self.relay.expect(passage.reply)

    async def _ask_model(self, dialect: Dialect, passage: Passage, headers: dict[str, str]) -> ModelReply:
        if passage.recorder:
            passage.recorder.keys.learn(passage.credentials)
            passage.take = passage.recorder.begin()
        asked = dialect.read(passage.body, headers)
        with ExitStack() as stack, passage.take.watching() if passage.take else nullcontext():
            stack.enter_context(self.engine.serving())
            try:
                step = await self.engine.begin(asked, _auth(passage))
            finally:
                if passage.take and not passage.take.scene.model:
                    passage.take = None  # the server was not there, which left nothing to replay
            return ModelReply(dialect, asked, step, stack.pop_all())

    def _start_engine(self, settings: Settings) -> Engine:
        engine = self._build(settings)
        engine.idle.perform = self.keeper.perform
        return engine

    def _stop_engine(self) -> None:
        for passage in self.passages.values():
            if passage.reply:
                passage.reply.cancel()
        self.engine.close()
        self._chores.add(asyncio.create_task(self.engine.parts.server.close()))

    async def _greet(self) -> None:
        settings = self.engine.parts.settings
        url = self.listening.urls()[0]
        logger.info(f"Mnemonic: point your agent at {url}/v1 (Claude Code: {url}).")
        logger.info(f"Archive: {settings.data}")
        try:
            model = await self.engine.parts.server.model("", {})
        except Refusal as refusal:
            wait = "it will be asked again with your agent's first request." if refusal.status != 503 else ""
            logger.info(f"Server {settings.upstream}: {refusal.message}{'; ' * bool(wait)}{wait}")
            return
        logger.info(f"Server {settings.upstream}: {model.describe()}")
        if model.can_save and not settings.slots:
            logger.info("The server can save its state. To use that, set mnemonic_slots to its --slot-save-path.")


def json_response(status: int, body: bytes) -> http.Response:
    return http.Response.make(status, body, {"content-type": "application/json"})


def _auth(passage: Passage) -> Auth:
    return {name: value for name, value in passage.credentials.items() if name != "proxy-authorization"}


def _body(request: http.Request) -> bytes:
    raw, encoding = request.raw_content or b"", request.headers.get("content-encoding", "identity").lower()
    if encoding == "identity":
        return raw
    if encoding not in ("gzip", "deflate"):
        raise Refusal(415, f"The body's encoding is {encoding!r}. Send it plain, or as gzip or deflate.")
    try:
        unpacker, size = zlib.decompressobj(GZIP_OR_ZLIB), 0
        for start in range(0, len(raw), PACKED_PIECE):  # measured first, so that a bomb takes no memory
            size += len(unpacker.decompress(raw[start : start + PACKED_PIECE]))
            if size > MAX_BODY_BYTES:
                raise Refusal(413, f"Unpacked, the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB.")
            if unpacker.eof:
                break
        return zlib.decompress(raw, GZIP_OR_ZLIB, size)
    except zlib.error as error:
        raise Refusal(400, f"The body is not valid {encoding}: {error}") from error
