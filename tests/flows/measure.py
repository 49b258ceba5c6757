"""What keeping flows costs: `python -m tests.flows.measure [REQUESTS]`. The model is scripted and takes no time."""

import sys
import tempfile
from pathlib import Path

import psutil

from tests.rig import Agent, Proxy, Stage, calls, free_port, tool_call

from .browser import web_arguments
from .work import check_log


def measure(name, requests, scratch, *arguments, program="mitmdump"):
    with Stage(window=32768) as stage, Proxy(stage, scratch / name, *arguments, program=program) as proxy:
        agent, process = Agent(proxy.url), psutil.Process(proxy.child.pid)
        stage.script = lambda *_: calls(tool_call("bash", command="pytest -v"))
        agent.ask("Run the tests until I say stop.")
        sent, memory, seconds = 0, [], []
        for number in range(1, requests + 1):
            agent.answer(check_log(f"part{number}"))
            sent += len(agent.body())
            stage.requests.clear()
            if number % (requests // 4) == 0:
                memory.append(process.memory_info().rss >> 20)
                seconds.append(sum(process.cpu_times()[:2]))
        cpu = (seconds[-1] - seconds[0]) / (requests * 3 // 4)
        print(f"{name}: MB after each quarter {memory}; CPU {1000 * cpu:.1f} ms a request; agent sent {sent >> 20} MB")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    with tempfile.TemporaryDirectory() as folder:
        measure("mitmdump", count, Path(folder))
        measure("mitmdump -w", count, Path(folder), "-w", file := Path(folder, "x.flow"))
        print(f"  the file has {file.stat().st_size // count >> 10} KB a request")
        measure("mitmweb", count, Path(folder), *web_arguments(free_port()), program="mitmweb")
