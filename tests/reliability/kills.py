"""SIGKILL at random points of one conversation, whose agent clears old outputs, so that only the archive has them."""

import random
import re
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

from tests.rig import Proxy, Stage

from .work import BROKEN, Worker, children, obey, wait_for_end

SHOWN_ID = re.compile(r"#(\d+)|\[id (\d+)")


def run(folder, kills, seed=0):
    pick, moments = random.Random(seed), Counter()
    with Stage(window=8192, script=obey) as stage, Proxy(stage, folder) as proxy:
        worker = Worker(proxy, "killed", clears=True).work(4, 2000)
        for _ in range(kills):
            moments[_kill_once(pick, stage, proxy, worker)] += 1
            proxy.start()
        worker.work(1)
        shown = {int(a or b) for call in stage.calls for a, b in SHOWN_ID.findall(call.text)}
        lost = [id for id in sorted(shown | set(worker.outputs)) if not _resolves(worker, id)]
    with closing(sqlite3.connect(folder / "archive.sqlite")) as archive:
        return {
            "kills": dict(moments),
            "messages": len(worker.history) - 1,
            "ids shown": len(shown),
            "outputs": len(worker.outputs),
            "lost": lost,
            "conversations": archive.execute("SELECT count(*) FROM conversations").fetchone()[0],
            "integrity": archive.execute("PRAGMA integrity_check").fetchone()[0],
        }


def _kill_once(pick, stage, proxy, worker):
    """Returns where the kill landed. Only the proxy is killed: its indexer must end by itself."""
    for _ in range(pick.randrange(1, 4)):
        start = time.perf_counter()
        worker.step(pick.randrange(200, 3000))
    span = time.perf_counter() - start
    workers, asked, is_late = children(proxy), len(stage.calls), pick.random() < 0.2
    assert workers
    # A late kill falls into idle work or indexing.
    timer = threading.Timer(pick.uniform(0, 2.5 if is_late else min(span, 0.1)), proxy.child.kill)
    timer.start()
    try:
        worker.step(pick.randrange(200, 3000))
        moment = "after the reply"
    except BROKEN:
        moment = "while the model had the request" if len(stage.calls) > asked else "before the model was asked"
    timer.join()
    proxy.child.wait()
    wait_for_end(workers)
    return moment


def _resolves(worker, id):
    message = worker.history[id]
    if message.get("tool_calls"):
        return worker.fetch(id) == f"bash: ./job {id - 1}"
    return worker.fetch(id) == worker.outputs.get(id, message["content"])
