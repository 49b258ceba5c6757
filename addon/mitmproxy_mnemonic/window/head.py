"""The start of every prompt: the system message and the tools. It must not change, or the whole cache is lost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from ..wire.model import Json, Message
from . import wording
from .sheet import Scales

DESCRIPTION_LENGTHS = (1200, 600, 300, 150)  # tried in turn, in characters
TOOLS_PREAMBLE = 100  # what a template says about calling tools; the server's own count corrects it


@dataclass(frozen=True)
class Head:
    system: Message | None
    tools: list[Json]
    system_tokens: int
    tool_tokens: int
    recall: str = ""
    """The recall tool's name; empty if the model has none."""
    documents: dict[str, str] = field(default_factory=dict)
    """Tool descriptions that were shortened, by recall id."""

    @property
    def tokens(self) -> int:
        return self.system_tokens + self.tool_tokens


def plain_head(system: Sequence[Message], scales: Scales, *more: str) -> Head:
    text = "\n\n".join(filter(None, [*(message.text for message in system), *more]))
    message = Message("system", (text,), extra=system[0].extra if system else {}) if text else None
    return Head(message, [], scales.weigh(message) if message else 0, 0)


def head_of(system: Sequence[Message], tools: Sequence[Json], recall: Json, scales: Scales, window: int) -> Head:
    """`recall` is the function that we add, unless the agent has no tools."""
    if not tools:
        return plain_head(system, scales)
    name = recall["name"]
    plain = plain_head(system, scales, wording.ARCHIVE + wording.ARCHIVE_TOOL.format(tool=name))
    for length in (None, *DESCRIPTION_LENGTHS):
        documents: dict[str, str] = {}
        declared = [_shortened(tool, length, name, documents) for tool in tools]
        declared.append({"type": "function", "function": recall})
        tokens = TOOLS_PREAMBLE + sum(scales.count(tool_text(tool)) for tool in declared)
        if plain.tokens + tokens <= window // 3:
            break
    return Head(plain.system, declared, plain.tokens, tokens, name, documents)


def tool_text(tool: Json) -> str:
    """A tool as most templates print it."""
    return msgspec.json.format(msgspec.json.encode(tool), indent=0).decode()


def _shortened(tool: Json, length: int | None, recall: str, documents: dict[str, str]) -> Json:
    function = tool.get("function")
    if length is None or not isinstance(function, dict) or not isinstance(text := function.get("description"), str):
        return tool
    id = f"tool:{function.get('name')}"
    sentence_end = max(text.rfind(". ", 0, length), text.rfind("\n", 0, length)) + 1
    start = text[:sentence_end] if sentence_end > length // 2 else text[:length].rsplit(" ", 1)[0]
    short = wording.SHORTENED_TOOL.format(start=start.rstrip(), tool=recall, id=id)
    if len(text) <= length or len(short) >= len(text):
        return tool
    documents[id] = text
    return tool | {"function": function | {"description": short}}
