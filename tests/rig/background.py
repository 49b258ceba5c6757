"""An HTTP server on a thread of its own, so that plain synchronous tests can use it."""

import asyncio
import threading

from aiohttp import web

from .processes import free_port


class BackgroundServer:
    """Gives every request to the subclass's `handle`, and cancels that when the client leaves."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread = None

    def start(self):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", self.port).start())
        return self

    def stop(self):
        if self._thread:
            self._run(self._runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._thread = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
