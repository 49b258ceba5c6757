import argparse
import json
import random
from pathlib import Path

import pytest

from mitmproxy_mnemonic.server import counter, vocabulary
from mitmproxy_mnemonic.server.counter import Counter, estimate
from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import NOTES, models


def test_a_text_is_counted_once_and_its_count_can_be_replayed():
    told, first, replay = [], Counter(len), Counter()
    first.listener = lambda *pair: told.append(pair)
    assert [first.count(text) for text in ("three", "three", "")] == [5, 5, 0]
    assert len(told) == 2
    replay.seed(dict(told))
    assert replay.count("three") == 5 != estimate("three")


def test_the_least_recently_used_counts_are_dropped(monkeypatch):
    monkeypatch.setattr(counter, "CAPACITY", 2)
    counted = []
    cached = Counter(lambda text: counted.append(text) or 1)
    for text in "abacab":
        cached.count(text)
    assert counted == list("abcb")


async def test_an_estimate_stands_in_until_the_server_has_counted():
    async def remote(text, auth):
        if not auth:
            raise Refusal(401, "No key.")
        return 1000

    told, counts = [], Counter(remote=remote)
    counts.listener = lambda *pair: told.append(pair)
    await counts.prepare(["word"], {})
    assert (counts.count("word"), told) == (estimate("word"), [])
    await counts.prepare(["word", "word"], {"x-api-key": "k"})
    assert (counts.count("word"), len(told)) == (1000, 1)


@pytest.fixture(scope="module")
def real():
    return vocabulary.from_option(str(models.tokenizer_file()))


SAMPLES = {
    "prose": NOTES,
    "code": Path(argparse.__file__).read_text(),
    "digits": json.dumps([random.Random(n).random() for n in range(200)]),
    "hex": random.Random(0).randbytes(2000).hex(),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_estimates_are_close_and_hardly_ever_low(real, kind):
    assert 0.95 < estimate(SAMPLES[kind]) / real.count(SAMPLES[kind]) < 1.35


def test_a_cjk_character_is_estimated_at_over_one_token():
    assert 100 < estimate("你好世界" * 25) < 150
