"""The scripted model: what a proxy takes for llama-server.

The server behind it reads each prompt, so counts, cache hits and refusals are its own. Only the words are scripted.
"""

import asyncio
import collections
import contextlib
import json
import math
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

from . import replies
from .backends import CHAT_PATHS, COMPLETION_PATHS, Dry, Fake, Real
from .background import BackgroundServer
from .processes import url_of
from .replies import NOTES, Reply, text_of

WARM_UP_TOKENS = 4  # a request for no more than this only fills the cache
LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")


@dataclass
class Call:
    """One request to the stage."""

    path: str
    headers: dict  # with names in lower case
    body: dict = field(default_factory=dict, repr=False)
    kind: str = "other"  # or: reading (not yet known), answer, notes, warm, slot, refused
    reply: Reply | None = None
    cancelled: bool = False  # the client left before the end
    prompt: int = 0  # tokens in the prompt
    read: int = 0  # of those, the ones not served from the cache
    room: int = 0  # tokens left for the reply
    refusal: str = ""
    start: float = field(default_factory=time.perf_counter)
    end: float = math.inf  # when the server had done its part; sending the words comes after
    sent: list = field(default_factory=list, repr=False)  # when each streamed token left

    @property
    def purpose(self):
        return self.headers.get("x-mnemonic-purpose", "")

    @property
    def text(self):
        """Every message that the model was shown."""
        return "\n".join(map(text_of, self.body.get("messages", [])))


class Stage(BackgroundServer):
    """Words come from the queue that `say` fills, then from `script(body, purpose)`, then from a default.

    `purpose` is the X-Mnemonic-Purpose header: answer, recall (a later round) or notes. Notes skip the queue.
    A script that returns None leaves the default: NOTES, or "Done."
    Without a `server`, templating and counting are imitated. With `dry`, the server counts but does not evaluate.
    """

    def __init__(self, server=None, *, window=None, script=None, dry=False, port=None):
        super().__init__(port)
        self.window = window or getattr(server, "window", 32768)
        backend = Real(url_of(server)) if server else Fake(self.window)
        self.backend = Dry(backend, self.window) if dry or not server else backend
        self.server, self.script = server, script
        self.requests = []
        self.queue = collections.deque()

    @property
    def calls(self):
        """The requests that made the server work, without those for /props, /tokenize and the like."""
        return [call for call in self.requests if call.kind != "other"]

    @property
    def answers(self):
        return self.of_kind("answer")

    def of_kind(self, kind):
        return [call for call in self.requests if call.kind == kind]

    def say(self, *words):
        self.queue.extend(words)

    async def handle(self, request):
        call = Call(request.path_qs, {name.lower(): value for name, value in request.headers.items()})
        chat = request.method == "POST" and request.path in CHAT_PATHS
        if chat or request.path in COMPLETION_PATHS or "action" in request.query:
            call.kind = "reading" if chat else "slot" if "action" in request.query else "warm"
        self.requests.append(call)
        try:
            data = await request.read()
            with contextlib.suppress(ValueError):
                call.body = json.loads(data)
            return await (self._chat(request, call) if chat else self._forward(request, call, data))
        except (asyncio.CancelledError, ConnectionError) as error:
            call.cancelled = True
            raise asyncio.CancelledError from error  # aiohttp would log any other as our fault
        finally:
            call.end = min(call.end, time.perf_counter())

    async def _ask(self, method, call, data):
        headers = {name: value for name, value in call.headers.items() if name in ("authorization", "x-api-key")}
        return await self.backend.request(method, call.path, data, headers | {"content-type": "application/json"})

    async def _forward(self, request, call, data):
        status, content_type, answer = await self._ask(request.method, call, data)
        if counts := re.findall(rb'"prompt_n": ?(\d+)', answer):
            call.read = int(counts[-1])
        return web.Response(status=status, body=answer, content_type=content_type)

    async def _chat(self, request, call):
        limits = (call.body.get(key) for key in LIMITS)
        limit = min((n for n in limits if n is not None and n >= 0), default=self.window)
        body = {key: value for key, value in call.body.items() if key not in ("stream_options", *LIMITS)}
        body |= {"n_predict": limit if limit <= WARM_UP_TOKENS else 1, "temperature": 0}
        # Streamed if the client's request is, and not shielded: a disconnect reaches the server as it would directly.
        _, content_type, answer = await self._ask("POST", call, json.dumps(body).encode())
        if content_type == "text/event-stream":
            answer = re.findall(rb"^data: (\{.*)", answer, re.MULTILINE)[-1]
        if "error" in (result := json.loads(answer)):
            call.kind, call.refusal = "refused", answer.decode()
            return web.json_response(result, status=result["error"]["code"])

        timings = result["timings"]
        call.read, call.prompt = timings["prompt_n"], timings["prompt_n"] + timings["cache_n"]
        call.room = min(limit, self.window - call.prompt)
        kind = "warm" if limit <= WARM_UP_TOKENS else "notes" if self.asks_for_notes(call) else "answer"
        call.reply, call.kind = self._choose(kind, call), kind
        if call.reply.silence:
            await asyncio.sleep(call.reply.silence)
        while call.reply.gate and not call.reply.gate.is_set():
            await asyncio.sleep(0.01)
        call.end = time.perf_counter()
        return await replies.send(request, call, timings)

    def asks_for_notes(self, call):
        return call.purpose == "notes"

    def _choose(self, kind, call):
        if kind == "warm":
            return Reply()
        purpose = "notes" if kind == "notes" else call.purpose
        if self.queue and kind == "answer":
            return Reply.of(self.queue.popleft())
        words = self.script(call.body, purpose) if self.script else None
        return Reply.of((NOTES if kind == "notes" else "Done.") if words is None else words)
