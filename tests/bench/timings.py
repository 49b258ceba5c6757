"""Small benchmarks of our proxy alone. Each takes a scratch folder and returns its figures."""

import contextlib
import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.rig import Agent, LlamaServer, Proxy, Reply, Stage, calls, models, tool_call, wait_until

from . import big_archive, scripts
from .conversation import SOURCES, Script
from .play import pause, size_of, timed, tokens_in, without_directions
from .score import percentile


def token_delay(folder):
    """Delay of a streamed token while another conversation's 5 MB output arrives and is indexed."""
    script = Script(1)
    script.user("Run the build.")
    script.call("bash", script.log(125_000)[:5_000_000], command="make")
    with Stage() as stage, Proxy(stage, folder / "data") as proxy, ThreadPoolExecutor() as pool:
        builder = _agent(proxy, script.json())
        body = builder.body()
        figures = {"no proxy": _delays(stage, stage, 400), "idle": _delays(proxy, stage, 400)}
        before = len(stage.answers)
        streaming = pool.submit(_delays, proxy, stage, 4000)
        wait_until(lambda: len(stage.answers) > before)
        start = time.perf_counter()
        builder.post(body)
        figures["request_s"] = round(time.perf_counter() - start, 2)
        figures["indexing"] = streaming.result()
        # Sizes that agree show that the indexing took place within the stream.
        figures["data_mb_when_the_stream_ended"] = round(size_of(folder / "data") / 1e6, 1)
        _wait_for_rest(proxy)
        return figures | {"data_mb_at_rest": round(size_of(folder / "data") / 1e6, 1)}


def _delays(url, stage, tokens):
    reply = Reply("word " * tokens, piece=5, delay=0.005)
    stage.say(reply)
    answer = Agent(url).ask(f"Say {tokens} words.")
    sent = next(call.sent for call in stage.answers if call.reply is reply)
    delays, length = [], 0
    for event, arrived in zip(answer.events, answer.arrived, strict=True):
        length += sum(len(choice["delta"].get("content") or "") for choice in event["choices"])
        delays += [1000 * (arrived - left) for left in sent[len(delays) : length // reply.piece]]
    return _spread(delays)


def recall(folder):
    """Time from the model's recall call to its next prompt, in a conversation of over a million tokens."""
    script = scripts.marathon(1)
    probes = [entry["x_probe"] for entry in script["messages"] if "x_probe" in entry]
    with Stage() as stage, Proxy(stage, folder / "data") as proxy:
        agent = _agent(proxy, script | {"messages": script["messages"][: -2 * len(probes)]})
        agent.ask("Go on.")
        _wait_for_rest(proxy)
        waits, found = [], 0
        for probe in probes:
            stage.say(calls(tool_call("recall", query=probe["query"])))
            agent.ask("Go on.")
            asked, answered = stage.answers[-2:]
            waits.append(1000 * (answered.start - asked.sent[-1]))
            found += all(value in answered.text for value in probe["expect"])
        return {"history_tokens": sum(map(tokens_in, agent.history)), "found": f"{found} of {len(probes)}"} | _spread(
            waits
        )


def start_up(folder):
    """Seconds from starting mitmdump to the first reply, on an empty archive and on one of 1 GB."""
    figures = {}
    big_archive.make(folder / "large")
    with Stage() as stage:
        for name in ("empty", "large"):
            data, seconds = folder / name, []
            for attempt in range(5):
                proxy, start = Proxy(stage, data), time.perf_counter()
                with proxy:
                    Agent(proxy).ask(f"Hello, for time {attempt}.")
                    seconds.append(time.perf_counter() - start)
            figures[name] = {"data_mb": round(size_of(data) / 1e6), "median_s": round(statistics.median(seconds), 2)}
    return figures


def real_restart(folder):
    """The first request after llama-server restarts, with SmolLM2-135M reading the prompt."""
    figures = {}
    for name, slots in {"restored": folder / "slots", "re-read": None}.items():
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(LlamaServer(models.smollm2(), window=8192, slots=slots))
            stage = stack.enter_context(Stage(server))
            agent = Agent(stack.enter_context(Proxy(stage, folder / name, slots=slots, notes="off")))
            agent.ask("Review this:\n" + (SOURCES / "core.py").read_text()[:8000])
            pause(stage, 12)
            server.restart()
            start = time.perf_counter()
            agent.ask("And what is it for?")
            figures[name] = {
                "seconds": round(time.perf_counter() - start, 2),
                "prompt_tokens": stage.answers[-1].prompt,
                "tokens_read": sum(call.read for call in stage.calls if call.start > start),
            }
    return figures


def apis(folder):
    """Median added time per request on each API, and its ratio to that of Chat Completions."""
    marathon, figures = scripts.marathon(1), {}
    turns = [n for n, message in enumerate(marathon["messages"]) if message["role"] == "user"]
    for length in (1, turns[10], turns[60]):
        script = marathon | {"messages": marathon["messages"][:length]}
        with Stage() as stage, contextlib.ExitStack() as stack:
            # A proxy each, so that no API finds what another has archived.
            proxies = {api: Proxy(stage, folder / f"{api}-{length}") for api in ("chat", "messages", "responses")}
            agents = {api: _agent(stack.enter_context(proxy), script, api) for api, proxy in proxies.items()}
            added = _added_ms(agents, proxies, stage)
        tokens = sum(map(tokens_in, script["messages"]))
        figures[f"{round(tokens / 1000)}K tokens"] = {
            api: f"{ms:.1f} ms, x{ms / added['chat']:.2f}" for api, ms in added.items()
        }
    return figures


def _added_ms(agents, proxies, stage):
    stage.script = lambda body, purpose: None if purpose == "notes" else calls(tool_call("bash", command="make"))
    for api, agent in agents.items():
        agent.ask("Build until it passes.")
        _wait_for_rest(proxies[api])
    samples = {api: [] for api in agents}
    for step, (api, agent) in itertools.product(range(60), agents.items()):
        call = agent.history[-1]["tool_calls"][0]
        agent.history.append({"role": "tool", "tool_call_id": call["id"], "content": f"attempt {step} failed"})
        answer, _, seconds = timed(agent, stage)
        if isinstance(answer, Exception):
            raise answer
        agent.history.append(answer.message())
        samples[api].append(1000 * seconds)
    return {api: statistics.median(values) for api, values in samples.items()}


def _agent(url, script, api="chat"):
    agent = Agent(url, api, tools=script["tools"])
    agent.history = list(map(without_directions, script["messages"]))
    return agent


def _spread(values):
    shares = {"median_ms": 0.5, "p99_ms": 0.99, "worst_ms": 1}
    return {name: round(percentile(values, share), 1) for name, share in shares.items()}


def _wait_for_rest(proxy):
    """Until its background work is over."""

    def cpu_seconds():
        parent = psutil.Process(proxy.child.pid)
        return sum(sum(process.cpu_times()[:4]) for process in [parent, *parent.children(recursive=True)])

    def resting():
        before = cpu_seconds()
        time.sleep(2)
        return cpu_seconds() - before < 0.05

    wait_until(resting, 600)


TIMINGS = {run.__name__.replace("_", "-"): run for run in (token_delay, recall, start_up, real_restart, apis)}
