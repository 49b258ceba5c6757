"""The hooks."""

import gc
import logging
from collections.abc import Callable, Set
from typing import ClassVar

from mitmproxy import connection, ctx, http
from mitmproxy.addonmanager import Loader
from mitmproxy.exceptions import OptionsError

from .. import __version__
from ..memory.archive import ArchiveError
from ..record.keys import Keys
from ..turn.engine import Engine
from ..turn.settings import Settings
from ..wire.dialect import Dialect
from ..wire.routes import DIALECTS, dialect_for
from . import flows, options, view
from .guard import KeyCatcher, check_access, take_credentials
from .keeper import protect_file
from .listening import Listening, improve_defaults
from .passage import Passage
from .relay import TICKET
from .replies import ModelReply, as_refusal
from .service import Service, json_response

logger = logging.getLogger(__name__)


class Mnemonic:
    service: ClassVar[Service | None] = None

    def __init__(self, build: Callable[[Settings], Engine] = Engine) -> None:
        self._build = build

    def load(self, loader: Loader) -> None:
        options.declare(loader)
        view.install()
        if ctx.options.server and not self.service:
            improve_defaults()

    def configure(self, updated: Set[str]) -> None:
        if "save_stream_file" in updated:
            protect_file()
            if self.service:
                self.service.keeper.start_afresh()
        if not ctx.options.server or not any(name.startswith("mnemonic_") for name in updated):
            return
        try:
            if self.service:
                self.service.reconfigure(_settings(self.service.listening))
        except ArchiveError as error:
            raise OptionsError(str(error)) from error

    def running(self) -> None:
        protect_file()
        if not ctx.options.server or self.service:
            return
        try:
            listening = Listening.asked()
            service = Mnemonic.service = Service(_settings(listening), listening, self._build)
        except (ArchiveError, OptionsError) as error:
            logger.error(str(error))  # during start-up, this makes mitmproxy exit
            return
        ctx.master.addons.add(KeyCatcher())
        ctx.options.update(mode=listening.modes(service.relay.port))
        gc.freeze()  # or each full collection walks all that was imported, and every stream stands still meanwhile

    def done(self) -> None:
        is_reload = not ctx.master.should_exit.is_set()
        if self.service and not is_reload:
            for passage in list(self.service.passages.values()):  # -w writes them next, as they are
                self._conclude(passage.flow)
            self.service.close()
            Mnemonic.service = None

    def client_connected(self, client: connection.Client) -> None:
        """mitmproxy listens as a forward proxy until `running` has changed its mode."""
        ours = self.service.listening.modes(self.service.relay.port) if self.service else []
        if client.proxy_mode.full_spec not in ours:
            client.error = "Mnemonic is not ready."

    def client_disconnected(self, client: connection.Client) -> None:
        """mitmproxy leaves the socket open when it refuses a body that is still coming, and the sender would hang."""
        handler = ctx.master.addons.get("proxyserver").connections.get(client.id)
        if handler and (left_open := handler.transports.get(client)) and left_open.writer:
            left_open.writer.close()

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if self.service and flow.live and not flow.is_replay:
            flow.request.stream = False
            recorder = self.service.keeper.recorder(self.service.engine.parts)
            self.service.passages[flow.id] = Passage(flow, take_credentials(flow.request), recorder)

    async def request(self, flow: http.HTTPFlow) -> None:
        if flow.is_replay or not flow.live:
            self._send_as_it_is(flow)
            return
        if not self.service or not (passage := self.service.passages.get(flow.id)):
            return  # the relay turns it away
        dialect: Dialect | None = None
        try:
            dialect = dialect_for(flow.request.path.partition("?")[0]) if flow.request.method == "POST" else None
            check_access(flow, passage.credentials, ctx.options.mnemonic_key)
            await self.service.prepare(flow, dialect, passage)
            if passage.ticket:
                flow.request.headers[TICKET] = passage.ticket
        except Exception as error:
            refusal = passage.refused = as_refusal(error)
            refusal.__traceback__ = refusal.__context__ = refusal.__cause__ = None  # their frames hold the body
            flow.response = json_response(refusal.status, (dialect or DIALECTS["chat"]).error(refusal))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if self.service and flow.response and (passage := self.service.passages.get(flow.id)):
            flow.response.stream = bool(passage.ticket)
            flow.response.headers["x-mnemonic"] = __version__

    def response(self, flow: http.HTTPFlow) -> None:
        self._conclude(flow)

    async def error(self, flow: http.HTTPFlow) -> None:
        passage = self.service.passages.get(flow.id) if self.service else None
        if passage and isinstance(passage.reply, ModelReply):
            await passage.reply.stop()  # so that its last call is on record
        self._conclude(flow)

    def _send_as_it_is(self, flow: http.HTTPFlow) -> None:
        """It was rewritten when it was recorded."""
        if self.service:
            flows.address_to(flow, self.service.engine.parts.settings.upstream)
            if flow.live:
                self.service.engine.parts.cache.disturbed()
        elif flow.live and ctx.options.mnemonic_upstream:  # with -n there is no service
            flows.address_to(flow, options.read_settings("").upstream)

    def _conclude(self, flow: http.HTTPFlow) -> None:
        if not self.service or not (passage := self.service.passages.pop(flow.id, None)):
            return
        flow.request.headers.pop(TICKET, None)
        flows.address_to(flow, self.service.engine.parts.settings.upstream)
        self.service.relay.withdraw(passage.ticket)
        keys = (passage.recorder.keys if passage.recorder and passage.reply else Keys()).learn(passage.credentials)
        facts = []
        if isinstance(reply := passage.reply, ModelReply):
            report = reply.step.report()
            facts = [report.line(), *["the agent hung up"] * reply.interrupted]
            flows.mark(
                flow, cut=report.cut, recall=bool(report.recalls or report.recalled_lines), restore=report.restored
            )
            reply.cancel()
        if refusal := passage.refusal:
            facts.append(f"error {refusal.status}: {keys.hide_text(refusal.message, refusal.status)}")
        if facts:
            flows.tell(flow, ", ".join(facts))
        if passage.recorder:
            self.service.keeper.keep(flow, passage, keys)


def _settings(listening: Listening) -> Settings:
    settings = options.read_settings(listening.reverse_target)
    listening.check_upstream(settings.upstream)
    return settings
