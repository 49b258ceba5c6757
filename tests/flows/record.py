"""Records flows/ again: `make flows`, or `make flows ARGS="recall notes"` for some of them."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.rig.places import ROOT

from .sessions import SESSIONS, scenes_in

FLOWS = ROOT / "flows"


def record(name):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"{name}.flow")
        SESSIONS[name].record(path, Path(scratch))
        scenes = scenes_in(path)
        if not SESSIONS[name].shows(scenes):
            lines = [f"{name}: not kept, as it does not show its feature", *(s.flow.comment for s in scenes)]
            print("\n  ".join(lines))
            return False
        shutil.copyfile(path, FLOWS / path.name)
        print(f"{name}: {sum(bool(s.scene.path) for s in scenes)} requests, {path.stat().st_size // 1024} KB")
        return True


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SESSIONS):
        sys.exit(f"There is no session called {unknown.pop()}. Choose from: {', '.join(SESSIONS)}.")
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(record, sys.argv[1:] or SESSIONS))))
