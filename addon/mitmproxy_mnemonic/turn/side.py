"""A request with no tools and no earlier reply, such as one for a title. It gets no memory and disturbs none."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

import msgspec
from msgspec.structs import replace

from ..memory.threads import split_system
from ..server.client import Auth, Overflow
from ..server.model import Model
from ..window.budget import LEAST_REPLY
from ..window.head import plain_head
from ..window.sheet import Scales
from ..wire.events import Finish
from ..wire.model import Request
from .parts import Parts
from .prompt import Prompt, chat_body, streamed
from .report import Report
from .sieve import Emit
from .step import Step


class SideStep:
    def __init__(
        self, parts: Parts, model: Model, request: Request, auth: Auth, as_step: Callable[[], Awaitable[Step]]
    ) -> None:
        """`as_step` takes the request as a conversation, which can be cut, if the server finds it too long."""
        self._parts, self._model, self._auth, self._as_step = parts, model, auth, as_step
        self._step: Step | None = None
        scales = Scales(model.counter.count, model.template)
        system, history = split_system(request.messages)
        head, piece = plain_head(system, scales), scales.piece(history)
        tokens = head.tokens + piece.tokens
        room = model.window - tokens
        self._can_shrink = bool(history)
        self.fits = not history or room >= min(request.max_tokens or LEAST_REPLY, LEAST_REPLY)
        limit = None if request.max_tokens is None else max(1, min(request.max_tokens, room - tokens // 50 - 32))
        self.body = msgspec.json.encode(streamed(chat_body(request, head, piece.messages, model.template), limit))
        self._report = Report(side=True, prompt_tokens=tokens)

    @property
    def prompt(self) -> Prompt | None:
        return self._step.prompt if self._step else None

    def report(self) -> Report:
        if self._step:
            report = self._step.report()
            return replace(report, repairs=report.repairs + 1)
        return self._report

    async def run(self, emit: Emit) -> None:
        try:
            await self._pass_on(emit)
        except Overflow:
            if not self._can_shrink:
                raise
            self._step = await self._as_step()
            await self._step.run(emit)

    async def _pass_on(self, emit: Emit) -> None:
        self._parts.cache.disturbed()
        async with aclosing(self._parts.server.chat(self._model, self.body, self._auth, "answer")) as batches:
            async for events in batches:
                if events and isinstance(finish := events[-1], Finish):
                    self._report.usage = finish.usage
                self._can_shrink = False
                emit(events)
