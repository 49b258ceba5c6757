"""Indexing runs in a process of its own, as Whoosh would hold the proxy's interpreter lock for whole seconds.

The proxy writes a conversation's id to the worker's input whenever it has grown. The worker ends with that input,
so it cannot outlive the proxy. A lost notice costs only speed: what is not indexed is searched directly.
"""

import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from . import index
from .archive import Archive
from .folder import Folder

GATHER_S = 1.5  # few large commits are much cheaper than many small ones
RESTART_S = 5.0


class Indexer:
    """The proxy's end. Starts the worker when there is work, and again if it has died."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    def wake(self, conversation: str) -> None:
        with suppress(OSError):
            if (self.process is None or self.process.poll() is not None) and time.monotonic() >= self._next_start:
                self._start()
            if self.process and self.process.stdin:
                self.process.stdin.write(f"{conversation}\n".encode())

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def _start(self) -> None:
        self.close()
        self._next_start = time.monotonic() + RESTART_S
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(self.folder.root.absolute())],
            cwd=Path(__file__).parents[2],  # where the package is, installed or not
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            process_group=0,  # Ctrl-C is for the proxy
        )
        assert self.process.stdin
        os.set_blocking(self.process.stdin.fileno(), False)


def work(folder: Folder) -> None:
    os.nice(19)
    notices: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[notices], daemon=True).start()
    while True:
        grown = {notices.get()}
        time.sleep(GATHER_S)
        while not notices.empty():
            grown.add(notices.get())
        for conversation in grown:
            try:
                with closing(Archive(folder)) as archive:
                    index.update(folder, archive, conversation, lambda _: None)
            except Exception as error:
                print(f"Mnemonic could not index {conversation}, so searching it is slower: {error}", file=sys.stderr)
                time.sleep(RESTART_S)


def _listen(notices: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        notices.put(line.strip())
    os._exit(0)


if __name__ == "__main__":
    work(Folder(Path(sys.argv[1])))
