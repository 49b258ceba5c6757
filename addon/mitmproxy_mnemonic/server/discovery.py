"""Turns a survey into a `Model`: the slow part of discovery, done again only when the server has changed."""

import asyncio
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from ..wire.model import Refusal
from . import gguf, vocabulary
from .counter import Counter
from .link import Auth, Link
from .llama import Llama
from .model import Model, Template
from .probes import probe_specials, probe_template, specials_in
from .survey import Survey, for_model
from .vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# Text on which the families of tokenizers disagree.
PROBE = (
    "We'll see: parseHTTPResponse(user_id=1234567, path='/usr/lib/x.so') DOESN'T return 3.14159!\n\n"
    "    if (a != b) {\r\n\t\treturn [];  // naïve café\n    }\n/ Привет, мир. 你好，世界 2024 🙂  end "
)


class _Listing(msgspec.Struct):
    data: list[dict[str, Any]]


class _Shown(msgspec.Struct):
    modelfile: str = ""


class _Counted(msgspec.Struct):
    count: int


class Discovery:
    def __init__(self, link: Link, window: int, tokenizer: str) -> None:
        self._link = link
        self._window = window
        self._tokenizer = tokenizer
        self._chosen: Vocabulary | None = None

    async def model(self, found: Survey, auth: Auth, before: Model | None) -> Model:
        """`before` lends its counter if the model is still the same."""
        window = self._window_of(found)
        if self._tokenizer and not self._chosen:
            self._chosen = await asyncio.to_thread(vocabulary.from_option, self._tokenizer)
        llama = Llama(self._link, found.name, auth, "discover")
        own = found.kind == "llama-server"
        meta = await self._meta(found, auth) if own else {}
        # A router lists a model's sizes only some time after loading it, so there they would change the identity.
        steady = {"adapters": meta["adapters"]} if own and found.by_name else meta
        identity = await asyncio.to_thread(_identity, found, steady)
        if before and before.identity == identity:
            counter, specials = before.counter, before.template.specials
        elif own:
            counter, specials = await self._llama_counter(llama, found, meta.get("n_vocab"))
        else:
            counter, specials = await self._other_counter(found, auth)
        return Model(
            name=found.name,
            kind=found.kind,
            window=window,
            identity=identity,
            counter=counter,
            template=await probe_template(llama, specials) if own else Template(specials=specials),
            boot=before.boot if before and before.process == found.process else found.process,
            can_save=own and await llama.can_save(),
            slots=found.slots,
        )

    def _window_of(self, found: Survey) -> int:
        if self._window > found.window > 0:
            logger.warning(f"mnemonic_window is {self._window}, but the server has a window of only {found.window}.")
        if window := self._window or max(0, found.window):
            return window
        message = "The model server does not say how large its window is. Give it with --set mnemonic_window=TOKENS."
        raise Refusal(400, message)

    async def _meta(self, found: Survey, auth: Auth) -> dict[str, Any]:
        """What llama-server says about the weights, leaving out what its flags can change."""
        listing = await self._link.ask(_Listing, "/v1/models", auth)
        items = listing.data if listing else []
        meta = next((item.get("meta") for item in items if item.get("id") == found.name), None)
        sizes = {key: meta.get(key) for key in ("size", "n_params", "n_vocab")} if isinstance(meta, dict) else {}
        return sizes | {"adapters": await self._link.ask(object, for_model("/lora-adapters", found.name), auth)}

    async def _llama_counter(self, llama: Llama, found: Survey, size: int | None) -> tuple[Counter, tuple[str, ...]]:
        link, name = self._link, found.name

        async def remote(text: str, auth: Auth) -> int:
            return len(await Llama(link, name, auth, "count").tokenize(text))

        words = self._chosen or await asyncio.to_thread(vocabulary.from_gguf, Path(found.weights))
        agrees = words is not None and words.ids(PROBE) == await llama.tokenize(PROBE)
        if self._chosen and not agrees:
            logger.warning("mnemonic_tokenizer splits text differently from the server's model.")
        counter = Counter(words.count if words and (agrees or self._chosen) else None, remote)
        if words and (agrees or (words.size == size and not self._chosen)):
            return counter, specials_in(words, found.template)
        return counter, await probe_specials(llama, found.template)

    async def _other_counter(self, found: Survey, auth: Auth) -> tuple[Counter, tuple[str, ...]]:
        async def remote(text: str, auth: Auth) -> int:
            body = {"model": found.name, "prompt": text, "add_special_tokens": False}
            return (await self._link.call(_Counted, "count", "/tokenize", auth, body)).count

        words = self._chosen
        if not words and found.kind == "ollama":
            words = await self._ollama_vocabulary(found.name, auth)
        counter = Counter(words.count if words and words.tokenizer else None, remote if found.kind == "vllm" else None)
        return counter, specials_in(words, found.template) if words else ()

    async def _ollama_vocabulary(self, name: str, auth: Auth) -> Vocabulary | None:
        """Ollama cannot tokenize for us, but it names files by content, so one that we can read is the right one."""
        shown = await self._link.ask(_Shown, "/api/show", auth, {"model": name})
        blob = re.search(r"^FROM (.*sha256-[0-9a-f]{64})$", shown.modelfile, re.MULTILINE) if shown else None
        return await asyncio.to_thread(vocabulary.from_gguf, Path(blob[1])) if blob else None


def _identity(found: Survey, meta: dict[str, Any]) -> str:
    weights = found.weights or found.name
    if found.kind == "llama-server":
        with suppress(OSError, ValueError):
            weights += gguf.fingerprint(Path(weights))
    return xxh3_64_hexdigest(msgspec.json.encode([found.kind, weights, found.template, meta]))
