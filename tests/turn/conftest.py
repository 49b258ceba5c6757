import itertools

import pytest

from mitmproxy_mnemonic.turn import idle
from tests.turn.offline import Bench


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setattr(idle, "GRACE_S", 0)
    benches, numbers = [], itertools.count()

    def start(**options):
        benches.append(Bench(tmp_path / f"data{next(numbers)}", **options))
        return benches[-1]

    yield start
    for bench in benches:
        bench.engine.close()


@pytest.fixture
def bench(start):
    return start()


@pytest.fixture
def chat(bench):
    return bench.chat()
