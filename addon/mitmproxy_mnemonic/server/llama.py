"""llama-server's own calls, for one model and one caller."""

from dataclasses import dataclass

from msgspec import Struct

from ..wire.model import Json, Refusal
from .link import Auth, Link, parse
from .survey import for_model


class Slot(Struct):
    id: int
    is_processing: bool = False
    id_task: int = -1
    """Of its latest request; -1 if it has had none since the server started or slept."""


class _SaveTimings(Struct):
    save_ms: float = 0


class Prefilled(Struct):
    id_slot: int = -1
    timings: object = None


class Saved(Struct):
    n_saved: int
    n_written: int
    timings: _SaveTimings


class _Restored(Struct):
    n_restored: int


class _Rendered(Struct):
    prompt: str


class _Tokens(Struct):
    tokens: list[int]


@dataclass(frozen=True, repr=False)
class Llama:
    link: Link
    model: str
    auth: Auth
    purpose: str

    async def render(self, body: Json) -> str:
        return (await self._post(_Rendered, "/apply-template", body)).prompt

    async def tokenize(self, text: str, whole_prompt: bool = False) -> list[int]:
        return (await self._post(_Tokens, "/tokenize", {"content": text, "add_special": whole_prompt})).tokens

    async def prefill(self, tokens: list[int], slot: int = -1, reuse: bool = True) -> Prefilled:
        """Leaves a slot holding exactly these tokens. See `warming` before sending any."""
        body = {"model": self.model, "prompt": tokens, "n_predict": 0, "id_slot": slot, "cache_prompt": reuse}
        # With progress to report, the server notices after each batch that we have hung up.
        body |= {"stream": True, "return_progress": True, "response_fields": ["id_slot", "timings"]}
        body["logit_bias"] = [["x", 100]]  # it writes one token all the same, and fails if that is half a character
        events = await self.link.fetch(self.purpose, "/completion", self.auth, body)
        last = events.rstrip().rpartition(b"\n")[2].removeprefix(b"data:")
        return parse(last, Prefilled, "/completion")

    async def slots(self) -> list[Slot] | None:
        """None if the server keeps them to itself."""
        try:
            return await self.link.call(list[Slot], self.purpose, for_model("/slots", self.model), self.auth)
        except Refusal as refusal:
            if refusal.status != 501:
                raise
            return None

    async def save(self, slot: int, filename: str) -> Saved:
        return await self._post(Saved, f"/slots/{slot}?action=save", {"filename": filename})

    async def restore(self, slot: int, filename: str) -> int:
        """Returns how many tokens the slot now holds."""
        return (await self._post(_Restored, f"/slots/{slot}?action=restore", {"filename": filename})).n_restored

    async def can_save(self) -> bool:
        """An unknown action does nothing, and is a 400 only if saving is switched on."""
        try:
            await self._post(object, "/slots/0?action=probe", {})
        except Refusal as refusal:
            return refusal.status == 400
        return False

    async def _post[T](self, shape: type[T], path: str, body: Json) -> T:
        return await self.link.call(shape, self.purpose, path, self.auth, body | {"model": self.model})
