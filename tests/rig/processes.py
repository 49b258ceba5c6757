"""llama-server and mitmdump as child processes on free loopback ports."""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from filelock import FileLock

from .places import ROOT, TOOLS_FOLDER


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_llama_server():
    """The program's path, or None."""
    places = (os.environ.get("LLAMA_SERVER"), "llama-server", TOOLS_FOLDER / "llama" / "bin" / "llama-server")
    return next(filter(None, map(shutil.which, filter(None, places))), None)


def wait_until(condition, seconds=30):
    """Returns the condition's first true value. The limit is generous: it only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not true after {seconds} s: {condition}")
        time.sleep(0.02)
    return value


def url_of(target):
    return getattr(target, "url", target)


class Process:
    """A program that serves HTTP on `port`. It keeps its port and its log across restarts."""

    def __init__(self, command, port, env=None):
        self.command, self.port, self.env = command, port, env or {}
        self.url = f"http://127.0.0.1:{port}"
        self.child = None
        self._scratch = tempfile.TemporaryDirectory(prefix="mnemonic-rig-")
        self.folder = Path(self._scratch.name)

    @property
    def log(self):
        """All that it has printed."""
        return (self.folder / "log").read_text(errors="replace")

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def ready(self):
        return (response := self._health()) and response.status == 200

    def _health(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse()
            except (OSError, http.client.HTTPException):
                return None

    def start(self):
        env = os.environ | {"PYTHONUNBUFFERED": "1"} | self.env
        with (self.folder / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.child = subprocess.Popen(list(map(str, self.command)), env=env, start_new_session=True, **streams)
        try:
            wait_until(lambda: not self.running or self.ready(), 90)
        except TimeoutError:
            self.kill()
        if not self.running:
            raise RuntimeError(f"{self.command[0]} did not start:\n{self.log[-4000:]}")
        return self

    def stop(self):
        self._signal(signal.SIGTERM)
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.running, 10)
        self.kill()

    def kill(self):
        """A crash: the program gets no chance to tidy up."""
        self._signal(signal.SIGKILL)
        wait_until(lambda: not self.running)

    def restart(self):
        self.stop()
        return self.start()

    def memory_mb(self):
        parent = psutil.Process(self.child.pid)
        return sum(process.memory_info().rss for process in [parent, *parent.children(recursive=True)]) >> 20

    def _signal(self, number):
        if self.running:
            os.killpg(self.child.pid, number)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class LlamaServer(Process):
    """Has the server's default slots and caches unless `flags` say otherwise. No model means router mode."""

    def __init__(self, model, *flags, window=32768, slots=None, threads=1, port=None):
        program, port = find_llama_server(), port or free_port()
        if not program:
            raise RuntimeError("llama-server was not found: put it on the PATH, or set LLAMA_SERVER.")
        self.model, self.window, self.slots = model, window, slots
        command = [program, "--host", "127.0.0.1", "--port", port, "-c", window, "-t", threads, "-fa", "on", "--jinja"]
        if model:
            command += ["-m", model]
        if slots:
            Path(slots).mkdir(parents=True, exist_ok=True)
            command += ["--slot-save-path", slots]
        super().__init__([*command, *flags], port)


class Proxy(Process):
    """The addon in real mitmdump. Each keyword is an option: `slots=folder` sets mnemonic_slots."""

    def __init__(self, upstream, data, *arguments, port=None, program="mitmdump", env=None, **options):
        super().__init__([], port or free_port(), env)
        self.data = data
        self.command = [Path(sys.executable).with_name(program), "-s", ROOT / "addon" / "mnemonic.py"]
        self.command += ["--listen-host", "127.0.0.1", "-p", self.port, "--set", f"confdir={_confdir(self.folder)}"]
        for name, value in ({"upstream": url_of(upstream), "data": data} | options).items():
            if value is not None:
                self.command += ["--set", f"mnemonic_{name}={value}"]
        self.command += arguments

    def ready(self):
        # mitmproxy listens before the addon has taken over. The server may be down, so the status does not matter.
        return (response := self._health()) and response.getheader("x-mnemonic")


def _confdir(folder):
    """A folder of its own, with a ready certificate authority: making one takes mitmproxy up to a second."""
    shared = TOOLS_FOLDER / "mitmproxy"
    shared.mkdir(parents=True, exist_ok=True)
    with FileLock(TOOLS_FOLDER / "mitmproxy.lock"):
        if not (shared / "mitmproxy-dhparam.pem").exists():
            from mitmproxy.certs import CertStore

            CertStore.from_store(shared, "mitmproxy", 2048)
    return shutil.copytree(shared, folder / "conf")
