"""Saves a warmed slot to a file. A failure costs a re-read later, and never the chat."""

import asyncio
import logging
import time
from collections.abc import Callable

from ..wire.model import Refusal
from .llama import Llama
from .model import Model
from .prefix import digest
from .records import Record
from .shelf import Shelf
from .traffic import Traffic
from .warming import Warmed

logger = logging.getLogger(__name__)

MIN_GAIN = 128  # tokens; fewer are read again sooner than a file is written
QUIET_SECONDS = 0.3  # a save holds up the whole server, and a script's next request comes at once
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 60, 3600


class Saver:
    def __init__(self, shelf: Shelf, traffic: Traffic, exists: Callable[[str], bool]) -> None:
        self._exists = exists
        self._shelf = shelf
        self._traffic = traffic
        self._saving: asyncio.Future[None] | None = None
        self._failures = 0
        self._paused = ("", 0.0)  # for which server process, and until when

    async def save(self, llama: Llama, model: Model, conversation: str, warmed: Warmed) -> None:
        process, until = self._paused
        if (process == model.process and time.monotonic() < until) or not self._gains(model, conversation, warmed):
            return
        await asyncio.sleep(QUIET_SECONDS)
        await self.finish()
        slot = next((slot for slot in await llama.slots() or () if slot.id == warmed.slot), None)
        if self._traffic.begun == warmed.mark and not (slot and slot.is_processing):
            # The server cannot be stopped once it has begun, so a cancelled caller leaves this running.
            task = slot.id_task if slot else -1
            self._saving = asyncio.ensure_future(self._attempt(llama, model, conversation, warmed, task))
            await self.finish()

    async def finish(self) -> None:
        if self._saving and not self._saving.done():
            await asyncio.wait([self._saving])

    def _gains(self, model: Model, conversation: str, warmed: Warmed) -> bool:
        record = self._shelf.records.get(conversation)
        if not record or record.identity != model.identity or not self._shelf.holds(record):
            return len(warmed.tokens) >= MIN_GAIN
        kept = record.tokens if record.token_digest == digest(warmed.tokens[: record.tokens]) else 0
        return len(warmed.tokens) - kept >= MIN_GAIN

    async def _attempt(self, llama: Llama, model: Model, conversation: str, warmed: Warmed, task: int) -> None:
        try:
            await self._write(llama, model, conversation, warmed, task)
        except (Refusal, OSError) as error:
            if not self._failures:
                logger.warning(f"Saving the server's state failed, so a restart will cost a re-read: {error}")
            pause = min(FIRST_PAUSE_SECONDS << self._failures, LONGEST_PAUSE_SECONDS)
            self._failures, self._paused = self._failures + 1, (model.process, time.monotonic() + pause)
        finally:
            await asyncio.to_thread(self._shelf.discard_draft)

    async def _write(self, llama: Llama, model: Model, conversation: str, warmed: Warmed, task: int) -> None:
        saved = await llama.save(warmed.slot, self._shelf.draft.name)
        if saved.n_saved != len(warmed.tokens):  # another request took or emptied the slot first
            return
        if not saved.n_written:
            raise OSError("the server cannot write to its --slot-save-path")
        record = Record(
            path=str(self._shelf.path_for(conversation)),
            size=saved.n_written,
            identity=model.identity,
            binding=warmed.binding,
            tokens=saved.n_saved,
            token_digest=digest(warmed.tokens),
            process=model.process,
            task=task,
            save_ms=saved.timings.save_ms,
            read_ms=warmed.read_ms,
            used=time.time(),
        )
        await asyncio.to_thread(self._shelf.adopt, conversation, record)
        self._failures = 0
        if not self._exists(conversation):  # asked last, so that a `forget` either is seen here or sees the record
            await asyncio.to_thread(self._shelf.drop, conversation)
