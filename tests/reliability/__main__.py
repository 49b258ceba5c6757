"""The reliability runs at full size. Each prints its figures as JSON. The model is scripted."""

import argparse
import json
import tempfile
from pathlib import Path

from . import growth, inputs, kills, load, shapes

RUNS = {
    "kills": lambda folder, size: kills.run(folder, round(100 * size)),
    "load": lambda folder, size: load.run(folder, 600 * size, pause=2),
    "rush": lambda folder, size: load.run(folder, 420 * size),
    "growth": lambda folder, size: growth.run(folder, round(10_000 * size)),
    "shapes": lambda folder, size: shapes.run(folder, round(20_000 * size)),
    "inputs": lambda folder, size: inputs.run(folder, large=size >= 1),
}

parser = argparse.ArgumentParser(prog="python -m tests.reliability", description=__doc__)
parser.add_argument("--only", choices=RUNS)
parser.add_argument("--size", type=float, default=1, help="1 is 100 kills, ten minutes of load and 10,000 steps")
arguments = parser.parse_args()
for name in [arguments.only] if arguments.only else RUNS:
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({name: RUNS[name](Path(scratch), arguments.size)}, indent=1), flush=True)
