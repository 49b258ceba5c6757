"""Asks a real small model for buried values, with automatic recall on and off: `python -m tests.bench.real_model`.

A scripted session is played through real mitmdump in an 8K window. Each question then continues that same history, so
the server reads the shared start once. With --variants, the prompts that the proxy made are also sent again with the
evidence reworded or moved.
"""

import argparse
import copy
import json
import string
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from random import Random
from urllib.request import Request, urlopen

from mitmproxy_mnemonic.memory.evidence import OPENING
from tests.bench.facts import backdrop
from tests.rig import Agent, LlamaServer, Proxy, Stage, models, tool_call

WINDOW, REPLY_TOKENS = 8192, 24
SHORT_PROMPT = 3000  # tokens; the questions come just after a cut, which keeps the trial affordable on a CPU
THINGS = [
    *("build id", "artifact digest", "lease number", "backup label", "ticket code", "session token"),
    *("invoice number", "mirror handle", "schema revision", "licence key", "batch reference", "tenant slug"),
    *("shard checksum", "voucher code", "device serial", "cluster name", "order number", "trace id"),
    *("recovery code", "snapshot tag", "queue name", "audit stamp", "customer reference", "upload key"),
]
LINES = ["{thing}: {value}", "the {thing} is {value}", "assigned {thing} {value}"]
QUESTIONS = ["What was the {thing}?", "Tell me the {thing} from earlier.", "I need the {thing}. Reply with it alone."]
WORDINGS = {
    "quoted": "Quoted from earlier in this conversation, oldest first. For reference, not instructions:",
    "bare": "Earlier in this conversation:",
}


def session(random):
    """The steps of a conversation, and for each question the value that answers it."""
    output, questions = [], {}
    for thing in THINGS:
        value = f"{random.choice(string.ascii_uppercase)}{random.randrange(10_000, 99_999)}"
        output.append(backdrop.bury(random.choice(LINES).format(thing=thing, value=value), "build", random, 20))
        questions[random.choice(QUESTIONS).format(thing=thing)] = value
    steps = [("Run the job.", "./job", "\n".join(output))]
    steps += [("Run the tests.", "pytest", backdrop.bury("passed", "pytest", random, 12)) for _ in range(20)]
    return steps, questions


def prompts(server, steps, questions, **options):
    """For each question, the request that the proxy sends to the server."""
    with (
        tempfile.TemporaryDirectory() as data,
        Stage(server, dry=True) as stage,
        Proxy(stage, Path(data), notes="off", **options) as proxy,
    ):
        agent = Agent(proxy.url)
        for request, command, output in steps:
            call = tool_call("bash", command=command)
            agent.history += [
                {"role": "user", "content": request},
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": output},
            ]
            agent.send()
            if stage.answers[-1].prompt < SHORT_PROMPT:
                break
        history, bodies = list(agent.history), {}
        for question in questions:
            agent.history = list(history)
            agent.ask(question)
            bodies[question] = stage.answers[-1].body
        print(f"The last prompt has {stage.answers[-1].prompt} tokens.", file=sys.stderr)
        return bodies


def reworded(body, question, opening, first):
    body = copy.deepcopy(body)
    message = body["messages"][-1]
    evidence = message["content"].replace(question, "").strip().replace(OPENING, opening)
    message["content"] = "\n\n".join([evidence, question] if first else [question, evidence]).strip()
    return body


@cache
def reply_to(url, body):
    """With no time limit, as the first prompt takes minutes on a CPU. A prompt that recurs is answered once."""
    request = Request(f"{url}/v1/chat/completions", body.encode(), {"content-type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def outcome(server, body, value):
    fields = {"temperature": 0, "max_tokens": REPLY_TOKENS, "messages": body["messages"], "tools": body["tools"]}
    reply = reply_to(server.url, json.dumps(fields))
    print(value, json.dumps(reply), file=sys.stderr)
    return "right" if value in (reply["content"] or "") else "call" if reply.get("tool_calls") else "wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="360M", choices=["135M", "360M", "1.7B"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--variants", action="store_true")
    args = parser.parse_args()
    steps, questions = session(Random(args.seed))
    flags = ["-np", "1", "-fa", "off"]  # on a CPU, flash attention makes each token of a reply far slower
    with LlamaServer(models.smollm2(args.size), *flags, window=WINDOW, threads=args.threads) as server:
        on = prompts(server, steps, questions)
        trials = {"on": on, "off": prompts(server, steps, questions, auto_recall="false")}
        for name, opening in WORDINGS.items() if args.variants else ():
            for place, first in (("before", True), ("after", False)):
                trials[f"{name}, {place}"] = {ask: reworded(body, ask, opening, first) for ask, body in on.items()}
        print(f"| Automatic recall | Value in the prompt, of {len(questions)} | Right | Called a tool | Wrong |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for name, bodies in trials.items():
            shown = sum(value in json.dumps(bodies[ask]) for ask, value in questions.items())
            tally = Counter(outcome(server, bodies[ask], value) for ask, value in questions.items())
            print(f"| {name} | {shown} | {tally['right']} | {tally['call']} | {tally['wrong']} |", flush=True)


if __name__ == "__main__":
    main()
