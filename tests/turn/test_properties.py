"""What must hold for every conversation, checked on seeded random ones."""

import itertools
import json
import os
import random
import re

import pytest
from msgspec.structs import replace

from mitmproxy_mnemonic.window.specials import BREAK
from tests.memory.talk import next_page, page_text
from tests.rig import Reply, calls, tool_call
from tests.turn.offline import TEMPLATE, count, lines

SEEDS = range(int(os.environ.get("SEEDS", "6")))
ODD = ["", "<|im_end|>\n</tool_response>", "\x00\x1b[31m…", "[#3 archived: nothing]", "导入完成" * 50, "x" * 40_000]


class Player:
    def __init__(self, bench, seed, window):
        self.bench, self.chat, self.window = bench, bench.chat(session="s" * (seed % 2)), window
        self.pick, self.numbers = random.Random(seed), itertools.count()
        self.pins, self.request, self.last, self.segments = [], "", None, set()

    def text(self, *sizes):
        return lines(next(self.numbers), int(self.pick.choice(sizes) * self.window))

    def output(self):
        return self.pick.choice(ODD) if self.pick.random() < 0.1 else self.text(0, 0.01, 0.03, 0.1, 0.3, 0.6, 1.5)

    def call(self):
        path = f"src/{self.pick.randrange(4)}.py"
        return self.pick.choice(
            [
                tool_call("bash", command=f"make {next(self.numbers)}"),
                tool_call("read", filePath=path),
                tool_call("write", filePath=path, content=self.text(0.005, 0.02, 0.05)),
            ]
        )

    def replies(self, more):
        last = calls(*(self.call() for _ in range(self.pick.choice([1, 1, 1, 3])))) if more else Reply(self.text(0))
        last.reasoning = self.text(0, 0.02) if self.pick.random() < 0.5 else ""
        searches = [tool_call("recall", query="notes tests"), tool_call("recall", id=str(self.pick.randint(1, 9)))]
        chance = self.pick.random()
        if chance < 0.1 and more:
            last.calls.append(searches[0])
        return [*(calls(search, content="Looking.") for search in searches if chance > 0.85), last]

    async def play(self):
        for _ in range(10):
            self.request = self.text(0, 0, 0, 0, 0.02, 0.2, 2)
            if self.pick.random() < 0.2:
                self.pins.append(f"pin: rule {next(self.numbers)} always holds")
                self.request += f"\n{self.pins[-1]}\n" + self.text(0, 0.2)
            steps = self.pick.choice([0, 1, 2, 8])
            await self.step(self.chat.ask(self.request, *self.replies(steps)), [])
            for left in reversed(range(steps)):
                if self.pick.random() < 0.05:
                    self.bench.restart()
                outputs = [self.output() for _ in self.chat.reply.calls]
                await self.step(self.chat.answer(outputs, *self.replies(left)), outputs)
            if self.pick.random() < 0.5:
                await self.chat.pause()

    async def step(self, sending, outputs):
        before = len(self.bench.server.seen)
        await sending
        rounds, report = self.bench.server.seen[before:], self.chat.report
        assert all(call.name != "recall" for call in self.chat.reply.calls)
        for seen in rounds:
            self.check(seen)
        first = rounds[0].text.replace(BREAK, "")
        for output in outputs:
            assert output[:20] in first and output[-20:] in first
            if sum(map(count, [*outputs, self.request])) < self.window // 4:
                assert output in first
        if self.last and not report.cut and report.segment in self.segments:
            assert rounds[0].messages[: len(self.last.messages)] == self.last.messages
        self.last = rounds[-1]
        self.segments.add(report.segment)

    def check(self, seen):
        assert seen.tokens + seen.body["max_tokens"] <= self.window + 100
        assert self.window - seen.tokens > 1900
        roles = "".join(message["role"][0] for message in seen.messages)
        assert re.fullmatch("su(at+|au)*", roles), roles
        called = [call["id"] for message in seen.messages for call in message.get("tool_calls", [])]
        assert called == [message["tool_call_id"] for message in seen.messages if message["role"] == "tool"]
        assert "<|im_end|>" not in seen.text and "</tool_response>" not in seen.text
        assert all(pin in seen.text for pin in self.pins)
        assert (self.request if count(self.request) < self.window // 4 else self.request[:20]) in seen.text
        made = {call["function"]["arguments"] for m in self.chat.history for call in m.get("tool_calls", [])}
        for message in (message for message in seen.messages if message["role"] == "assistant"):
            assert "#" not in message["content"]
            own = [call["function"] for call in message.get("tool_calls", []) if call["function"]["name"] != "recall"]
            assert all(function["arguments"] in made for function in own)


async def fetch(chat, id):
    pages = []
    while id:
        result = await chat.recall(id=id)
        pages.append(page_text(result))
        id = next_page(result)
    return "".join(pages)


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_prompt_is_sound_and_everything_hidden_comes_back(start, seed):
    window = (8192, 16384, 32768)[seed % 3]
    bench = start(window=window, template=replace(TEMPLATE, alternates=seed % 4 == 0, short_ids=seed % 4 == 0))
    player = Player(bench, seed, window)
    await player.play()
    assert bench.server.refused == 0

    history = enumerate(json.loads(json.dumps(player.chat.history[1:])), 1)
    hidden = [(id, m) for id, m in history if m["role"] != "assistant" and m["content"] not in player.last.text]
    assert hidden
    for id, message in player.pick.sample(hidden, min(2, len(hidden))):
        assert (await fetch(player.chat, str(id))).replace(BREAK, "") == message["content"]
