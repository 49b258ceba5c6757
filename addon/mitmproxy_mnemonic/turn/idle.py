"""Work for the time between turns: notes, an early cut, a warm-up and a save. Any request cancels it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from contextvars import Context, copy_context
from dataclasses import dataclass, field

import msgspec

from ..server.client import Auth
from ..window.budget import evidence_budget, headroom
from ..window.exchanges import closing_reads
from ..wire.marks import Cut
from ..wire.model import Message, Refusal
from .notes import write_notes
from .prompt import Prompt, streamed
from .witness import witness

logger = logging.getLogger(__name__)

GRACE_S = 0.1  # a script's next request comes sooner than this, and would only find the server busy
FILLING_SHARE = 0.6
NOTES_EVERY_SHARE = 0.3
SLACK_SHARE = 0.08  # an early cut frees this much more than it must, so that the next few turns need none
WAITING_JOBS = 4


@dataclass
class Job:
    prompt: Prompt
    """It ends with the reply that ended the turn."""
    auth: Auth
    context: Context = field(default_factory=copy_context)

    async def run(self) -> None:
        prompt, known = self.prompt, self.prompt.conversation
        room = prompt.space().room
        needed = headroom(prompt.sheet, room) + evidence_budget(known.window)
        must_cut = prompt.size() > room - needed
        if known.notes_interrupted:
            known.notes_interrupted = False  # this user is quicker than the notes, so let the cut have its turn
        elif self._notes_are_due(must_cut, room):
            known.notes_interrupted = True
            notes = await write_notes(prompt, self.auth)
            known.notes_interrupted, known.notes_tried_at = False, known.history_tokens
            if notes:
                prompt.record(notes)
        await self._warm(self._early_cut(must_cut, needed, int(room * SLACK_SHARE)))

    def _early_cut(self, must_cut: bool, needed: int, slack: int) -> Cut | None:
        """One that makes room, or brings back a read for which a cut in mid-turn had no time."""
        prompt, sheet = self.prompt, self.prompt.sheet
        lost = set(closing_reads(sheet)) - sheet.whole(sheet.marks.cut)
        if not (must_cut or lost):
            return None
        cut = prompt.plan(needed + slack, new_segment=True)
        makes_room = must_cut and prompt.size() - sheet.size(cut) >= slack // 2
        return cut if makes_room or lost & sheet.whole(cut) else None

    def _notes_are_due(self, must_cut: bool, room: int) -> bool:
        prompt, known = self.prompt, self.prompt.conversation
        is_filling = must_cut or prompt.size() > room * FILLING_SHARE or prompt.sheet.marks.cut.at > 0
        has_news = known.history_tokens - known.notes_tried_at > room * NOTES_EVERY_SHARE
        return prompt.parts.settings.notes != "off" and is_filling and has_news

    async def _warm(self, cut: Cut | None) -> None:
        prompt, model = self.prompt, self.prompt.conversation.model
        if model.kind == "llama-server":
            start = prompt.body(cut=cut)

            def reading() -> None:
                """Until now the server's cache is as it was, and a request is better off without the cut."""
                if cut:
                    prompt.apply(cut)
                witness.get().warming(start)

            await prompt.parts.cache.warm(model, prompt.thread.branch.conversation, start, self.auth, reading)
        elif cut:
            prompt.apply(cut)
            body = msgspec.json.encode(streamed(prompt.body(Message("user", (".",))), 1))
            async with aclosing(prompt.parts.server.chat(model, body, self.auth, "warm")) as batches:
                async for _ in batches:
                    pass


class Idle:
    """Runs jobs while no request does, and no agent is in the middle of a turn."""

    def __init__(self) -> None:
        self.perform: Callable[[Job], Coroutine[None, None, None]] = Job.run
        """A recorder puts itself here."""
        self._jobs: list[Job] = []
        self._requests = 0
        self._mid_turn = False
        self._task: asyncio.Task[None] | None = None

    def request_began(self) -> None:
        self._requests += 1
        self.stop()

    def request_ended(self) -> None:
        self._requests -= 1
        if not self._requests and not self._mid_turn and self._jobs:
            self._task = asyncio.create_task(self._work())

    def step_began(self, conversation: str) -> None:
        self._mid_turn = True
        self._jobs = [job for job in self._jobs if job.prompt.thread.branch.conversation != conversation]

    def turn_ended(self, job: Job | None) -> None:
        self._mid_turn = False
        if job:
            # A smaller one that still waits is probably a finished sub-agent's, and would only displace this one.
            larger = [old for old in self._jobs if old.prompt.sheet.length > job.prompt.sheet.length]
            self._jobs = [*larger, job][-WAITING_JOBS:]

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None

    async def settled(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def _work(self) -> None:
        await asyncio.sleep(GRACE_S)
        while self._jobs:
            job = self._jobs[-1]
            try:
                if job.prompt.is_current():
                    await asyncio.create_task(self.perform(job), context=job.context.copy())
            except Refusal as refusal:
                logger.warning(f"Mnemonic could not prepare the next turn: {refusal.message}")
            except Exception:
                logger.exception("Mnemonic failed while preparing the next turn")
            self._jobs = [other for other in self._jobs if other is not job]
