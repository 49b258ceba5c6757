"""A reply is several items in Responses, and one message everywhere else."""

from itertools import chain, groupby, pairwise

from .model import Message
from .recent import RECENT

_SPAN = 64
_BYTES_PER_ITEM = 32  # the text is shared with the items, which are counted already


def merged(keys: list[bytes], items: list[Message]) -> list[Message]:
    """Joins each run of assistant items. Whole spans of the history are remembered, so only its end is walked."""
    borders = [0]
    while (border := _next_border(items, borders[-1] + _SPAN)) < len(items):
        borders.append(border)
    spans = [slice(*pair) for pair in pairwise(borders)]

    def make(number: int) -> tuple[list[Message], int]:
        span = spans[number]
        return _walk(keys[span], items[span]), _BYTES_PER_ITEM * (span.stop - span.start)

    settled = RECENT.get([("span", b"".join(keys[span])) for span in spans], make)
    return [*chain.from_iterable(settled), *_walk(keys[borders[-1] :], items[borders[-1] :])]


def _next_border(items: list[Message], position: int) -> int:
    while position < len(items) and items[position].role == "assistant":
        position += 1
    return position


def _walk(keys: list[bytes], items: list[Message]) -> list[Message]:
    messages: list[Message] = []
    start = 0
    for role, group in groupby(items, lambda item: item.role):
        run = list(group)
        end = start + len(run)
        messages += _reply(keys[start:end], run) if role == "assistant" and len(run) > 1 else run
        start = end
    return messages


def _reply(keys: list[bytes], run: list[Message]) -> list[Message]:
    def make(_: int) -> tuple[Message, int]:
        parts = tuple(part for item in run for part in item.parts)
        calls = tuple(call for item in run for call in item.calls)
        return Message("assistant", parts, "".join(item.reasoning for item in run), calls), _BYTES_PER_ITEM * len(run)

    return RECENT.get([b"".join(keys)], make)
