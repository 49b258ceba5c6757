"""Refusals that a caller can repair, told apart from each server's own wording."""

import re

from ..wire.model import Refusal

_TOO_LONG = re.compile(
    r"exceeds? the (available context size|context length)|context_length_exceeded|exceed_context_size"
    r"|maximum (context|model) length|context (the )?overflows|n_keep\W.*\bn_ctx|greater than the context length"
    r"|longer than the (model's )?context length",
    re.IGNORECASE,
)
_PROMPT = re.compile(
    r"(\d+) (?:input tokens|in the messages|in your prompt)"  # vLLM
    r"|resulted in (\d+)|prompt \(length (\d+)\)"
    r"|keep the first (\d+)|n_keep\W+(\d+)"  # LM Studio
    r"|request \((\d+) tokens"  # llama-server, also behind another server
)
_WINDOW = re.compile(r"(?:length is|length of(?: only)?|n_ctx\W+|context size \()\s*(\d+)")


class Overflow(Refusal):
    """The prompt does not fit the server's window. A size that the server did not name is 0."""

    def __init__(self, message: str, prompt_tokens: int = 0, window: int = 0) -> None:
        super().__init__(400, message, "exceed_context_size_error")
        self.prompt_tokens = prompt_tokens
        self.window = window


class PoolFull(Refusal):
    """Requests that each fit have together filled the cache that llama-server's slots share."""


def sharpen(refusal: Refusal) -> Refusal:
    """The same refusal, as an `Overflow` or a `PoolFull` if it is one."""
    message = refusal.message
    if message.startswith("Context size has been exceeded"):
        return PoolFull(refusal.status, message, refusal.kind, refusal.details)
    # Parser and template errors quote the conversation, which can say anything.
    if message.startswith("Failed to parse") or "Jinja Exception" in message:
        return refusal
    if _TOO_LONG.search(f"{refusal.kind} {refusal.details.get('code', '')} {message[:500]}"):
        return Overflow(message, _number(_PROMPT, message), _number(_WINDOW, message))
    return refusal


def _number(pattern: re.Pattern[str], message: str) -> int:
    match = pattern.search(message[:500])
    return int("".join(match.groups(""))) if match else 0
