"""Time and memory for a long conversation and for one ten times as long. A step is about 1,000 tokens."""

import time
from contextlib import closing

from mitmproxy_mnemonic.memory.archive import Archive
from mitmproxy_mnemonic.memory.folder import Folder
from mitmproxy_mnemonic.memory.index import Snapshot, rows_of
from tests.rig import Proxy, Stage, calls, tool_call, wait_until
from tests.turn.offline import lines

from .work import Worker, measured, obey

TIMED_STEPS = 20


def run(folder, steps):
    return {f"{length} steps": jump_to(folder / str(length), length) for length in (steps // 10, steps)}


def jump_to(folder, steps, indexed=True):
    """With `indexed`, the index may catch up, as it does when a conversation grows step by step."""
    with Stage(script=obey) as stage, Proxy(stage, folder) as proxy:
        worker = Worker(proxy, "long").work(1)
        for step in range(steps):
            _invent(worker, step)
        with measured(proxy) as first:
            worker.work(1)
        if indexed:
            wait_until(lambda: _is_indexed(Folder(folder)), 1800)
        with measured(proxy) as later:
            worker.work(TIMED_STEPS // 2)
        with measured(proxy) as search:
            found = f"badge is B{steps // 2}Z" in worker.recall(query=f"B{steps // 2}Z")
        proxy.restart()
        with measured(proxy) as restarted:
            worker.step()
        return {
            "body MB": round(len(worker.body()) / 2**20, 1),
            "archiving all of it": first,
            "each later request": later | {name: later[name] / TIMED_STEPS for name in ("ms", "cpu ms")},
            "first search": search,
            "first request after a restart": restarted,
            "found": found,
            "refused by the server": len(stage.of_kind("refused")),
            "archive MB": round((folder / "archive.sqlite").stat().st_size / 2**20, 1),
        }


def _is_indexed(folder):
    time.sleep(1)
    with closing(Archive(folder)) as archive:
        (conversation,) = archive.db.execute("SELECT id FROM conversations").fetchone()
        with closing(Snapshot.open(folder, conversation, verify=False)) as snapshot:
            return snapshot.rows >= rows_of(archive, conversation)


def _invent(worker, step):
    call = tool_call("read", filePath=f"src/{step % 200}.py") if step % 2 else tool_call("bash", command=f"./do {step}")
    output = {"role": "tool", "tool_call_id": call["id"], "content": lines(step, 900, f"badge is B{step}Z")}
    worker.history += [{"role": "user", "content": f"Now part {step}."}] * (step % 10 == 0)
    worker.history += [calls(call).message(), output]
