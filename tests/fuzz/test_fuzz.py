"""A short seeded run of the fuzzer's checks, without atheris, and every input that it has found."""

import random
from pathlib import Path

import pytest

from .targets import CHECKS, SEEDS, reshape


@pytest.mark.parametrize("target", CHECKS)
def test_changed_inputs_are_served_or_refused(target):
    chance = random.Random(0)
    for seed in SEEDS[target]:
        for _ in range(200):
            flipped = bytearray(seed)
            flipped[chance.randrange(len(seed))] = chance.randrange(256)
            CHECKS[target](bytes(flipped))
            CHECKS[target](reshape(target, seed, chance))
    for path in Path(__file__).parent.glob(f"found/{target}-*"):
        CHECKS[target](path.read_bytes())
