import argparse
import asyncio
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from tokenizers import Tokenizer

from mitmproxy_mnemonic.memory.archive import Archive
from mitmproxy_mnemonic.memory.folder import Folder
from mitmproxy_mnemonic.memory.recall import Memory
from tests.rig import models

from . import __doc__ as about
from .cases import build, try_case


def report(results, count):
    print("| Part | Kind | Cases | Right unprompted | Found by one `recall` | Mean tokens attached |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for held_out, kind in sorted({(result.case.held_out, result.case.kind) for result in results}):
        group = [result for result in results if (result.case.held_out, result.case.kind) == (held_out, kind)]
        unprompted = sum(result.unprompted for result in group)
        recalled = "" if kind == "quiet" else sum(result.by_recall for result in group)
        tokens = round(statistics.mean(count(result.attached) for result in group))
        print(
            f"| {'held out' if held_out else 'tuning'} | {kind} | {len(group)} | {unprompted} | {recalled} | {tokens} |"
        )


async def main():
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--held-out", action="store_true", help="also run the cases that are kept aside")
    parser.add_argument("--misses", action="store_true", help="show what each missed tuning case was given")
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(models.tokenizer_file())).compile()

    def count(text):
        return len(tokenizer.encode(text).ids)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder(Path(scratch))
        with closing(Archive(folder, create=True)) as archive, closing(Memory(folder)) as memory:
            cases = [case for case in build(archive, args.seed) if args.held_out or not case.held_out]
            results = [await try_case(memory, case, count) for case in cases]
    for result in (result for result in results if args.misses and not result.case.held_out):
        if not result.unprompted:
            print(f"\nUnprompted: {result.case.ask}\n{result.attached}")
        if not result.by_recall:
            print(f"\nRecall: {result.case.query}\n{result.recalled}")
    report(results, count)


asyncio.run(main())
