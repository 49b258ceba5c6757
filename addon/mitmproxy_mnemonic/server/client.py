"""The model server, as the rest of the package sees it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from weakref import WeakValueDictionary

from msgspec.structs import replace

from ..wire.events import Event, Finish
from ..wire.model import Refusal
from ..wire.upstream import StreamReader
from .discovery import Discovery
from .errors import Overflow, PoolFull, sharpen
from .link import Auth, Link
from .model import Model
from .survey import Survey, survey
from .traffic import Traffic

__all__ = ["Auth", "Overflow", "PoolFull", "Server"]

MAX_MODELS = 8  # each may hold a tokenizer


@dataclass
class _Known:
    model: Model
    survey: Survey | None
    """None once it is in doubt."""


class Server:
    def __init__(self, upstream: str, window: int = 0, tokenizer: str = "") -> None:
        self.link = Link(upstream)
        self.traffic = Traffic()
        self._discovery = Discovery(self.link, window, tokenizer)
        self._known: dict[str, _Known] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._latest: Survey | None = None
        self._confirmed = ("", -1)  # one model at a time, since loading one can unload another
        self._sleeps = 0

    async def model(self, name: str, auth: Auth) -> Model:
        """The model that answers to this name. It costs no call while the server has stayed in contact."""
        async with self._locks.setdefault(self._key(name), asyncio.Lock()):
            if self._confirmed != (self._key(name), self.link.spell()):
                await self._confirm(name, auth)
            return self._known[self._key(name)].model

    def forget_model(self, name: str) -> None:
        """The next `model` call asks the server everything again."""
        self._confirmed, self._latest = ("", -1), None
        for known in (self._known.get(name), self._known.get("")):
            if known:
                known.survey = None

    async def chat(self, model: Model, body: bytes, auth: Auth, purpose: str) -> AsyncGenerator[list[Event]]:
        """Sends a streamed Chat Completions request. Closing the generator stops the server's work."""
        reader, running = StreamReader(), True
        self.traffic.begun += 1
        self.traffic.open_chats += 1
        try:
            async with aclosing(self.link.stream(purpose, "/v1/chat/completions", auth, body)) as pieces:
                ending: list[Event] = []
                async for piece in pieces:
                    events = reader.feed(piece)
                    # A caller may stop at the last event. Reading to the end first keeps the connection.
                    if ending or (events and isinstance(events[-1], Finish)):
                        ending += events
                    elif events:
                        yield events
            running = False
            ending += reader.close()
            if isinstance(finish := ending[-1], Finish):
                self.traffic.time(model.identity, finish.extra.get("timings"))
            yield ending
        except Refusal as refusal:
            running, self._confirmed = False, ("", -1)
            raise sharpen(refusal) from None
        finally:
            self.traffic.open_chats -= 1
            if running:
                self.traffic.abandoned_at = time.monotonic()

    async def close(self) -> None:
        await self.link.close()

    def _key(self, name: str) -> str:
        return name if self._latest and self._latest.by_name else ""

    async def _confirm(self, name: str, auth: Auth) -> None:
        found = await survey(self.link, name, auth, self._latest)
        key, awake = name if found.by_name else "", replace(found, asleep=False)
        known = self._known.get(key)
        if not known or known.survey != awake:
            known = _Known(await self._discovery.model(found, auth, known.model if known else None), awake)
        if found.asleep:
            self._sleeps += 1
            known.model = replace(known.model, boot=f"{found.process} after sleep {self._sleeps}")
        self._known.pop(key, None)
        self._known[key] = known
        if len(self._known) > MAX_MODELS:
            del self._known[next(iter(self._known))]
        self._latest, self._confirmed = found, (key, self.link.spell())
