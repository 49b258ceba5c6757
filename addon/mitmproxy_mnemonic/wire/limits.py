"""What a request may hold. Each limit is far above real use, and there to keep time and memory bounded."""

from .model import Message, Refusal

MAX_BODY_BYTES = 256 * 1024 * 1024
MAX_EMOJI = 1_000_000
"""Escaped surrogates that are looked at in a body that needs mending. A half beyond them leaves it invalid."""
MAX_FIELDS = 1_000
MAX_MESSAGES = 200_000
MAX_NESTING = 128
MAX_UNANSWERED = 1_000
"""Messages in a row without a reply. They stay or leave together, and planning that is quadratic."""
MAX_VALUES = 4_000_000
"""JSON values in a body. Two bytes of JSON can become a Python object of fifty."""


def check_unanswered(messages: list[Message]) -> None:
    """Leaps from reply to reply, so a long history costs next to nothing."""
    reply = -1
    while (end := reply + MAX_UNANSWERED + 1) < len(messages):
        reply = next((index for index in range(end, reply, -1) if messages[index].role == "assistant"), -1)
        if reply < 0:
            raise Refusal(413, f"The history has more than {MAX_UNANSWERED:,} messages in a row without a reply.")
