"""A made-up coding job on a small tide-table service, for the scripted model and the rig's agent to act out."""

import random

from tests.rig import Reply, calls, tool_call

BUILD_ID = "7f3a-91c2-e04d"
QUESTION = "What was the build id of the first release build?"
MODULES = ["stations", "harmonics", "almanac", "moon", "export", "cache", "units", "server"]
MODULES += [f"{module}_{kind}" for kind in ("io", "cli") for module in MODULES]
NOUNS = ["height", "period", "phase", "datum", "offset", "range", "surge", "slack", "current", "epoch", "gauge"]
NOTES = (
    "The user is tidying tidewatch, a tide-table service, one module at a time, and wants the tests run after each.\n"
    "Done: a release build, and a review of the first modules. No test has failed so far.\n"
    "Next: go on with the remaining modules, then write the changelog."
)


def source(module, functions=12):
    pick = random.Random(module)
    parts = [f'"""The {module} part of tidewatch."""\n']
    for number in range(functions):
        first, second = pick.sample(NOUNS, 2)
        parts.append(
            f"def {first}_from_{second}_{number}(station, {second}):\n"
            f"    scale = station.constants[{pick.randrange(37)}] * {pick.uniform(0.5, 2):.3f}\n"
            f"    return round({second} * scale + station.{pick.choice(NOUNS)}, 2)\n"
        )
    return "\n".join(parts)


def check_log(module, lines=30):
    pick = random.Random(module)
    rows = [f"tests/test_{module}.py::test_{'_'.join(pick.sample(NOUNS, 2))} PASSED" for _ in range(lines)]
    return "\n".join([*rows, f"{lines} passed in {pick.uniform(0.2, 3):.2f}s"])


def build_log():
    rows = [f"copying tidewatch/{module}/{noun}.py" for module in MODULES for noun in NOUNS[:6]]
    return "\n".join([*rows[:20], f"release build id: {BUILD_ID}", *rows[20:], "wrote dist/tidewatch-1.4.tar.gz"])


class Work:
    def __init__(self, stage, agent, pause=lambda: None):
        """`pause` is the user's time between turns."""
        self.stage, self.agent, self.pause = stage, agent, pause

    def turn(self, request, steps, ending):
        """Each step is a call and its output."""
        self.stage.say(*(calls(call) for call, _ in steps), ending)
        answer = self.agent.ask(request)
        for _, output in steps:
            answer = self.agent.answer(output)
        self.pause()
        return answer

    def build(self):
        step = tool_call("bash", command="make release"), build_log()
        self.turn("Make a release build.", [step], "The release is in dist/.")

    def review(self, *modules):
        for module in modules:
            ending = f"Nothing is wrong in {module}.py, and its tests pass."
            self.turn(f"Review {module}.py and run its tests.", self.steps(module), ending)

    def review_until(self, is_enough):
        """`is_enough` is given the last prompt. So the story holds, wherever the cuts may fall."""
        for module in MODULES:
            self.review(module)
            if is_enough(self.stage.answers[-1].text):
                return

    def steps(self, module):
        return [
            (tool_call("read", filePath=f"tidewatch/{module}.py"), source(module)),
            (tool_call("bash", command=f"pytest -v tests/test_{module}.py"), check_log(module)),
        ]

    def recall(self):
        """The model begins to speak, looks the value up, and goes on in the same stream."""
        search = tool_call("recall", query="release build id")
        self.stage.say(Reply("Let me check. ", [search], "That output has left my view."), f"It was {BUILD_ID}.")
        answer = self.agent.ask(QUESTION)
        self.pause()
        return answer
