"""Plays conversations through our proxy, the peer (Mnemonic Proxy) and no proxy, and prints them side by side.

llama-server templates, counts and refuses; the model's words are scripted. So the figures say what a model would
have been shown and how long it would have kept the user waiting, not how well it would have answered.
"""

import argparse
import gc
import json
import signal
import sys
import tempfile
from pathlib import Path

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from tests.rig import find_llama_server

from . import chart, contenders, conversation
from .play import Setting, measure
from .score import FIGURES
from .scripts import BUILT_IN
from .timings import TIMINGS

# What still means something for a run that ended at its first refusal.
WITHOUT_PROXY = ("steps", "errors", "refused", "added_ms_median")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    choices = f"conversations ({', '.join(BUILT_IN)}, or a JSON file) and timings of ours alone ({', '.join(TIMINGS)})"
    add("names", nargs="*", default=["nine-turns"], help=choices + "; default: nine-turns")
    add("--peer", action="append", choices=[*contenders.PRESETS, "none"], help="its presets to run; default: all")
    add("--seed", type=int, default=1, help="changes the values and their positions")
    add("--window", type=int, help="default: the file's own, or 32768")
    add("--evaluate", action="store_true", help="have the server evaluate prompts, as it does for restart anyway")
    add("--hybrid", action="store_true", help="a model like Qwen3.5, which cannot rewind its cache; evaluates")
    add("--pause", type=float, default=Setting.pause, help="idle seconds before a user's turn")
    add("--slow-notes", type=float, default=0, help="real seconds that the model takes to write notes")
    add("--chart", type=Path, help="write the last conversation's history against our prompts to this SVG file")
    add("--json", type=Path, help="write every run's figures to this file")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BUILT_IN | TIMINGS and not Path(name).is_file():
            parser.error(f"{name} is not one of the {choices}")
    if not find_llama_server():
        parser.error("llama-server was not found: put it on the PATH, or run scripts/install-tools llama-server")
    return arguments


def compare(name, arguments):
    script = BUILT_IN[name](arguments.seed) if name in BUILT_IN else conversation.load(Path(name))
    setting = Setting(
        window=arguments.window or script.get("window", Setting.window),
        evaluate=arguments.evaluate or arguments.hybrid or any("x_restart" in entry for entry in script["messages"]),
        hybrid=arguments.hybrid,
        pause=arguments.pause,
        slow_notes=arguments.slow_notes,
    )
    peers = {preset: contenders.peer(preset) for preset in arguments.peer or contenders.PRESETS if preset != "none"}
    cards = {}
    for label, contender in {"ours": contenders.ours, **peers, "no proxy": contenders.no_proxy}.items():
        print(f"{name}: {label}", file=sys.stderr)
        gc.collect()
        cards[label], steps = measure(script, contender, setting)
        if label == "ours" and arguments.chart:
            arguments.chart.write_text(chart.draw(Path(name).stem, steps, setting.window))
    return cards


def table_of(name, cards):
    title = f"{escape(name)}: {cards['ours']['history_tokens']:,} tokens of history"
    columns = ("Figure", "Mnemonic", f"Peer {contenders.PEER_VERSION}, best preset", "No proxy", "Meaning")
    table = Table(*columns, title=title, box=box.SIMPLE_HEAD)
    for figure, (best, meaning) in FIGURES.items():
        if cards["ours"][figure] is None:
            continue
        peers = {preset: cards[preset][figure] for preset in contenders.PRESETS if preset in cards}
        preset = best(peers, key=peers.get, default=None)
        peer = f"{peers[preset]} ({preset})" if len(set(peers.values())) > 1 else peers.get(preset, "")
        alone = cards["no proxy"][figure] if figure in WITHOUT_PROXY or not cards["no proxy"]["errors"] else ""
        table.add_row(figure, *map(str, (cards["ours"][figure], peer, alone)), meaning)
    return table


def main():
    arguments, results = parse_arguments(), {}
    console = Console(width=None if sys.stdout.isatty() else 160)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    gc.disable()  # a collection in this process would be counted as the proxy's time
    for name in arguments.names:
        if name in TIMINGS:
            console.print(f"{name}: {TIMINGS[name].__doc__}")
            with tempfile.TemporaryDirectory() as folder:
                results[name] = TIMINGS[name](Path(folder))
            console.print_json(data=results[name])
        else:
            results[name] = compare(name, arguments)
            console.print(table_of(name, results[name]))
            if error := results[name]["ours"]["first_error"]:
                console.print(f"Our first error: {error}", markup=False)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
