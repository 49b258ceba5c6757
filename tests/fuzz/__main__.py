"""Fuzzes one parser with atheris: `python -m tests.fuzz sse|chat|messages|responses|gguf [libFuzzer flags]`.

An input that fails is written to tests/fuzz/found, where test_fuzz.py runs it from then on.
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mitmproxy_mnemonic"]):
    from .targets import CHECKS, SEEDS, reshape


def main(target=None, *flags):
    if target not in CHECKS:
        sys.exit(__doc__)

    def mutate(data, max_size, seed):
        if target == "gguf" or seed % 2:
            return atheris.Mutate(data, max_size)
        return reshape(target, data, random.Random(seed))[:max_size]

    found = Path(__file__).with_name("found")
    found.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        defaults = ["-max_total_time=60", "-timeout=5", "-print_final_stats=1", f"-artifact_prefix={found}/{target}-"]
        atheris.Setup([sys.argv[0], corpus, *defaults, *flags], CHECKS[target], custom_mutator=mutate)
        atheris.Fuzz()


main(*sys.argv[1:])
