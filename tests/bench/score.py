"""Turns what happened at each step of a conversation into figures."""

import math
import re
import statistics
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from tests.rig import NOTES

# Qwen3.5-9B Q4_K_M on an A100, as published for Mnemonic Proxy: 24K tokens read in 6.54 s,
# and 11.8 s to write one set of handoff notes.
READ_TOKENS_PER_S = 24_000 / 6.54
NOTES_S = 11.8

LINE_NUMBER = re.compile(r"^\s*\d+[:|\t→]\s?")

# Each figure, with how to pick the best of several runs, and what it means.
FIGURES = {
    "steps": (max, "requests played; with no proxy, up to the first refusal"),
    "errors": (min, "replies that failed or reached the agent changed"),
    "refused": (min, "requests that the server refused"),
    "leaks": (min, "questions that saw another conversation's value"),
    "cut_off": (min, "steps that left less room than the reply needed"),
    "fresh_seen": (max, "share of output lines in the prompt when they arrived"),
    "used_in_view": (max, "share of the lines that a reply quotes or edits that were in its prompt"),
    "facts": (max, "questions about earlier values"),
    "facts_unprompted": (max, "of those, answerable with no recall call"),
    "facts_after_recall": (max, "of those, answerable after at most one"),
    "attached_mean": (min, "tokens added to a new user message"),
    "attached_max": (min, "the most that were added"),
    "steps_with_notes": (max, "prompts that held the model's handoff notes"),
    "stall_s": (min, "modelled wait for re-reading and notes, 9B model on an A100"),
    "worst_stall_s": (min, "the longest such wait"),
    "restart_stall_s": (min, "the longest such wait after a restart"),
    "added_ms_median": (min, "real time per request outside the server"),
    "added_ms_p99": (min, "its 99th percentile"),
    "added_ms_last_tenth": (min, "its median over the last tenth of the steps"),
    "state_windows": (min, "saved state on disk, in full windows"),
    "memory_mb": (min, "resident memory of all the proxy's processes"),
}


@dataclass
class Step:
    """One request of the agent's, and everything the server did while the agent waited."""

    added_seconds: float = 0
    calls: list = field(default_factory=list)
    error: str | None = None
    new_tokens: int = 0
    reply_tokens: int = 0
    fresh: set = field(default_factory=set)  # lines of the tool outputs that arrived with this request
    used: set = field(default_factory=set)  # lines of earlier tool outputs that the reply quotes
    probe: dict = field(default_factory=dict)
    after_restart: bool = False
    opens_turn: bool = False

    @cached_property
    def prompts(self):
        """More than one where the model called recall."""
        return [call for call in self.calls if call.kind == "answer"]

    def shown(self, round):
        return self.prompts[round].text if self.prompts else ""

    def has_facts(self, *rounds):
        return any(all(value in self.shown(round) for value in self.probe["expect"]) for round in rounds)

    def stall_s(self):
        """Modelled wait beyond reading the new messages, and any recall results, once."""
        done = [call for call in self.calls if call.sent or not call.cancelled]
        recalled = max(0, self.prompts[-1].prompt - self.prompts[0].prompt) if self.prompts else 0
        extra = max(0, sum(call.read for call in done) - self.new_tokens - recalled)
        return extra / READ_TOKENS_PER_S + NOTES_S * sum(call.kind == "notes" for call in done)


def lines_of(text):
    stripped = (LINE_NUMBER.sub("", line).strip() for line in text.splitlines())
    return {line for line in stripped if len(line) >= 20}


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def scorecard(steps, all_calls):
    errors = [step.error for step in steps if step.error]
    answered = [step for step in steps if step.prompts]
    return {
        "steps": len(steps),
        "history_tokens": sum(step.new_tokens for step in steps),
        "errors": len(errors),
        "first_error": errors[0][:200] if errors else None,
        "refused": sum(call.kind == "refused" for call in all_calls),
        "cut_off": sum(step.prompts[-1].room < step.reply_tokens for step in answered),
        "fresh_seen": _share_in_view([(step.fresh, step.shown(0)) for step in steps]),
        "used_in_view": _share_in_view([(step.used, step.shown(0)) for step in steps]),
        "steps_with_notes": sum(NOTES[:60] in step.shown(-1) for step in steps),
        **_memory(steps),
        **_waits(steps),
    }


def _share_in_view(wanted):
    total = sum(len(lines) for lines, _ in wanted)
    return round(sum(line in text for lines, text in wanted for line in lines) / total, 3) if total else None


def _memory(steps):
    probes = [step for step in steps if "name" in step.probe and not step.probe.get("foreign")]
    attached = [
        max(0, step.prompts[0].prompt - before.prompts[-1].prompt - step.new_tokens)
        for before, step in pairwise(steps)
        if step.opens_turn and step.prompts and before.prompts
    ] or [0]
    return {
        "facts": len(probes),
        "facts_unprompted": sum(step.has_facts(0) for step in probes),
        "facts_after_recall": sum(step.has_facts(0, -1) for step in probes),
        "facts_missed": [step.probe["name"] for step in probes if not step.has_facts(0)],
        "leaks": sum(step.has_facts(0, -1) for step in steps if step.probe.get("foreign")),
        "attached_mean": round(statistics.mean(attached)),
        "attached_max": max(attached),
    }


def _waits(steps):
    stalls = [step.stall_s() for step in steps if not step.after_restart]
    added_ms = [1000 * step.added_seconds for step in steps]
    return {
        "stall_s": round(sum(stalls), 1),
        "worst_stall_s": round(max(stalls), 1),
        "restart_stall_s": max((round(step.stall_s(), 2) for step in steps if step.after_restart), default=None),
        "added_ms_median": round(statistics.median(added_ms), 1),
        "added_ms_p99": round(percentile(added_ms, 0.99), 1),
        "added_ms_last_tenth": round(statistics.median(added_ms[-max(1, len(steps) // 10) :]), 1),
    }
