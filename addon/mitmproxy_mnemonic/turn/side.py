"""A request with no tools and no earlier reply, such as one for a title. It gets no memory and disturbs none."""

from contextlib import aclosing

import msgspec

from ..memory.threads import split_system
from ..server.client import Auth
from ..server.model import Model
from ..window.budget import LEAST_REPLY
from ..window.head import plain_head
from ..window.sheet import Scales
from ..wire.events import Finish
from ..wire.model import Request
from .parts import Parts
from .prompt import chat_body, streamed
from .report import Report
from .sieve import Emit


class SideStep:
    def __init__(self, parts: Parts, model: Model, request: Request, auth: Auth) -> None:
        self._parts, self._model, self._auth = parts, model, auth
        scales = Scales(model.counter.count, model.template)
        system, history = split_system(request.messages)
        head, piece = plain_head(system, scales), scales.piece(history)
        tokens = head.tokens + piece.tokens
        room = model.window - tokens
        self.fits = not history or room >= min(request.max_tokens or LEAST_REPLY, LEAST_REPLY)
        limit = None if request.max_tokens is None else max(1, min(request.max_tokens, room - tokens // 50 - 32))
        self.body = msgspec.json.encode(streamed(chat_body(request, head, piece.messages, model.template), limit))
        self._report = Report(side=True, prompt_tokens=tokens)

    def report(self) -> Report:
        return self._report

    async def run(self, emit: Emit) -> None:
        self._parts.cache.disturbed()
        async with aclosing(self._parts.server.chat(self._model, self.body, self._auth, "answer")) as batches:
            async for events in batches:
                if events and isinstance(finish := events[-1], Finish):
                    self._report.usage = finish.usage
                emit(events)
