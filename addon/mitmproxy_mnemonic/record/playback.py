"""Stand-ins for what a recording fixes: the server's answers, the fate of its cache, and when idle work ran."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import replace

from ..server.cache import Cache
from ..server.client import Server
from ..server.link import Auth, Exchange, Link, observer
from ..server.model import Model
from ..turn.engine import Engine
from ..turn.idle import Idle, Job
from ..turn.settings import Settings
from ..wire.model import Json, Refusal
from ..wire.upstream import refusal_of
from .counts import RecordedCounter
from .scene import Call, Description, Scene

NOT_RECORDED = "The recording has no answer to this call."


class Playback:
    """One run. Offline unless it is `live`, when only the order of events comes from the recording."""

    def __init__(self, scenes: Sequence[Scene], *, live: bool) -> None:
        self.live, self.scene = live, scenes[0]
        self.jobs: dict[int, Job] = {}
        """By the scene that left them."""
        self.unanswered = 0
        self._waiting: list[Call] = []
        # A count is stored with whichever scene ended next, so all are known from the start.
        self._counts = {key: count for scene in reversed(scenes) for key, count in scene.counts.items()}
        self._models: dict[Description, Model] = {}

    def engine(self, settings: Settings) -> Engine:
        engine = Engine(settings, None if self.live else _Server(self))
        engine.idle = _Idle(self)
        if not self.live:
            engine.parts = replace(engine.parts, cache=_Cache(self, engine))
        return engine

    def cue(self, scene: Scene) -> None:
        self.scene, self._waiting = scene, list(scene.calls)
        self._counts.update(scene.counts)

    def model(self) -> Model:
        if not (told := self.scene.model):
            raise Refusal(502, NOT_RECORDED)
        if told not in self._models:
            counter = RecordedCounter(self._counts, exact=told.exact)
            self._models[told] = Model(
                name="", kind=told.kind, window=told.window, identity="", counter=counter, template=told.template
            )
        return self._models[told]

    def next_call(self, purpose: str) -> Call | None:
        self.stop_if_interrupted()
        index = next((index for index, call in enumerate(self._waiting) if call.purpose == purpose), None)
        return None if index is None else self._waiting.pop(index)

    def stop_if_interrupted(self) -> None:
        if self.scene.interrupted and not self._waiting:
            raise asyncio.CancelledError

    def break_off(self, call: Call) -> None:
        """Ends a call as it ended then, if that was not with a whole reply."""
        if call.response.rstrip().endswith(b"[DONE]"):
            return
        self.stop_if_interrupted()
        if not self._waiting and (failure := self.scene.failure):
            raise Refusal(failure.status, failure.message, failure.kind)


class _Link(Link):
    def __init__(self, playback: Playback) -> None:
        super().__init__("")
        self._playback = playback

    async def stream(self, purpose: str, path: str, auth: Auth, body: bytes | None) -> AsyncGenerator[bytes]:
        call = self._playback.next_call(purpose)
        status, response = (call.status, call.response) if call else (0, b"")
        if observe := observer.get():
            observe(Exchange(purpose, "POST", path, body or b"", status, response, time.time(), time.time()))
        if not call:
            self._playback.unanswered += 1
            raise Refusal(502, NOT_RECORDED)
        if status >= 400:
            raise refusal_of(status, response)
        for line in response.splitlines(keepends=True):
            yield line
        self._playback.break_off(call)


class _Server(Server):
    def __init__(self, playback: Playback) -> None:
        super().__init__("")
        self.link, self._playback = _Link(playback), playback

    async def model(self, name: str, auth: Auth) -> Model:
        return self._playback.model()


class _Cache(Cache):
    """Whether state is saved and restored turns on the server's disk and speed, so only the outcome is replayed."""

    def __init__(self, playback: Playback, engine: Engine) -> None:
        super().__init__(engine.parts.server, engine.parts.settings.data, None, 0)
        self._playback = playback

    async def warm(
        self, model: Model, conversation: str, body: Json, auth: Auth, reading: Callable[[], None] = lambda: None
    ) -> None:
        if self._playback.next_call("warm"):
            reading()
            self._playback.stop_if_interrupted()

    async def restore(self, model: Model, conversation: str, body: Json, auth: Auth) -> bool:
        return self._playback.scene.restored


class _Idle(Idle):
    """Starts nothing by itself."""

    def __init__(self, playback: Playback) -> None:
        super().__init__()
        self._playback = playback

    def turn_ended(self, job: Job | None) -> None:
        if job:
            self._playback.jobs[self._playback.scene.number] = job
