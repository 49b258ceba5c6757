"""Time to read a resent 4 MB history in each API: `python -m tests.wire.measure`."""

import inspect
import statistics
import time

from mitmproxy_mnemonic.wire.routes import DIALECTS

from .samples import APIS, HELLO, body_of, exchange, tools

EXCHANGES = 1000
ROUNDS = 40


def body_for(api):
    code = inspect.getsource(statistics)
    history = [item for n in range(EXCHANGES) for item in exchange(api, f"call_{n}", code[n : n + 3600])]
    return body_of(api, HELLO, *history, tools=tools(api))


def main():
    bodies = {api: body_for(api) for api in APIS}
    times = {api: [] for api in APIS}
    for _ in range(ROUNDS):
        for api, body in bodies.items():
            start = time.thread_time()
            DIALECTS[api].read(body, {})
            times[api].append((time.thread_time() - start) * 1000)
    for api, (first, *resent) in times.items():
        size = len(bodies[api]) / 1e6
        print(f"{api:10} {size:.1f} MB  first {first:5.1f} ms  resent {statistics.median(resent):.2f} ms")


if __name__ == "__main__":
    main()
