"""Starting mitmproxy with our script, and other processes, and knowing when they are up."""

import http.client
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

SCRIPT = Path(__file__).parent.parent / "proxy" / "script.py"
START_SECONDS = 60
STOP_SECONDS = 10
POLL_SECONDS = 0.05


def proxy_command(options: Mapping[str, object], args: Sequence[str] = (), *, web: bool = False) -> list[str]:
    """The mitmproxy that was installed with us: another one on PATH would lack our libraries."""
    tool = "mitmweb" if web else "mitmdump"
    start = f"import sys; from mitmproxy.tools.main import {tool}; sys.argv[0] = '{tool}'; {tool}()"
    ours = {"listen_host": "127.0.0.1", **options}  # holds even if the script fails to load
    theirs = {arg.removeprefix("--set=").partition("=")[0] for arg in args}  # mitmproxy refuses an option set twice
    settings = [f"--set={name}={value}" for name, value in ours.items() if name not in theirs]
    # -P keeps the current folder, which is anybody's project, off the import path.
    return [sys.executable, "-P", "-u", "-c", start, "-s", str(SCRIPT), *settings, *args]


@contextmanager
def scratch_proxy(options: Mapping[str, object], args: Sequence[str] = ()) -> Iterator[str]:
    """Run mitmdump with our script on a free port, and give its address once it is up.

    The user's archive and mitmproxy settings are left out of it: it has its own, which go when it stops.
    """
    with tempfile.TemporaryDirectory(prefix="mnemonic-") as scratch, Path(scratch, "log").open("wb") as log:
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        defaults = {"confdir": scratch, "mnemonic_data": Path(scratch, "data")}
        command = proxy_command({**defaults, **options}, ["-p", str(port), *args])
        with child(command, stdout=log, stderr=log) as proxy:
            if not wait_until(lambda: proxy_version(url), proxy, START_SECONDS):
                said = Path(scratch, "log").read_text(errors="replace")
                raise click.ClickException(f"mitmdump did not start:\n{said}")
            yield url


@contextmanager
def child(command: Sequence[str], **how: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that ends with the block, also when a signal ends us. For the main thread only."""
    endings = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    heeded = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]  # not under nohup
    for number in heeded:
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))
    try:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, **how) as process:
            try:
                yield process
            finally:
                _stop(process)
    finally:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.terminate()
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()


def wait_until(ready: Callable[[], object], process: subprocess.Popen[bytes], seconds: float = float("inf")) -> bool:
    """False if the process ends or the time runs out first."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        if ready():
            return True
        time.sleep(POLL_SECONDS)
    return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def health(url: str) -> http.client.HTTPResponse | None:
    """The status and headers of /health, or None if nothing answers. Unlike urllib, this ignores $http_proxy."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(kind(parts.netloc, timeout=5)) as connection:
            connection.request("GET", f"{parts.path}/health")
            return connection.getresponse()
    except (OSError, http.client.HTTPException):
        return None


def proxy_version(url: str) -> str:
    """Empty unless it is Mnemonic that answers there."""
    response = health(url)
    return response.headers.get("x-mnemonic", "") if response else ""
