"""Takes down what happens in each scene."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from ..memory.threads import Thread
from ..server.link import Exchange, observer
from ..server.model import Model
from ..turn.parts import Parts
from ..turn.prompt import Prompt
from ..turn.witness import Witness, witness
from ..wire.model import Json, Refusal
from ..wire.parts import new_id
from . import delta, origin
from .counts import Tally
from .keys import Keys
from .picture import picture_of
from .scene import CHAT_PATH, FORMAT, WARM_PATH, Call, Description, Errand, Failure, Scene

LOCAL_SETTINGS = ("upstream", "data", "slots", "tokenizer", "state_limit")  # a replay has no use for them
UNINTERESTING = ("discover", "count")
BASES_KEPT = 128


class _Met(NamedTuple):
    model: Model
    tallied: Model
    tally: Tally
    description: Description


class Recorder:
    """One run. It swaps each model for a copy, so the engine starts afresh with it, as a replay will."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.keys = parts, Keys()
        self._run, self._started, self._numbers = new_id(""), time.time(), count(1)
        self._settings = {name: value for name, value in asdict(parts.settings).items() if name not in LOCAL_SETTINGS}
        self._models: dict[str, _Met] = {}
        self._branches: set[int] = set()
        self._bases: dict[Hashable, tuple[int, list[int]]] = {}

    def begin(self) -> "Take":
        return Take(self, Scene(format=FORMAT, run=self._run, number=next(self._numbers), settings=self._settings))

    def meet(self, model: Model, number: int) -> _Met:
        met = self._models.get(model.name)
        if not met or met.model is not model:
            tally = Tally(model.counter, self.keys)
            description = Description(number, model.kind, model.window, model.template, tally.exact)
            met = self._models[model.name] = _Met(model, replace(model, counter=tally), tally, description)
        return met

    def origin_of(self, thread: Thread) -> bytes:
        archive, is_known = self.parts.threads.archive, thread.branch.id in self._branches
        self._branches.add(thread.branch.id)
        if is_known or origin.began_since(archive, thread, self._started):
            return b""
        return self.keys.hide(origin.describe(archive, thread))

    def store_body(self, scene: Scene, body: bytes, kinship: list[Hashable]) -> None:
        """Against the latest request of the closest kin. That flow has ended, so it is in the file before this one."""
        pieces = delta.split(self.keys.hide(body))
        keys = list(map(xxh3_64_intdigest, pieces))
        scene.base, earlier = next((self._bases[kin] for kin in kinship if kin in self._bases), (0, []))
        scene.body = delta.difference(pieces, keys, earlier)
        for kin in kinship:
            self._bases.pop(kin, None)
            self._bases[kin] = scene.number, keys
        while len(self._bases) > BASES_KEPT:
            del self._bases[next(iter(self._bases))]


class Take(Witness):
    """A scene while it runs."""

    def __init__(self, recorder: Recorder, scene: Scene) -> None:
        self.recorder, self.scene = recorder, scene
        self.exchanges: list[Exchange] = []
        """Those that gave the server a prompt."""
        self._tally: Tally | None = None
        self._kinship: list[Hashable] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Tasks that start within the block stay watched."""
        as_witness, as_observer = witness.set(self), observer.set(self._observe)
        try:
            yield
        finally:
            witness.reset(as_witness)
            observer.reset(as_observer)

    def follow(self) -> "Take":
        """For the idle work after this request."""
        take = self.recorder.begin()
        take.scene.after, take._tally = self.scene.number, self._tally
        return take

    def met(self, model: Model) -> Model:
        _, tallied, self._tally, self.scene.model = self.recorder.meet(model, self.scene.number)
        return tallied

    def admitted(self, thread: Thread) -> None:
        self._kinship = [thread.branch.id, thread.branch.conversation]
        self.scene.origin = self.recorder.origin_of(thread)

    def warming(self, body: Json) -> None:
        now = time.time()
        self.exchanges.append(Exchange("warm", "POST", WARM_PATH, msgspec.json.encode(body), 200, b"", now, now))

    def asked(self, path: str, body: bytes) -> None:
        self.scene.path = path
        self.recorder.store_body(self.scene, body, [*self._kinship, None])

    def failed(self, refusal: Refusal) -> None:
        message = self.recorder.keys.hide_text(refusal.message, refusal.status)
        self.scene.failure = Failure(refusal.status, message, refusal.kind)

    def finish(self, shown: bytes, prompt: Prompt | None) -> Scene:
        """`shown` is the flow's own request."""
        scene, keys, earlier = self.scene, self.recorder.keys, delta.split(shown)
        for exchange in self.exchanges:
            pieces = delta.split(keys.hide(exchange.request))
            request, response = (
                delta.difference(pieces, pieces, earlier),
                keys.hide_reply(exchange.response, exchange.status),
            )
            scene.calls.append(Call(exchange.purpose, exchange.path, request, exchange.status, response))
        scene.picture = picture_of(prompt, keys.hide_text) if prompt else None
        scene.counts = self._tally.take_new() if self._tally else {}
        return scene

    def _observe(self, exchange: Exchange) -> None:
        if exchange.path == CHAT_PATH:
            self.exchanges.append(exchange)
        elif exchange.purpose not in UNINTERESTING:
            milliseconds = round(1000 * (exchange.ended - exchange.started))
            errand = Errand(exchange.purpose, exchange.method, exchange.path, exchange.status, milliseconds)
            self.scene.errands.append(errand)
