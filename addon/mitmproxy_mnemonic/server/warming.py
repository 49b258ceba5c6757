"""Has llama-server read a prompt ahead of time, without ever aborting it.

With a hybrid model, older builds abort on a prompt that ends exactly where the slot's tokens or one of its
checkpoints end. No call shows either, so we never rely on knowing them. First goes the prompt with random tokens
in place of its last: that matches nothing, and leaves the slot with no state that reaches the prompt's end. Then
the prompt itself goes to that same slot, which costs a few tokens.
"""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..wire.model import Json, Refusal
from .llama import Llama, Prefilled
from .model import Model
from .prefix import PLACEHOLDER, bind, extends, has_media, next_prefix, with_next_message
from .records import Binding
from .traffic import Traffic

DECOYS = 4  # the server makes a checkpoint this far before a prompt's end
SETTLE_SECONDS, SETTLE_POLL_SECONDS = 2, 0.01


@dataclass(frozen=True)
class Warmed:
    """A slot that holds exactly these tokens for as long as `Traffic.begun` stays at `mark`."""

    slot: int
    tokens: list[int]
    binding: Binding
    mark: int
    read_ms: float


@dataclass
class _Reading:
    call: asyncio.Future[Prefilled]
    binding: Binding
    wanted: bool = True


class Warmer:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._reading: _Reading | None = None

    async def warm(self, llama: Llama, model: Model, body: Json, reading: Callable[[], None]) -> Warmed | None:
        """None if no slot is known to hold exactly the next request's start."""
        await self.make_way(body)
        if has_media(body):
            reading()
            await self._warm_by_chat(llama, body)
            return None
        tokens, binding = await next_prefix(llama, body), bind(body)
        others = sorted(set(tokens) - set(tokens[-1:]))
        if not others or len(tokens) + DECOYS >= model.window:
            return None
        await self.settle(llama, model)
        reading()
        mark = self._traffic.begun + 1
        first = await self._read(llama, binding, tokens[:-1] + random.choices(others, k=DECOYS))
        self._traffic.time(model.identity, first.timings)
        if first.id_slot < 0 or self._traffic.begun != mark:
            return None
        if (await self._read(llama, binding, tokens, first.id_slot)).id_slot != first.id_slot:
            return None
        read_ms = len(tokens) * self._traffic.ms_per_token.get(model.identity, 0)
        return Warmed(first.id_slot, tokens, binding, mark + 1, read_ms)

    async def make_way(self, body: Json | None) -> None:
        """Ends a cancelled warm-up's call, unless this request needs the same tokens read.

        Then it waits: sent at once, the request would find that slot busy and start from nothing in another.
        """
        if body and (reading := self._reading) and not reading.call.done() and extends(body, reading.binding):
            await asyncio.wait([reading.call])
        else:
            self.hang_up()

    def hang_up(self) -> None:
        if self._reading and not self._reading.wanted and self._reading.call.cancel():
            self._traffic.abandoned_at = time.monotonic()

    async def settle(self, llama: Llama, model: Model) -> None:
        """Waits briefly for the slot of a request that we hung up on, for the same reason as `make_way`."""
        traffic = self._traffic
        with suppress(Refusal, TimeoutError):
            remaining = traffic.abandoned_at + SETTLE_SECONDS - time.monotonic()
            if model.slots > 1 and remaining > 0:
                async with asyncio.timeout(remaining):
                    while sum(slot.is_processing for slot in await llama.slots() or ()) > self._ours():
                        await asyncio.sleep(SETTLE_POLL_SECONDS)
                traffic.abandoned_at = float("-inf")

    def _ours(self) -> int:
        return self._traffic.open_chats + bool(self._reading and not self._reading.call.done())

    async def _read(self, llama: Llama, binding: Binding, tokens: list[int], slot: int = -1) -> Prefilled:
        self._traffic.begun += 1
        self._reading = reading = _Reading(asyncio.ensure_future(llama.prefill(tokens, slot)), binding)
        reading.call.add_done_callback(lambda call: call.cancelled() or call.exception())  # it may end unawaited
        try:
            await asyncio.wait([reading.call])  # cancelling this leaves the call running, for `make_way` to judge
        finally:
            reading.wanted = False
        return reading.call.result()

    async def _warm_by_chat(self, llama: Llama, body: Json) -> None:
        """Images have no tokens that we could send. The random message keeps this prompt unlike any other."""
        chat = with_next_message(body, f"{PLACEHOLDER} {random.getrandbits(64)}")
        chat = {field: value for field, value in chat.items() if field != "stream_options"}
        self._traffic.begun += 1
        try:
            await llama.link.fetch("warm", "/v1/chat/completions", llama.auth, chat | {"stream": True, "n_predict": 1})
        except asyncio.CancelledError:
            self._traffic.abandoned_at = time.monotonic()
            raise
