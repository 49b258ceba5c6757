import argparse
import json
import random
from pathlib import Path

import pytest

from mitmproxy_mnemonic.server import counter, vocabulary
from mitmproxy_mnemonic.server.counter import Counter, estimate
from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import NOTES, models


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
        asked.append(text)
        return 1000

    asked, counts = [], Counter(remote=remote)
    await counts.prepare(["word"], {})
    assert counts.count("word") == estimate("word")
    for _ in range(2):
        await counts.prepare(["word", "word"], {"x-api-key": "k"})
    assert (counts.count("word"), asked) == (1000, ["word"])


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
