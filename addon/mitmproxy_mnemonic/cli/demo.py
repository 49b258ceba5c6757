"""`demo`: a scripted agent and a scripted model, with the real proxy between them."""

import http.client
import json
import random
from collections.abc import Iterator
from contextlib import closing
from itertools import product

import click

from ..wire.model import Json
from .demo_server import WINDOW, ScriptedServer, scripted_server, tokens
from .launch import scratch_proxy
from .output import visible

AREAS = ("billing", "search", "orders", "mail", "reports", "catalog", "media", "accounts")
PARTS = ("api", "worker", "cache", "gateway", "cron", "admin")
SERVICES = [f"{area}-{part}" for area, part in product(AREAS, PARTS)]
TEST_RUNS = 24
BASH = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a shell command.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
    },
}


class ScriptedAgent:
    """Like a real agent, it sends its whole history every time."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.history: list[Json] = [{"role": "system", "content": "You are a coding agent."}]

    def say(self, text: str, output: str = "") -> str:
        """One turn. `output` is what a command prints, should the model run one."""
        reply = self._send({"role": "user", "content": text})
        for call in reply.get("tool_calls") or []:
            reply = self._send({"role": "tool", "tool_call_id": call["id"], "content": output})
        return str(reply["content"])

    def _send(self, message: Json) -> Json:
        self.history.append(message)
        body = json.dumps({"model": "scripted", "messages": self.history, "tools": [BASH]})
        try:
            with closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=30)) as connection:
                connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                text = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise click.ClickException(f"The proxy did not answer: {error}") from error
        if response.status != 200:
            raise click.ClickException(f"The proxy answered {response.status}: {visible(text)}")
        self.history.append(json.loads(text)["choices"][0]["message"])
        return self.history[-1]


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def demo(args: tuple[str, ...]) -> None:
    """Watch a fact leave the window and come back. Needs no model, and does not touch your archive.

    ARGS go to mitmdump: `-w demo.flow` records it, and `--set mnemonic_auto_recall=false` makes it fail.
    """
    click.echo(
        "The agent and the model here are scripted; mitmdump and the addon are real.\n"
        f"The model has a window of {WINDOW:,} tokens, and can only repeat what is in its prompt.\n"
    )
    with (
        scripted_server() as server,
        scratch_proxy({"mnemonic_upstream": server.url, "mnemonic_window": WINDOW}, args) as url,
    ):
        _play(ScriptedAgent(url), server)


def _play(agent: ScriptedAgent, server: ScriptedServer) -> None:
    # Every line of the listing looks alike, so no receipt has a reason to quote the one that will be asked for.
    keys = {service: f"dk{random.getrandbits(40):010x}" for service in SERVICES}
    service = SERVICES[len(SERVICES) // 2]
    key = keys[service]

    def report(turn: int, what: str) -> bool:
        sizes = f"{tokens(agent.history[:-1]):>7,} {tokens(server.prompt):>7,}"
        seen = key in json.dumps(server.prompt)
        click.echo(f"{turn:>4} {sizes}  {'in view' if seen else 'gone':<8} {what}")
        _require(tokens(server.prompt) < WINDOW, "The prompt does not fit in the window.")
        return seen

    click.secho("turn history  prompt  the key", bold=True)
    listing = "\n".join(f"service={name} replicas=2 deploy_key={value}" for name, value in keys.items())
    agent.say("Run `./deploy --list`", listing)
    seen = report(1, f"one of {len(keys)} lines gives {service}'s key, {key}")
    _require(seen, "The model was never shown the key.")
    for turn, (command, log) in enumerate(_test_runs(), start=2):
        agent.say(f"Run `{command}`", log)
        if turn % 5 == 0 or seen != (key in json.dumps(server.prompt)):
            seen = report(turn, command)
    _require(not seen, "The key never left the window, so this run shows nothing.")

    question = f"What is the deploy key of {service}?"
    answer = agent.say(question)
    _require(report(TEST_RUNS + 2, question), "The key did not come back.")
    given = next(str(message["content"]) for message in server.prompt if key in json.dumps(message))
    click.secho("\nThe model was given:", bold=True)
    click.echo("\n".join(f"  {line}" for line in visible(given).splitlines()))
    click.echo(f"{click.style('It answered:', bold=True)} {visible(answer)}\n")
    _require(key in answer, "The answer did not reach the agent.")
    click.secho("The key left the window and came back, without the model asking for it.", fg="green")


def _test_runs() -> Iterator[tuple[str, str]]:
    for run in range(1, TEST_RUNS + 1):
        lines = [f"tests/test_batch_{run}.py::test_case_{case} PASSED in {case * run % 97} ms" for case in range(70)]
        yield f"pytest -v tests/test_batch_{run}.py", "\n".join([*lines, f"{len(lines)} passed"])


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise click.ClickException(problem)
