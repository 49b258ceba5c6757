"""Installs the last commit outside the checkout, as a wheel and by git URL, and uses each copy.

python -m tests.bench.installs      It needs a package index, and exits non-zero if a step fails.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mitmproxy_mnemonic.cli.launch import child, proxy_version, wait_until
from tests.rig import Agent, Stage, free_port
from tests.rig.places import ROOT

UV = Path(sys.executable).with_name("uv")


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != status:
        raise SystemExit(f"{done.args} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def serve(mnemonic, place):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Stage() as stage:
        command = [mnemonic, "serve", "-p", str(port), f"--set=confdir={place}", f"--set=mnemonic_upstream={stage.url}"]
        with child(command, stdout=subprocess.DEVNULL) as proxy:
            assert wait_until(lambda: proxy_version(url), proxy, 60), "the proxy did not start"
            assert Agent(url).ask("Hello there.").content == "Done."
    assert [each["title"] for each in json.loads(run(mnemonic, "list", "--json"))] == ["Hello there."]


def use(name, requirement, place, flows):
    """The environment's own bin folder is not on PATH, as with pipx and `uv tool`."""
    os.environ["MNEMONIC_DATA"] = str(place / "data")
    run(UV, "venv", "--python", sys.executable, place / "venv")
    run(UV, "pip", "install", "--python", place / "venv", requirement)
    mnemonic = place / "venv" / "bin" / "mnemonic"
    steps = {"demo": lambda: run(mnemonic, "demo"), "serve": lambda: serve(mnemonic, place)}
    if flows:
        steps["replay"] = lambda: run(mnemonic, "replay", *flows)
    for step, work in steps.items():
        start = time.perf_counter()
        work()
        print(f"{name}: {step} passed in {time.perf_counter() - start:.1f} s")
    assert "[mcp]" in run(mnemonic, "mcp", "--all", status=1)


def main():
    for setting in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(setting, None)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.chdir(scratch)
        run("git", "clone", ROOT, "clone")
        run(UV, "build", "--python", sys.executable, "--out-dir", "dist", "clone")
        flows = sorted(scratch.glob("clone/flows/*.flow"))
        if not flows:
            print("There are no flows/*.flow, so replay is not tried.")
        use("wheel", next(scratch.glob("dist/*.whl")), scratch / "wheel", flows)
        use("git URL", f"git+{ROOT.as_uri()}", scratch / "git", flows)


if __name__ == "__main__":
    main()
