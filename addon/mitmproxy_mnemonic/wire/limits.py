"""What a request may hold. Each limit is far above real use, and there to keep time and memory bounded."""

MAX_BODY_BYTES = 256 * 1024 * 1024
MAX_EMOJI = 1_000_000
"""Escaped surrogates that are looked at in a body that needs mending. A half beyond them leaves it invalid."""
MAX_FIELDS = 1_000
MAX_MESSAGES = 200_000
MAX_NESTING = 128
MAX_VALUES = 4_000_000
"""JSON values in a body. Two bytes of JSON can become a Python object of fifty."""
