"""A body as what it adds to an earlier one.

Bodies are split after each JSON object, which needs no parsing and gives back the very same bytes. Whatever an agent
does to its history, the messages that it left alone cost a few numbers.
"""

from collections.abc import Hashable, Sequence

JOINT = b"},"

type Delta = list[bytes | tuple[int, int]]
"""New pieces, and ranges of the earlier body's pieces."""


def split(body: bytes) -> list[bytes]:
    return body.split(JOINT)


def join(pieces: Sequence[bytes]) -> bytes:
    return JOINT.join(pieces)


def difference(pieces: Sequence[bytes], keys: Sequence[Hashable], earlier: Sequence[Hashable]) -> Delta:
    """`keys` stand for `pieces` as `earlier` does for the earlier body's, so that its text need not be kept."""
    places = dict(zip(reversed(earlier), reversed(range(len(earlier))), strict=True))
    delta: Delta = []
    index = 0
    while index < len(keys):
        start = end = places.get(keys[index], len(earlier))
        while end < len(earlier) and index < len(keys) and earlier[end] == keys[index]:
            end, index = end + 1, index + 1
        if end > start:
            delta.append((start, end))
        else:
            delta.append(pieces[index])
            index += 1
    return delta


def apply(delta: Delta, earlier: Sequence[bytes]) -> list[bytes]:
    return [piece for part in delta for piece in ([part] if isinstance(part, bytes) else earlier[part[0] : part[1]])]
