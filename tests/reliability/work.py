"""An agent at work, and a scripted model that needs no queue, so that any request can be sent twice."""

import http.client
import json
import random
import re
import threading
import time
from contextlib import closing, contextmanager, suppress

import psutil

from tests.rig import Agent, AgentError, Reply, calls, text_of, tool_call, wait_until
from tests.turn.offline import lines

BROKEN = (AgentError, OSError, http.client.HTTPException)
CLEARED = "[Old tool result content cleared]"
PAGE = re.compile(r"[^\n]*characters \d+-\d+ of \d+\]\n(.*)\n\[(?:End|More: id=\"(.*)\")\]", re.DOTALL)


def obey(body, purpose):
    """Runs the command or the recall that the user names. It repeats a recall's result, so that a test can read it."""
    last = body["messages"][-1]
    if purpose == "recall":
        return Reply(last["content"], piece=4000)
    if order := last["role"] == "user" and re.search(r"(Run|Recall) ([^\n]*)\s*\Z", text_of(last)):
        verb, what = order.groups()
        return calls(tool_call("bash", command=what) if verb == "Run" else tool_call("recall", **json.loads(what)))
    return None


class Worker(Agent):
    """Every output holds `name`. With `clears`, it drops its old outputs, so that only the archive has them."""

    def __init__(self, proxy, name, *, clears=False, session=True, headers=None, **options):
        super().__init__(proxy, headers=({"x-session-id": name} if session else {}) | (headers or {}), **options)
        self.name, self.clears, self.random = name, clears, random.Random(name)
        self.outputs = {}
        """By id, which is the position in the history."""

    def step(self, tokens=1000):
        """One request: a new order, the output of the last one, or again the request that got no answer."""
        last, id = self.history[-1], len(self.history)
        if last.get("tool_calls"):
            self.outputs[id] = lines(f"{self.name}.{id}", tokens, f"seal{id} is {self.random.getrandbits(48):x}")
            self.history.append(
                {"role": "tool", "tool_call_id": last["tool_calls"][0]["id"], "content": self.outputs[id]}
            )
        elif last["role"] in ("system", "assistant"):
            self.history.append({"role": "user", "content": f"Run ./job {id}"})
        answer = self.send()
        for old in list(self.outputs)[:-2] if self.clears else ():
            self.history[old]["content"] = CLEARED
        return answer

    def work(self, turns, tokens=1000):
        """Ends between turns."""
        goal = len(self.outputs) + turns
        while len(self.outputs) < goal or self.history[-1]["role"] != "assistant" or self.history[-1].get("tool_calls"):
            self.step(tokens)
        return self

    def recall(self, **arguments):
        """What the model is given for this call. It is then undone."""
        length = len(self.history)
        try:
            return self.ask(f"Recall {json.dumps(arguments)}").content
        finally:
            del self.history[length:]

    def fetch(self, id):
        text = ""
        while id:
            result = self.recall(id=str(id))
            page = PAGE.fullmatch(result)
            assert page, result
            text, id = text + page[1], page[2]
        return text

    def lost(self):
        """The outputs that `recall` does not give back exactly."""
        return [id for id, output in self.outputs.items() if self.fetch(id) != output]


def send(port, method, target, body=None, headers=None):
    """Returns the status and the text. A refusal may come, and the connection close, before the body is sent."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


def children(process):
    return psutil.Process(process.child.pid).children(recursive=True)


def wait_for_end(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_alive, processes)))


def own_memory_mb(process):
    return psutil.Process(process.child.pid).memory_info().rss >> 20


def cpu_seconds(process):
    times = psutil.Process(process.child.pid).cpu_times()
    return times.user + times.system


@contextmanager
def measured(process):
    """Fills in the time that passed, the processor time that the process used, and its highest memory."""
    figures, done, samples = {}, threading.Event(), [own_memory_mb(process)]

    def sample():
        while not done.wait(0.005):
            samples.append(own_memory_mb(process))

    sampler, start, used = threading.Thread(target=sample), time.perf_counter(), cpu_seconds(process)
    sampler.start()
    try:
        yield figures
    finally:
        figures["ms"] = round(1000 * (time.perf_counter() - start))
        figures["cpu ms"] = round(1000 * (cpu_seconds(process) - used))
        done.set()
        sampler.join()
        figures["peak MB"] = max(samples)
