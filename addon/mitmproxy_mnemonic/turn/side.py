"""A request with no tools and no earlier reply, such as one for a title. It gets no memory and disturbs none.

One that is too long for the window is taken as a conversation instead, because only what is archived may be cut.
"""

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
        self._parts, self._model, self._auth, self._as_step = parts, model, auth, as_step
        scales = Scales(model.counter.count, model.template)
        system, history = split_system(request.messages)
        head, piece = plain_head(system, scales), scales.piece(history)
        self._json, self._asked = chat_body(request, head, piece.messages, model.template), request.max_tokens
        self._window, self._has_history, self._has_spoken = model.window, bool(history), False
        self._report = Report(side=True, prompt_tokens=head.tokens + piece.tokens)
        self._step: Step | None = None

    @property
    def fits(self) -> bool:
        room = self._window - self._report.prompt_tokens
        return not self._has_history or room >= min(self._asked or LEAST_REPLY, LEAST_REPLY)

    @property
    def body(self) -> bytes:
        if self._step:
            return self._step.body
        tokens = self._report.prompt_tokens
        limit = None if self._asked is None else max(1, min(self._asked, self._window - tokens - tokens // 50 - 32))
        return msgspec.json.encode(streamed(self._json, limit))

    @property
    def prompt(self) -> Prompt | None:
        return self._step.prompt if self._step else None

    def report(self) -> Report:
        if self._step:
            report = self._step.report()
            return replace(report, repairs=report.repairs + self._report.repairs)
        return self._report

    async def run(self, emit: Emit) -> None:
        try:
            return await self._pass_on(emit)
        except Overflow as refusal:
            if self._has_spoken or not self._has_history:
                raise
            self._report.repairs += 1
            self._report.prompt_tokens = refusal.prompt_tokens or self._window
            self._window = min(self._window, refusal.window or self._window)
        if self.fits:  # some servers refuse a prompt that fits if `max_tokens` does not fit beside it
            return await self._pass_on(emit)
        self._step = await self._as_step()
        return await self._step.run(emit)

    async def _pass_on(self, emit: Emit) -> None:
        self._parts.cache.disturbed()
        async with aclosing(self._parts.server.chat(self._model, self.body, self._auth, "answer")) as batches:
            async for events in batches:
                if events and isinstance(finish := events[-1], Finish):
                    self._report.usage = finish.usage
                self._has_spoken = True
                emit(events)
