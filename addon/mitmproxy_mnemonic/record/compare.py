"""How a scene went this time, against how it went when it was recorded."""

import difflib
import re
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

from ..wire.decoding import dump, load_object
from ..wire.sse import Splitter
from .keys import STREAMED
from .scene import Scene
from .transcript import MARGIN, prompt_lines, quoted

CONTEXT_LINES = 2
PASSING = frozenset({"created", "created_at", "completed_at", "sequence_number"})
GENERATED_ID = re.compile(r"(?<=[_-])[0-9a-f]{24}\b")


@dataclass(frozen=True)
class Outcome:
    scene: Scene
    shown: bytes
    """The flow's request."""
    sent: bytes | None
    """The flow's response, if it is the one that the agent got."""


def differences(recorded: Outcome, now: Outcome, *, live: bool) -> list[str]:
    """A unified diff under a heading for each thing that changed. A live server's usage figures do not count."""
    lines: list[str] = []
    was_cut_short = live and recorded.scene.interrupted
    calls = zip_longest(recorded.scene.calls, now.scene.calls[: len(recorded.scene.calls) if was_cut_short else None])
    for old, new in calls:
        if old and new and old.body(recorded.shown) == new.body(now.shown):
            continue
        if not (old and new and old.purpose == new.purpose):
            names = [f"a call for {call.purpose}" if call else "no further call" for call in (old, new)]
            lines += ["The server would be asked something else:", f"- {names[0]}", f"+ {names[1]}"]
            break
        before, after = old.body(recorded.shown), new.body(now.shown)
        change = _diff(prompt_lines(before), prompt_lines(after)) or _diff(_exact(before), _exact(after))
        lines += [f"What the model would be given ({new.purpose}):", *change]
        break  # later calls repeat the same prompt
    if recorded.scene.interrupted:
        return lines
    change = _diff(_words(recorded.scene), _words(now.scene))
    if not (change or live or recorded.scene.failure) and recorded.sent and now.sent:
        change = _diff(_events(recorded.sent), _events(now.sent))
    return lines + (["What the agent would be sent:", *change] if change else [])


def _words(scene: Scene) -> list[str]:
    failure = scene.failure
    return scene.said.splitlines() + ([f"error {failure.status}", *quoted(failure.message)] if failure else [])


def _exact(body: bytes) -> list[str]:
    """For a change that a transcript does not show, such as one to line endings."""
    return body.decode(errors="replace").replace("\\n", "\\n\n").replace("},", "},\n").split("\n")


def _diff(before: list[str], after: list[str]) -> list[str]:
    """Each hunk is headed by the message that it is in."""
    lines = []
    for hunk in difflib.SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(CONTEXT_LINES):
        first = next(start for kind, start, *_ in hunk if kind != "equal")
        heading = next((line for line in reversed(before[: first + 1]) if not line.startswith(MARGIN)), "")
        lines.append(f"@@ {heading[:80]}")
        for kind, start, end, new_start, new_end in hunk:
            lines += [("  " if kind == "equal" else "- ") + line for line in before[start:end]]
            lines += ["+ " + line for line in after[new_start:new_end] if kind != "equal"]
    return lines


def _events(sent: bytes) -> list[str]:
    """A reply in any API, without what differs from run to run: ids, times, and where its text was split."""
    events = [data for _, data in Splitter().feed(sent)] or [sent]
    texts = [GENERATED_ID.sub("…", data.decode(errors="replace")) for data in events]
    lines = []
    for shape, group in groupby(map(_taken_apart, texts), key=lambda pair: pair[0]):
        words = "".join(words for _, words in group)
        lines.append(f"{shape} {dump(words)}" if words else shape)
    return lines


def _taken_apart(event: str) -> tuple[str, str]:
    words: list[str] = []

    def shape(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: shape(item, name) for name, item in value.items() if name not in PASSING}
        if isinstance(value, str) and key in STREAMED:
            words.append(value)
            return "…"
        return list(map(shape, value)) if isinstance(value, list) else value

    return dump(shape(load_object(event) or event)), "".join(words)
