"""Fills in flows for as long as something keeps them: a file, or mitmweb's list. Otherwise it does nothing."""

import asyncio
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from mitmproxy import connection, ctx, http

from ..record.keys import Keys
from ..record.recorder import Recorder, Take
from ..record.scene import CHAT_PATH, WARM_PATH, Scene
from ..record.transcript import reply_lines
from ..server.link import Exchange
from ..turn.idle import Job
from ..turn.parts import Parts
from ..turn.report import idle_line
from ..turn.witness import witness
from . import flows
from .passage import Passage
from .replies import ModelReply

KEPT_OF_UNSENT = 16_384  # bytes of a request that never reached the model; it may be a whole history
OWN = "x-mnemonic-purpose"


class Keeper:
    def __init__(self) -> None:
        self._recorder: Recorder | None = None
        self._file: Path | None = None
        self._latest = ""
        self._loading: set[asyncio.Task[None]] = set()

    def recorder(self, parts: Parts) -> Recorder | None:
        """A run ends when its earlier flows are no longer where the next will go."""
        file, view = protect_file(), ctx.master.addons.get("view")
        if not file and view is None:
            self._recorder = None
            return None
        was_cleared = not file and self._latest and not view.get_by_id(self._latest)
        if not self._recorder or self._recorder.parts is not parts or file != self._file or was_cleared:
            self._recorder, self._file, self._latest = Recorder(parts), file, ""
        return self._recorder

    def start_afresh(self) -> None:
        self._recorder = None

    def keep(self, flow: http.HTTPFlow, passage: Passage, keys: Keys) -> None:
        """Gives an ended flow its request as last sent, its streamed reply and its scene."""
        reply, take = passage.reply, passage.take
        if reply and flow.response:
            flow.response.raw_content = bytes(reply.sent)
        if flow.response:
            flow.response.headers.pop("set-cookie", None)
            flow.response.raw_content = keys.hide_reply(flow.response.raw_content or b"", passage.status)
        if isinstance(reply, ModelReply):
            flow.request.content = keys.hide(reply.step.body)
        elif reply:
            flow.request.raw_content = keys.hide(flow.request.raw_content or b"")
        else:
            flow.request.headers.pop("content-encoding", None)
            flow.request.content = keys.hide(passage.body)[:KEPT_OF_UNSENT]
        if take:
            flows.attach(flow, _scene(take, passage, flow.request.raw_content or b""))
            self._latest = flow.id

    async def perform(self, job: Job) -> None:
        """Runs idle work, and shows it as flows of its own."""
        parent = witness.get()
        if not isinstance(parent, Take) or parent.recorder is not self._recorder:
            await job.run()
            return
        take = parent.follow()
        try:
            with take.watching():
                await job.run()
        except asyncio.CancelledError:
            take.scene.interrupted = True
            raise
        finally:
            self._show_idle_work(take, job)

    def _show_idle_work(self, take: Take, job: Job) -> None:
        prompt, keys = job.prompt, take.recorder.keys
        for notes in (exchange for exchange in take.exchanges[:-1] if exchange.path == CHAT_PATH):
            flow = _own_flow(notes, keys)
            flow.comment = idle_line(notes.purpose)
            self._load(flow)
        last = take.exchanges[-1] if take.exchanges else Exchange("", "POST", WARM_PATH, b"{}", 200, b"", 0, 0)
        flow = _own_flow(last, keys)
        scene = take.finish(flow.request.raw_content or b"", prompt)
        saved = any(errand.path.endswith("action=save") and errand.status == 200 for errand in scene.errands)
        segment = prompt.sheet.marks.cut.segment if prompt.cuts else 0
        flow.comment = idle_line(last.purpose, segment, saved=saved, interrupted=scene.interrupted)
        flows.mark(flow, cut=prompt.cuts > 0)
        flows.attach(flow, scene)
        self._load(flow)

    def _load(self, flow: http.HTTPFlow) -> None:
        task = asyncio.create_task(ctx.master.load_flow(flow))
        self._loading.add(task)
        task.add_done_callback(self._loading.discard)


def protect_file() -> Path | None:
    """The file that -w names now. mitmproxy would let anybody read it."""
    if not (pattern := ctx.options.save_stream_file if "save_stream_file" in ctx.options else None):
        return None
    file = Path(datetime.today().strftime(pattern.removeprefix("+"))).expanduser()
    with suppress(OSError):  # mitmproxy reports a file that it cannot write
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode=0o600)
        elif file.is_file() and file.stat().st_mode & 0o077:
            file.chmod(0o600)
    return file


def _scene(take: Take, passage: Passage, shown: bytes) -> Scene:
    reply, prompt = passage.reply, None
    take.asked(passage.path, passage.body)
    if isinstance(reply, ModelReply):
        take.scene.said = take.recorder.keys.hide_text("\n".join(reply_lines(reply.events)))
        take.scene.restored, take.scene.interrupted = reply.step.report().restored, reply.interrupted
        prompt = reply.step.prompt
    if passage.refusal:
        take.failed(passage.refusal)
    return take.finish(shown, prompt)


def _own_flow(exchange: Exchange, keys: Keys) -> http.HTTPFlow:
    client = connection.Client(peername=("127.0.0.1", 0), sockname=("127.0.0.1", 0), timestamp_start=exchange.started)
    flow = http.HTTPFlow(client, connection.Server(address=None))
    headers = {"host": "127.0.0.1", "content-type": "application/json", OWN: exchange.purpose}
    flow.request = http.Request.make("POST", f"http://127.0.0.1{exchange.path}", keys.hide(exchange.request))
    flow.request.headers.update(headers)
    # Without a response mitmproxy would take the flow for one in flight, and an error would be printed.
    flow.response = http.Response.make(
        exchange.status or 499, keys.hide_reply(exchange.response, exchange.status) or b"\n"
    )
    if exchange.ended:
        flow.request.timestamp_start = flow.request.timestamp_end = flow.timestamp_created = exchange.started
    return flow
