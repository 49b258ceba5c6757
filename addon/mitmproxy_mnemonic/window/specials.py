"""Keeps text such as `<|im_end|>` from becoming the real token, and undoes that when the model copies it.

A zero-width space goes after the first character. Where there was one already it gets a second, so removing one
always gives the original back.
"""

import re
from collections.abc import Iterable

BREAK = "\u200b"
BREAK_IN_JSON = rf"(?:{BREAK}|\\u200[bB])"
ANY_BARRED = r"[|｜][^\s|｜<>]{1,60}[|｜]>"
UNDECIDED = re.compile(rf"[<\[](?:\\(?:u(?:2(?:00?)?)?)?|{BREAK_IN_JSON}\S{{0,100}})?\Z")


class Defuser:
    def __init__(self, specials: Iterable[str]) -> None:
        specials = sorted(specials)
        self._anywhere = _pattern(specials, "", f"{BREAK}*")
        # Where the server does not split reasoning off, its tags are a real part of the model's own text.
        self._in_own_text = _pattern([s for s in specials if "think" not in s.lower()], "", f"{BREAK}*")
        self._defused = _pattern(specials, BREAK_IN_JSON, f"{BREAK_IN_JSON}*")

    def __call__(self, text: str, *, own: bool = False) -> str:
        return (self._in_own_text if own else self._anywhere).sub(rf"\g<0>{BREAK}", text)

    def undo(self, arguments: str) -> str:
        return self._defused.sub(lambda found: found[0][0], arguments)


class Restorer:
    """Undoes a `Defuser` in call arguments that arrive in pieces."""

    def __init__(self, defuser: Defuser) -> None:
        self._defuser, self._held = defuser, ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        undecided = UNDECIDED.search(text, max(0, len(text) - 110))
        end = undecided.start() if undecided else len(text)
        self._held = text[end:]
        return self._defuser.undo(text[:end])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._defuser.undo(held)


def _pattern(specials: list[str], taken: str, skipped: str) -> re.Pattern[str]:
    branches = []
    for first, rests in (("<", [ANY_BARRED]), ("[", [])):
        rests += [re.escape(special[1:]) for special in specials if special[0] == first and special[1:]]
        if rests:
            branches.append(f"{re.escape(first)}{taken}(?={skipped}(?:{'|'.join(rests)}))")
    return re.compile("|".join(branches))
