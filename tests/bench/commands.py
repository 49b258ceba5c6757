"""Times every command on a small archive and a large one: python -m tests.bench.commands [MEGABYTES]

Indexing 1,000 MB takes about 40 minutes. The model is scripted. The large archive needs five times its size in the
temporary folder.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mitmproxy_mnemonic.cli.launch import child, proxy_version, wait_until
from tests.rig import Stage, free_port
from tests.rig.places import ROOT

from . import big_archive

COMMAND = [sys.executable, "-m", "mitmproxy_mnemonic.cli"]
SMALL_MB = 10


def seconds(*args, runs=3):
    def once():
        start = time.perf_counter()
        subprocess.run([*COMMAND, *args], stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def with_proxy(scratch):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Stage() as stage:
        serve = ["serve", "-p", str(port), f"--set=confdir={scratch}", f"--set=mnemonic_upstream={stage.url}"]
        start = time.perf_counter()
        with child([*COMMAND, *serve], stdout=subprocess.DEVNULL) as proxy:
            if not wait_until(lambda: proxy_version(url), proxy, 60):
                raise SystemExit("The proxy did not start.")
            return {"serve, until it answers": time.perf_counter() - start, "check": seconds("check", "--url", url)}


def measure(megabytes):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MNEMONIC_DATA"] = str(Path(scratch, "data"))
        ids = big_archive.make(os.environ["MNEMONIC_DATA"], megabytes)
        times = {"--help": seconds("--help", runs=9), "run --print": seconds("run", "pi", "--print")}
        times["search, not indexed"] = seconds("search", "tag0001", runs=1)
        times["reindex"] = seconds("reindex", runs=1)
        if megabytes == SMALL_MB:
            times["demo"] = seconds("demo", runs=1)
            if flows := sorted(ROOT.glob("flows/*.flow")):
                times["replay flows/*.flow"] = seconds("replay", *flows, runs=1)
        times |= {
            "list": seconds("list"),
            "list --limit 0": seconds("list", "--limit", "0"),
            "show": seconds("show", ids[1]),
            "export": seconds("export", ids[1]),
            "stats": seconds("stats"),
            "search --in": seconds("search", "tag0001", "--in", ids[1]),
            "search": seconds("search", "tag0001", runs=1),
            "mcp, start and end": seconds("mcp", "--all"),
        }
        return times | with_proxy(scratch) | {"forget": seconds("forget", ids[0], "--yes", runs=1)}


def main(megabytes=1000):
    small, large = measure(SMALL_MB), measure(megabytes)
    print(f"| Seconds | {SMALL_MB} MB | {megabytes:,} MB |\n| --- | --- | --- |")
    for name, taken in small.items():
        print(f"| `{name}` | {taken:.2f} | {f'{large[name]:.2f}' if name in large else ''} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
