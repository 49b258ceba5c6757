"""Sixteen agents at once, in all three APIs. Each ends its conversation after a while and opens another."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.rig import Proxy, Stage

from .work import BROKEN, Worker, obey, own_memory_mb

AGENTS = 16
APIS = ("chat", "messages", "responses")
NAME = re.compile(r"agent\d+x\d+")


def run(folder, seconds, turns=20, pause=0.0):
    """It lasts `seconds`, and then until each conversation is complete."""
    errors, mixed, lost, served = [], [], [], []

    def watch(body, purpose):
        served.append(purpose)
        if len(names := set(NAME.findall(str(body)))) > 1:
            mixed.append(names)
        return obey(body, purpose)

    def converse(worker):
        for _ in range(2 * turns):
            worker.step(worker.random.randrange(500, 6000))
            time.sleep(pause)
        id = min(worker.outputs)
        if worker.fetch(id) != worker.outputs[id] or worker.name not in worker.recall(query=f"seal{id}"):
            lost.append(worker.name)

    def sit(seat):
        number = 0
        while not number or time.monotonic() < start + seconds:
            number += 1
            # All open with the same words, and half of them have no session id to tell them apart.
            options = {"api": APIS[seat % 3], "session": seat % 2, "stream": seat % 4 != 3}
            try:
                converse(Worker(proxy, f"agent{seat}x{number}", **options))
            except BROKEN as error:
                errors.append(repr(error))
        return number

    with Stage(window=16384, script=watch) as stage, Proxy(stage, folder) as proxy, ThreadPoolExecutor(AGENTS) as pool:
        start, samples = time.monotonic(), []
        seats = [pool.submit(sit, seat) for seat in range(AGENTS)]
        while not all(seat.done() for seat in seats):
            samples.append((own_memory_mb(proxy), proxy.memory_mb(), psutil.Process(proxy.child.pid).num_fds()))
            stage.requests.clear()
            time.sleep(0.5)
        own, with_worker, files = zip(*(samples[(len(samples) - 1) * n // 10] for n in range(1, 11)), strict=True)
        return {
            "seconds": round(time.monotonic() - start),
            "conversations": sum(seat.result() for seat in seats),
            "model calls": len(served),
            "errors": errors + re.findall(r"Traceback.*|Mnemonic (?:failed|could not).*", proxy.log),
            "prompts with another's text": mixed,
            "lost": lost,
            "proxy MB at each tenth": own,
            "with the indexer": with_worker,
            "open files": files,
        }
