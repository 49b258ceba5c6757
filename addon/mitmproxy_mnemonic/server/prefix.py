"""What the next request will begin with, and how to tell that a request does."""

import msgspec
from xxhash import xxh3_64_hexdigest

from ..wire.model import Json
from .llama import Llama
from .records import Binding

PLACEHOLDER = "MnemonicPlaceholderForTheNextMessage"

# The fields besides `messages` that change how the start of a prompt is rendered.
_RENDERED = ("tools", "chat_template_kwargs", "reasoning_effort")


def bind(body: Json) -> Binding:
    """To a body that ends with a finished turn's reply. The reply is left out, since agents rewrite it."""
    return _binding(body, len(body["messages"]) - 1)


def extends(body: Json, binding: Binding) -> bool:
    """The body holds the bound messages, a reply, and more."""
    return len(body["messages"]) > binding.messages + 1 and _binding(body, binding.messages) == binding


def follows_directly(body: Json, binding: Binding) -> bool:
    """No further reply has been written since the binding was made."""
    return all(message["role"] != "assistant" for message in body["messages"][binding.messages + 1 :])


def has_media(body: Json) -> bool:
    contents = (message.get("content") for message in body["messages"])
    return any(part.get("type") != "text" for content in contents if isinstance(content, list) for part in content)


def with_next_message(body: Json, text: str) -> Json:
    return body | {"messages": [*body["messages"], {"role": "user", "content": text}]}


async def next_prefix(llama: Llama, body: Json) -> list[int]:
    """The tokens before the next user message's text.

    They are not the slot's own: a new user message makes many templates drop the last turn's reasoning.
    """
    prompt = await llama.render(with_next_message(body, PLACEHOLDER))
    # Trailing white space could merge with the start of the real message into one token.
    return await llama.tokenize(prompt.rpartition(PLACEHOLDER)[0].rstrip(), whole_prompt=True)


def digest(value: object) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(value))


def _binding(body: Json, count: int) -> Binding:
    messages = [message | {"reasoning_content": None} for message in body["messages"][:count]]
    ordered = [sorted(message.items()) for message in messages]
    return Binding(count, digest([[body.get(field) for field in _RENDERED], ordered]))
