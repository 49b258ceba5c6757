"""What we have asked of the server's slots, and how fast they read."""

from dataclasses import dataclass, field

TIMED_TOKENS = 64  # fewer say nothing about the speed of reading


@dataclass
class Traffic:
    begun: int = 0
    """Counts everything that can change what a slot holds."""
    open_chats: int = 0
    abandoned_at: float = float("-inf")
    """When we last hung up on a request, on the monotonic clock."""
    ms_per_token: dict[str, float] = field(default_factory=dict)
    """By the model's identity."""

    def time(self, identity: str, timings: object) -> None:
        """Learns from the `timings` of a llama-server reply."""
        match timings:
            case {"prompt_n": int(tokens), "prompt_ms": (int() | float()) as ms} if tokens >= TIMED_TOKENS:
                self.ms_per_token[identity] = ms / tokens
