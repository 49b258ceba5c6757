"""Writes a small archive of the present format, with the request that comes next and the prompt that it gets.

Run it once for each new format, and keep the older ones: python -m tests.reliability.sample
"""

import asyncio
import json
import lzma
import tempfile
from pathlib import Path

from mitmproxy_mnemonic.memory.archive import FORMAT
from tests.rig import calls, tool_call
from tests.turn.offline import Bench, lines

SAMPLES = Path(__file__).with_name("archives")
SESSION = "sample"


async def write(folder):
    bench = Bench(folder)
    chat = bench.chat(session=SESSION)
    await chat.run("Sign the lease.\npin: never renew twice", "./sign", lines("lease", 600, "lease number QX7741"))
    await chat.fork(2).ask("An undo, which makes a second branch. 导入 \x00")
    await chat.bury(turns=5, tokens=900)
    await chat.pause()
    await chat.bury(turns=2, tokens=900)
    await chat.pause()
    search, beside = calls(tool_call("recall", query="step 9")), tool_call("recall", id="2")
    await chat.ask("Renew the lease number.", search, calls(beside, tool_call("bash", command="./renew")))
    seen = await chat.answer("Renewed.")
    bench.engine.close()
    return {"history": chat.history[:-1], "prompt": seen.messages}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        expected = asyncio.run(write(Path(scratch)))
        SAMPLES.mkdir(exist_ok=True)
        (SAMPLES / f"{FORMAT}.sqlite.xz").write_bytes(lzma.compress(Path(scratch, "archive.sqlite").read_bytes()))
        (SAMPLES / f"{FORMAT}.json").write_text(json.dumps(expected, indent=1) + "\n")
