"""Learns a chat template's habits by having llama-server render a few tiny conversations."""

import math
import re
from collections.abc import Iterable

from ..wire.model import Json, Refusal
from .llama import Llama
from .model import Template
from .vocabulary import Vocabulary

MAX_TAGS = 64

_TAG = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,40}\]")
_WORD, _ARGUMENTS, _THOUGHT = "x", '{"x": "x"}', "a thought from an earlier turn"
_USER: Json = {"role": "user", "content": _WORD}
_REPLY: Json = {"role": "assistant", "content": _WORD}
_PARAMETERS = {"type": "object", "properties": {_WORD: {"type": "string", "description": _WORD}}, "required": [_WORD]}
_TOOLS = [{"type": "function", "function": {"name": _WORD, "description": _WORD, "parameters": _PARAMETERS}}]
_LONG_ID, _SHORT_ID = "Zk3vQ9xB7mTq2LwR8yHd5NcJ4fGs6PaE", "Zk3vQ9xB7"  # the first is like the server's own


async def probe_template(llama: Llama, specials: tuple[str, ...]) -> Template:
    async def accepts(*messages: Json) -> bool:
        return await _render(llama, messages) is not None

    if not await accepts(_USER):
        return Template(specials=specials)
    short_ids = not await accepts(_USER, *_exchange(_LONG_ID)) and await accepts(_USER, *_exchange(_SHORT_ID))
    call_id = _SHORT_ID if short_ids else _LONG_ID
    alternates = not (await accepts(_USER, _USER) and await accepts(_USER, *_exchange(call_id), _USER))
    earlier = await _render(llama, [_USER, _REPLY | {"reasoning_content": _THOUGHT}, _USER])
    return Template(alternates, short_ids, _THOUGHT in (earlier or ""), specials, *await _overheads(llama, call_id))


def specials_in(vocabulary: Vocabulary, template: str) -> tuple[str, ...]:
    """A user-defined token that the template does not use, such as Gemma's `<table>`, is ordinary text."""
    return _tag_like([*vocabulary.control, *(token for token in vocabulary.user_defined if token in template)])


async def probe_specials(llama: Llama, template: str) -> tuple[str, ...]:
    """For when the vocabulary cannot be read."""
    return tuple([tag for tag in _tag_like(_TAG.findall(template))[:MAX_TAGS] if len(await llama.tokenize(tag)) == 1])


def _tag_like(tokens: Iterable[str]) -> tuple[str, ...]:
    tags = (token for token in tokens if len(token) > 2 and token[0] in "<[")
    return tuple(sorted({tag for tag in tags if not (tag.startswith("<|") and tag.endswith("|>"))}))


def _exchange(call_id: str, calls: int = 1) -> list[Json]:
    call = {"id": call_id, "type": "function", "function": {"name": _WORD, "arguments": _ARGUMENTS}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call] * calls},
        {"role": "tool", "tool_call_id": call_id, "content": _WORD},
    ]


async def _render(llama: Llama, messages: Iterable[Json]) -> str | None:
    """None if the template rejects these messages, or if the server takes no tools."""
    try:
        return await llama.render({"messages": list(messages), "tools": _TOOLS})
    except Refusal as refusal:
        if refusal.status not in (400, 404, 500):
            raise
        return None


async def _overheads(llama: Llama, call_id: str) -> tuple[int, int, int]:
    """Tokens around a message, a result and a call, from how much one more of each adds."""

    async def size(*messages: Json) -> int:
        prompt = await _render(llama, [_USER, *messages])
        return len(await llama.tokenize(prompt)) if prompt else 0

    usual = Template()
    word = len(await llama.tokenize(_WORD))
    call_text = word + len(await llama.tokenize(_ARGUMENTS))
    turn = await size(_REPLY, _USER) - await size() - 2 * word
    per_message = math.ceil(turn / 2) if turn > 0 else usual.per_message
    once = await size(*_exchange(call_id))
    pair = await size(*_exchange(call_id), *_exchange(call_id)) - once - per_message - call_text - word
    if not once or pair <= 0:
        return per_message, usual.per_result, usual.per_call
    per_call = await size(*_exchange(call_id, calls=2)) - once - call_text
    if not 0 < per_call < pair:  # it renders one call a message; calls and results come in pairs, so the sum holds
        per_call = pair // 2
    return per_message, pair - per_call, per_call
