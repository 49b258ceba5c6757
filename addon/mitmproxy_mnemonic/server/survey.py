"""Asks each kind of server, in its own API, what it is running. With the kind known, that is one cheap call."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from msgspec import Struct

from ..wire.model import Refusal
from .link import Auth, Link
from .model import Kind


class Survey(Struct, frozen=True):
    kind: Kind
    name: str
    window: int
    """0 if the server does not say."""
    weights: str = ""
    """What the server calls them: a path or a digest."""
    template: str = ""
    process: str = ""
    slots: int = 1
    asleep: bool = False
    by_name: bool = True
    """Requests choose a model by its name. A llama-server with one model ignores the name."""


type Reader = Callable[[Link, str, Auth], Awaitable[Survey | None]]


async def survey(link: Link, name: str, auth: Auth, before: Survey | None) -> Survey:
    for read in _likeliest_first(before):
        if found := await read(link, name, auth):
            return found
    return Survey("other", name, 0)


def _likeliest_first(before: Survey | None) -> list[Reader]:
    readers: dict[Kind, Reader] = {"llama-server": _llama, "ollama": _ollama, "lm-studio": _lm_studio, "vllm": _listed}
    if before is None:
        return list(readers.values())
    if before.kind == "other":
        return [_llama, _listed]
    routed = before.kind == "llama-server" and before.by_name
    return [_routed if routed else readers[before.kind], *readers.values()]


def _unnamed(server: str) -> Refusal:
    return Refusal(400, f"{server} serves several models, so each request must name one in `model`.")


class _Settings(Struct):
    n_ctx: int = 0


class _Props(Struct):
    default_generation_settings: _Settings
    role: str = ""
    model_alias: str = ""
    model_path: str = ""
    chat_template: str = ""
    bos_token: str = ""
    eos_token: str = ""
    media_marker: str = ""  # random for each process
    total_slots: int = 1
    is_sleeping: bool = False

    def survey(self, routed_name: str = "") -> Survey:
        return Survey(
            "llama-server",
            routed_name or self.model_alias,
            self.default_generation_settings.n_ctx,
            self.model_path,
            f"{self.bos_token} {self.chat_template} {self.eos_token}",
            self.media_marker,
            self.total_slots,
            self.is_sleeping,
            by_name=bool(routed_name),
        )


async def _llama(link: Link, name: str, auth: Auth) -> Survey | None:
    props = await link.ask(_Props, "/props", auth)
    if not props or props.role != "router":
        return props.survey() if props else None
    if not name:
        raise _unnamed("llama-server in router mode")
    return (await link.call(_Props, "discover", for_model("/props", name), auth)).survey(name)


async def _routed(link: Link, name: str, auth: Auth) -> Survey | None:
    """The router loads the model to answer, unless it was told not to."""
    props = await link.ask(_Props, for_model("/props", name), auth)
    return props.survey(name) if props and props.role != "router" else None


def for_model(path: str, name: str) -> str:
    """A router wants the model's name in the query of a GET."""
    return f"{path}?model={quote(name, safe='')}"


class _Running(Struct):
    name: str
    digest: str = ""
    context_length: int = 0


class _OllamaModels(Struct):
    models: list[_Running]


async def _ollama(link: Link, name: str, auth: Auth, load: bool = True) -> Survey | None:
    """Only a loaded model shows the context that it really has, which is seldom its training length."""
    if not (running := await link.ask(_OllamaModels, "/api/ps", auth)):
        return None
    if not name:
        raise _unnamed("Ollama")
    for model in running.models:
        if model.name.lower() in (name.lower(), f"{name.lower()}:latest"):
            return Survey("ollama", name, model.context_length, model.digest)
    if not load:
        return Survey("ollama", name, 0)
    await link.fetch("discover", "/api/generate", auth, {"model": name, "stream": False})
    return await _ollama(link, name, auth, load=False)


class _InstanceConfig(Struct):
    context_length: int = 0


class _Instance(Struct):
    id: str
    config: _InstanceConfig


class _StudioModel(Struct):
    key: str
    loaded_instances: list[_Instance]


class _StudioModels(Struct):
    models: list[_StudioModel]


async def _lm_studio(link: Link, name: str, auth: Auth, load: bool = True) -> Survey | None:
    if not (listing := await link.ask(_StudioModels, "/api/v1/models", auth)):
        return None
    loaded = [(model.key, instance) for model in listing.models for instance in model.loaded_instances]
    named = [pair for pair in loaded if pair[1].id == name] or [pair for pair in loaded if pair[0] == name]
    # A name that it does not know is answered by the model that is loaded.
    if not named and len(loaded) == 1 and all(model.key != name for model in listing.models):
        named = loaded
    if named:
        key, instance = named[0]
        return Survey("lm-studio", name or instance.id, instance.config.context_length, key)
    if not name:
        raise _unnamed("LM Studio")
    if not load:
        return Survey("lm-studio", name, 0)
    # A chat request loads it with the user's own settings, and only if they allow loading on demand.
    greeting = {"model": name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    await link.fetch("discover", "/v1/chat/completions", auth, greeting)
    return await _lm_studio(link, name, auth, load=False)


class _Listed(Struct):
    id: str
    owned_by: str | None = None
    root: str | None = None
    parent: str | None = None
    max_model_len: int | None = None


class _Listing(Struct):
    data: list[_Listed]


async def _listed(link: Link, name: str, auth: Auth) -> Survey | None:
    """vLLM, and whatever else gives `max_model_len` in its list of models."""
    listing = await link.ask(_Listing, "/v1/models", auth)
    models = {model.id: model for model in listing.data} if listing else {}
    if not (model := models.get(name) or next(iter(models.values()), None)):
        return None
    kind: Kind = "vllm" if model.owned_by == "vllm" else "other"
    base = models.get(model.parent or "", model)  # a LoRA adapter has its parent's window
    return Survey(kind, name or model.id, base.max_model_len or 0, model.root or "")
