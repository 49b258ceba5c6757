"""Keeps a conversation in llama-server's cache: warms it, saves it, and restores it once the server has lost it.

No call shows the server's host cache, so we trust it until a reply's usage shows that it did not bring one back.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..wire.events import Usage
from ..wire.model import Json, Refusal
from .client import Server
from .link import Auth
from .llama import Llama, Slot
from .model import Model
from .prefix import extends, follows_directly
from .records import Record
from .saving import MIN_GAIN, Saver
from .shelf import Shelf
from .warming import Warmer

logger = logging.getLogger(__name__)

SLACK_MS = 250  # timings this close are noise
REWIND_TOKENS = 600  # a hybrid model resumes from a checkpoint, up to this far before a change
_UNRELATED = [100, 101]  # tokens that begin no real prompt


@dataclass(frozen=True)
class _Seen:
    """When the server last held a conversation."""

    boot: str
    expected: int = 0
    """Tokens that its next reply will show as cached, if the host cache works."""


class Cache:
    def __init__(
        self,
        server: Server,
        records: Path,
        slots: Path | None,
        limit_bytes: int,
        exists: Callable[[str], bool] = lambda conversation: True,
    ) -> None:
        """`exists` tells whether a conversation is still in the archive."""
        self._server = server
        self._shelf = Shelf(records, slots, limit_bytes) if slots else None
        self._saver = Saver(self._shelf, server.traffic, exists) if self._shelf and limit_bytes else None
        self._warmer = Warmer(server.traffic)
        self._warming, self._restoring = asyncio.Lock(), asyncio.Lock()
        self._seen: dict[str, _Seen] = {}
        self._latest = ""  # the conversation that used the server last
        self._forgetful: set[str] = set()  # boots whose host cache has let us down

    async def warm(
        self, model: Model, conversation: str, body: Json, auth: Auth, reading: Callable[[], None] = lambda: None
    ) -> None:
        """Has the server read, and then save, what will precede the next user message. It raises no refusal.

        `reading` is called just before the server's cache is touched.
        """
        if model.kind != "llama-server":
            return
        llama = self._llama(model, auth, "warm")
        async with self._warming:
            try:
                self._latest = conversation
                warmed = await self._warmer.warm(llama, model, body, reading)
                if warmed and self._saver and model.can_save:
                    await self._saver.save(replace(llama, purpose="save"), model, conversation, warmed)
            except (Refusal, OSError) as error:
                logger.debug(f"No warm-up: {error}")

    async def restore(self, model: Model, conversation: str, body: Json, auth: Auth) -> bool:
        """To be called before each request, with its body. True if saved state was restored for it."""
        if model.kind != "llama-server":
            return False
        llama = self._llama(model, auth, "restore")
        await self._warmer.make_way(body)
        await self._warmer.settle(llama, model)
        seen, undisturbed = self._seen.get(conversation), self._latest == conversation
        self._latest = conversation
        if not self._shelf or not model.can_save or (seen and seen.boot == model.boot and undisturbed):
            return False
        record = self._shelf.records.get(conversation)
        if not record or not _useful(record, model, body):
            return False
        if seen and seen.boot == model.boot and model.boot not in self._forgetful:
            self._seen[conversation] = _Seen(model.boot, record.tokens)
            return False
        try:
            async with self._restoring:
                slots = await llama.slots()
                if _lost(record, model, body, seen, slots) and not (slots and all(s.is_processing for s in slots)):
                    return await self._load(self._shelf, llama, model, conversation, record)
        except (Refusal, OSError) as error:
            logger.warning(f"Saved state was not restored, so the server reads the conversation again: {error}")
        return False

    def served(self, model: Model, conversation: str, usage: Usage) -> None:
        """To be called after each chat call."""
        seen = self._seen.get(conversation)
        if seen and usage.prompt and usage.cached < seen.expected - min(REWIND_TOKENS, seen.expected // 2):
            self._forgetful.add(seen.boot)
        self._seen[conversation], self._latest = _Seen(model.boot), conversation

    def disturbed(self) -> None:
        """To be called when a request outside any conversation uses the server."""
        self._warmer.hang_up()
        self._server.traffic.begun += 1
        self._latest = ""

    def _llama(self, model: Model, auth: Auth, purpose: str) -> Llama:
        return Llama(self._server.link, model.name, auth, purpose)

    async def _load(self, shelf: Shelf, llama: Llama, model: Model, conversation: str, record: Record) -> bool:
        if not await asyncio.to_thread(shelf.is_intact, record):
            await asyncio.to_thread(shelf.drop, conversation)
            return False
        traffic = self._server.traffic
        traffic.begun = mark = traffic.begun + 1
        # The server picks the idle slot that it values least, and moves what that holds to the host cache. This also
        # clears the slot's checkpoints, which older builds would otherwise take for the restored conversation's.
        slot = (await llama.prefill(_UNRELATED, reuse=False)).id_slot
        if slot < 0 or traffic.begun != mark:
            return False
        try:
            restored = await llama.restore(slot, Path(record.path).name)
        except Refusal as refusal:
            if refusal.status == 400:  # it will never fit this server
                await asyncio.to_thread(shelf.drop, conversation)
            raise
        if restored != record.tokens:
            await asyncio.to_thread(shelf.drop, conversation)
        if restored != record.tokens or traffic.begun != mark:  # another request may have left checkpoints there
            await llama.prefill(_UNRELATED, slot, reuse=False)
            return False
        self._seen[conversation] = _Seen(model.boot)
        await asyncio.to_thread(shelf.touch, conversation, record)
        return True


def _useful(record: Record, model: Model, body: Json) -> bool:
    """The file is this model's, the request begins with it, and loading it beats reading its tokens."""
    slower = record.read_ms and record.save_ms > record.read_ms + SLACK_MS
    fits = record.identity == model.identity and MIN_GAIN <= record.tokens < model.window
    return fits and not slower and extends(body, record.binding)


def _lost(record: Record, model: Model, body: Json, seen: _Seen | None, slots: list[Slot] | None) -> bool:
    if seen and seen.boot != model.boot:
        return True
    tasks = {slot.id_task for slot in slots or ()} - {-1}
    if record.process == model.process and record.task in tasks:
        return False
    # After our own restart in mid-turn, the server probably holds more of the conversation than the file does.
    return bool(seen) or record.process != model.process or not tasks or follows_directly(body, record.binding)
