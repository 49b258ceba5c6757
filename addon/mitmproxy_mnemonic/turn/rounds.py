"""One round with the model, repeated unseen when the window turns out to be fuller than we counted."""

import asyncio
from contextlib import aclosing

import msgspec

from ..server.client import Auth, Overflow, PoolFull
from ..window.budget import LEAST_REPLY, MARGIN
from ..wire.events import CallStart, Finish, Text, Unknown
from ..wire.model import Refusal
from .prompt import Prompt, streamed
from .sieve import CALLS, WORDS, Emit, Kinds, Sieve

ATTEMPTS = 5
BLIND_STEP = 1.2  # how much more to expect after a refusal that gave no count
LEAST_GROWTH = 500
TRUNCATED_BELOW = 0.7  # of the expected count


class Rounds:
    def __init__(self, prompt: Prompt, auth: Auth) -> None:
        self.prompt, self.auth = prompt, auth
        self.repairs = 0
        self._margin = MARGIN
        self.body = self._body()
        """The request as last sent, or about to be."""
        self._stale = False

    def refresh(self) -> None:
        self.body = self._body()

    async def play(self, emit: Emit, purpose: str) -> Sieve:
        gauge = self.prompt.conversation.gauge
        factor = gauge.factor
        try:
            return await self._play(emit, purpose)
        except Refusal:
            gauge.factor = factor  # our guesses did not help, and must not burden the next request
            raise

    async def _play(self, emit: Emit, purpose: str) -> Sieve:
        muted: Kinds = ()
        for attempt in range(1, ATTEMPTS + 1):
            sieve = Sieve(emit, self.prompt.head.recall, self.prompt.sheet.scales.defuse, self._held(), muted)
            try:
                await self._ask(sieve, purpose)
                if attempt == ATTEMPTS or not self._made_room_to_finish(sieve):
                    break
                muted = WORDS if Text in sieve.sent else muted
            except (Overflow, PoolFull) as refusal:
                if attempt == ATTEMPTS or sieve.sent - {Unknown}:
                    raise
                await self._repair(refusal, attempt)
            self.repairs += 1
        sieve.release()
        return sieve

    def _body(self) -> bytes:
        room = max(1, self.prompt.reply_room() - self._margin)
        asked = self.prompt.request.max_tokens
        self._clamped = asked is None or room < asked
        self._room, self._counted = room, self.prompt.counted()
        self.json = self.prompt.body()
        return msgspec.json.encode(streamed(self.json, room if self._clamped else asked))

    def _held(self) -> Kinds:
        known = self.prompt.conversation
        if known.model.truncates and 2 * self.prompt.counted() - known.verified > known.window:
            return (*CALLS, *WORDS, Unknown)  # only the closing count will show whether the model saw it all
        return CALLS if self.prompt.reply_room() < known.window // 4 else ()

    async def _ask(self, sieve: Sieve, purpose: str) -> None:
        prompt, known = self.prompt, self.prompt.conversation
        if self._stale:
            self.refresh()
        self._stale = True
        async with aclosing(prompt.parts.server.chat(known.model, self.body, self.auth, purpose)) as batches:
            async for events in batches:
                sieve.take(events)
        prompt.parts.cache.served(known.model, prompt.thread.branch.conversation, sieve.finish.usage)
        if self._was_truncated(sieve.finish):
            known.verified = 0
            if not sieve.sent:
                raise Overflow("The server silently dropped part of the prompt. Set mnemonic_window to its window.")
            known.gauge.factor *= BLIND_STEP
        elif reported := sieve.finish.usage.prompt:
            known.gauge.learn(self._counted, reported, exact=known.model.counter.exact)
            known.verified = self._counted

    def _was_truncated(self, finish: Finish) -> bool:
        known, reported = self.prompt.conversation, finish.usage.prompt
        expected = known.gauge.expected(self._counted)
        if not (known.model.truncates and reported and expected > known.window // 3):
            return False
        grew = not self.prompt.cuts and self._counted > known.verified + LEAST_GROWTH
        least = known.gauge.seen * max(TRUNCATED_BELOW * self._counted, known.verified * grew)
        # Such a server drops messages until the rest fits, so a count near the window is a sign of it too.
        return reported < least or known.window - reported < min(LEAST_REPLY, known.window - expected) // 2

    async def _repair(self, refusal: Overflow | PoolFull, attempt: int) -> None:
        if isinstance(refusal, PoolFull):  # another conversation holds the room; the longer prompt waits longer
            await asyncio.sleep(attempt * (0.5 + 2 * self._counted / self.prompt.conversation.window))
            return
        known = self.prompt.conversation
        if 0 < refusal.window < known.window:
            known.gauge.ceiling = refusal.window
        if refusal.prompt_tokens:
            known.gauge.learn(self._counted, refusal.prompt_tokens, exact=known.model.counter.exact)
        else:
            while self.prompt.size() <= self.prompt.space().utmost and known.gauge.factor < 16:
                known.gauge.factor *= BLIND_STEP
        self._margin *= 2  # some servers refuse a prompt that fits if `max_tokens` does not fit beside it
        if self.prompt.size() > self.prompt.space().utmost:
            self.prompt.cut()

    def _made_room_to_finish(self, sieve: Sieve) -> bool:
        """A reply that our own limit cut off is asked for again, unless the agent has the part that was cut."""
        if sieve.finish.reason != "length" or not self._clamped:
            return False
        prompt, known = self.prompt, self.prompt.conversation
        known.replies.append(2 * self._room)
        if CallStart in sieve.sent or (Text in sieve.sent and not sieve.message().calls):
            return False
        if self._room >= known.window // 3:
            return False  # a model that runs on and on is not short of room
        prompt.cut(known.window // 6)
        return prompt.reply_room() > self._room * 5 // 4
