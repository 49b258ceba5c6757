"""What was done for one request, for people to read."""

from msgspec import Struct

from ..wire.events import Usage


class Report(Struct):
    side: bool = False
    """A request that is no part of a conversation, such as one for a title."""
    conversation: str = ""
    history_tokens: int = 0
    prompt_tokens: int = 0
    receipts: int = 0
    recalled_lines: int = 0
    recalls: int = 0
    cut: bool = False
    segment: int = 1
    repairs: int = 0
    restored: bool = False
    usage: Usage = Usage()

    def line(self) -> str:
        usage = self.usage
        prompt = _short(usage.prompt or self.prompt_tokens)
        facts = [
            f"{prompt}, left alone" if self.side else f"{_short(self.history_tokens)} → {prompt}",
            _counted(self.receipts, "receipt"),
            _counted(self.recalled_lines, "line") + " recalled" if self.recalled_lines else "",
            _counted(self.recalls, "recall call"),
            f"cut (segment {self.segment})" if self.cut else f"segment {self.segment}" * (self.segment > 1),
            _counted(self.repairs, "repair"),
            "state restored" if self.restored else "",
            f"cache {usage.cached * 100 // usage.prompt}%" if usage.prompt else "",
        ]
        return ", ".join(filter(None, facts))


def idle_line(purpose: str, segment: int = 0, *, saved: bool = False, interrupted: bool = False) -> str:
    """`purpose` is that of the last call, if there was one. `segment` is the one that a cut opened."""
    facts = [
        f"cut (segment {segment})" if segment else "",
        {"notes": "handoff notes", "warm": "warm-up"}.get(purpose, "nothing to send"),
        "state saved" if saved else "",
        "called off" if interrupted else "",
    ]
    return "between turns: " + ", ".join(filter(None, facts))


def _short(tokens: int) -> str:
    return f"{tokens / 1000:.0f}K" if tokens >= 10_000 else f"{tokens / 1000:.1f}K" if tokens >= 1000 else str(tokens)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number > 1)}" if number else ""
