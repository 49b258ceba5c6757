"""Plays the cases into archived conversations, and asks for each."""

import json
import string
import tomllib
from dataclasses import dataclass
from pathlib import Path
from random import Random

from tests.memory.talk import Talk

from . import backdrop

EVIDENCE_TOKENS, RECALL_TOKENS = 1000, 2000


@dataclass
class Case:
    kind: str
    talk: Talk
    ask: str
    query: str
    expect: list[str]
    """Empty if nothing should be attached."""
    held_out: bool


@dataclass
class Result:
    case: Case
    attached: str
    recalled: str

    @property
    def unprompted(self):
        return all(value in self.attached for value in self.case.expect) if self.case.expect else not self.attached

    @property
    def by_recall(self):
        return all(value in self.recalled for value in self.case.expect)


def load(name):
    return tomllib.loads((Path(__file__).parent / f"{name}.toml").read_text())


def work(archive, random):
    talk, data, cases = Talk(archive), load("work"), []
    for number, case in enumerate(data["cases"]):
        value = "".join(random.choices(string.ascii_uppercase + string.digits, k=8))
        case = json.loads(json.dumps({"expect": ["$V"]} | case).replace("$V", value))
        for text in [case["text"]] if isinstance(case["text"], str) else case["text"]:
            plant(talk, case, text, random)
        if number % 9 == 0:
            module = backdrop.MODULES[number // 9 % len(backdrop.MODULES)]
            talk.user(f"Review {module}.py.")
            talk.call("read", backdrop.source(module), path=f"lib/{module}.py")
            talk.say("I found nothing to change.")
        cases.append(Case(case.get("kind", "work"), talk, case["ask"], case["query"], case["expect"], number % 3 == 2))
    return cases + [Case("quiet", talk, ask, "", [], number % 3 == 2) for number, ask in enumerate(data["quiet"])]


def plant(talk, case, text, random):
    talk.user(text if "said" in case else case.get("request", "Do the next step."))
    if "among" in case:
        output = backdrop.bury(text, case["among"], random, 1000 if "kind" in case else 150)
        if "read" in case:
            numbered = "\n".join(f"{number}: {line}" for number, line in enumerate(output.split("\n"), 1))
            talk.call("read", numbered, path=case["read"])
        else:
            talk.call("bash", output, command=case["command"])
    talk.say(text if "reply" in case else "Done.")


def dialogue(archive, random):
    talk, data = Talk(archive), load("dialogue")
    for session in data["sessions"]:
        filler = [f"{name}: {backdrop.fill(backdrop.SMALL_TALK, random)}" for name in ["Ines", "Tomas"] * 50]
        for line in session.splitlines() + filler:
            (talk.user if line.startswith("Ines") else talk.say)(line)
    numbered = enumerate(data["cases"])
    return [Case("dialogue", talk, c["ask"], c["ask"], c["expect"], number % 3 == 2) for number, c in numbered]


def build(archive, seed):
    return work(archive, Random(seed)) + dialogue(archive, Random(seed))


async def try_case(memory, case, count):
    scope = case.talk.scope(shown=1, count=count)
    evidence = await memory.evidence(scope, case.ask, EVIDENCE_TOKENS)
    recalled = await memory.answer(scope, json.dumps({"query": case.query}), RECALL_TOKENS)
    return Result(case, evidence.text if evidence else "", recalled)
