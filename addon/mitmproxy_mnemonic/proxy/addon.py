"""The hooks."""

import logging
from collections.abc import Set
from typing import ClassVar
from urllib.parse import urlsplit

from mitmproxy import connection, ctx, http
from mitmproxy.addonmanager import Loader
from mitmproxy.exceptions import OptionsError

from .. import __version__
from ..memory.archive import ArchiveError
from ..turn.settings import Settings
from ..wire.dialect import Dialect
from ..wire.model import Refusal
from ..wire.routes import DIALECTS, dialect_for
from . import options
from .guard import check_access, take_credentials
from .listening import Listening, improve_defaults
from .relay import TICKET
from .replies import ModelReply, as_refusal
from .service import Passage, Service, json_response

logger = logging.getLogger(__name__)


class Mnemonic:
    service: ClassVar[Service | None] = None

    def load(self, loader: Loader) -> None:
        options.declare(loader)
        if ctx.options.server and not self.service:
            improve_defaults()

    def configure(self, updated: Set[str]) -> None:
        if not ctx.options.server or not any(name.startswith("mnemonic_") for name in updated):
            return
        try:
            if self.service:
                self.service.reconfigure(_settings(self.service.listening))
        except ArchiveError as error:
            raise OptionsError(str(error)) from error

    def running(self) -> None:
        if not ctx.options.server or self.service:
            return
        try:
            listening = Listening.asked()
            service = Mnemonic.service = Service(_settings(listening), listening)
        except (ArchiveError, OptionsError) as error:
            logger.error(str(error))  # during start-up, this makes mitmproxy exit
            return
        ctx.options.update(mode=listening.modes(service.relay.port))

    def done(self) -> None:
        is_reload = not ctx.master.should_exit.is_set()
        if self.service and not is_reload:
            self.service.close()
            Mnemonic.service = None

    def client_connected(self, client: connection.Client) -> None:
        """mitmproxy listens as a forward proxy until `running` has changed its mode."""
        ours = self.service.listening.modes(self.service.relay.port) if self.service else []
        if client.proxy_mode.full_spec not in ours:
            client.error = "Mnemonic is not ready."

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if self.service and flow.live and not flow.is_replay:
            flow.request.stream = False
            self.service.passages[flow.id] = Passage(take_credentials(flow.request))

    async def request(self, flow: http.HTTPFlow) -> None:
        if not self.service or not flow.live:
            return
        if flow.is_replay:  # it was rewritten when it was recorded
            _address_to(flow, self.service.engine.parts.settings.upstream)
            return
        dialect: Dialect | None = None
        try:
            passage = self.service.passages[flow.id]
            dialect = dialect_for(flow.request.path.partition("?")[0]) if flow.request.method == "POST" else None
            check_access(flow, passage.credentials, ctx.options.mnemonic_key)
            await self.service.prepare(flow, dialect, passage)
            if passage.ticket:
                flow.request.headers[TICKET] = passage.ticket
        except Exception as error:
            refusal = as_refusal(error)
            flow.response = json_response(refusal.status, (dialect or DIALECTS["chat"]).error(refusal))
            _tell(flow, _refused(refusal))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if self.service and flow.response and (passage := self.service.passages.get(flow.id)):
            flow.response.stream = bool(passage.ticket)
            flow.response.headers["x-mnemonic"] = __version__

    def response(self, flow: http.HTTPFlow) -> None:
        self._conclude(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        self._conclude(flow)

    def _conclude(self, flow: http.HTTPFlow) -> None:
        if not self.service or not (passage := self.service.passages.pop(flow.id, None)):
            return
        flow.request.headers.pop(TICKET, None)
        _address_to(flow, self.service.engine.parts.settings.upstream)
        self.service.relay.withdraw(passage.ticket)
        if isinstance(reply := passage.reply, ModelReply):
            reply.cancel()
            if flow.response:
                flow.response.raw_content = bytes(reply.sent)
            ending = "the agent hung up" if flow.error else _refused(reply.refusal) if reply.refusal else ""
            _tell(flow, ", ".join(filter(None, [reply.step.report().line(), ending])))


def _settings(listening: Listening) -> Settings:
    settings = options.read_settings(listening.reverse_target)
    listening.check_upstream(settings.upstream)
    return settings


def _address_to(flow: http.HTTPFlow, upstream: str) -> None:
    url = urlsplit(upstream)
    flow.request.scheme, flow.request.host = url.scheme, url.hostname or ""
    flow.request.port = url.port or (443 if url.scheme == "https" else 80)


def _refused(refusal: Refusal) -> str:
    return f"error {refusal.status}: {refusal.message}"


def _tell(flow: http.HTTPFlow, line: str) -> None:
    flow.comment = line
    logger.info("".join(character if character.isprintable() else " " for character in line[:500]))
