"""JSON from outside: decoded within the limits, or refused with the cause."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from .limits import MAX_EMOJI, MAX_FIELDS, MAX_NESTING, MAX_VALUES
from .model import Json, Refusal

_ANY = msgspec.json.Decoder()
# One pass over the body both finds its fields and splits the history into items, which stay undecoded.
_FIELDS = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None])
_LOW = rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_SURROGATE = re.compile(rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(" + _LOW + rb")?|[c-fC-F][0-9a-fA-F]{2})")
_REPLACEMENT = rb"\ufffd"
_SCAN_BYTES = 1 << 20
_TOO_DEEP = f"JSON is nested more than {MAX_NESTING} levels deep"


def split_body(body: bytes) -> Json:
    """The body's fields. A list is given as its undecoded items."""
    if _too_many_values(body):
        raise Refusal(413, f"The request holds more than {MAX_VALUES:,} JSON values.")
    try:
        fields: Json = _decode(_FIELDS, body)
    except ValueError as error:
        raise Refusal(400, f"The request body is not a valid JSON object: {error}") from None
    if len(fields) > MAX_FIELDS:
        raise Refusal(413, f"The request has more than {MAX_FIELDS:,} top-level fields.")
    return fields


def load(data: bytes | Raw) -> Any:
    """Raises ValueError for anything that is not JSON within the nesting limit."""
    return shallow(_decode(_ANY, data))


def shallow[T](value: T) -> T:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not nested:
            return value
        level = [child for children in nested for child in children]
    raise ValueError(_TOO_DEEP)


def load_object(text: str) -> Json | None:
    """Call arguments and the like, or None if they are not a JSON object."""
    data = text.encode()
    try:
        value = None if _too_many_values(data) else load(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def dump(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def others(fields: Json, known: frozenset[str]) -> Json:
    """The fields that we do not know and that say something."""
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def mend(data: bytes) -> bytes:
    """Puts U+FFFD for each half of an emoji, which JavaScript leaves behind when it cuts a string."""
    return _SURROGATE.sub(_mend_escape, data, MAX_EMOJI)


def _mend_escape(match: re.Match[bytes]) -> bytes:
    data, run = match.string, match.start()
    while run and data[run - 1] == ord("\\"):
        run -= 1
    if (match.start() - run) % 2:  # an escaped backslash, so the first half is plain text
        return match[0][:6] + (_REPLACEMENT if match[1] else b"")
    return match[0] if match[1] else _REPLACEMENT


def _decode(decoder: msgspec.json.Decoder[Any], data: bytes | Raw) -> Any:
    try:
        try:
            return decoder.decode(data)
        except msgspec.DecodeError:
            return decoder.decode(mend(bytes(data)))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _too_many_values(data: bytes) -> bool:
    if len(data) <= 2 * MAX_VALUES or _marks(data) <= MAX_VALUES:
        return False
    # Marks inside strings do not count. Without the escapes, every quote opens or closes a string.
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = in_string = 0
    for start in range(0, len(data), _SCAN_BYTES):
        pieces = data[start : start + _SCAN_BYTES].split(b'"')
        count += _marks(b"".join(pieces[in_string::2]))
        if count > MAX_VALUES:
            return True
        in_string = (in_string + len(pieces) - 1) % 2
    return False


def _marks(data: bytes) -> int:
    """Every value but the outermost follows one of these."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")
