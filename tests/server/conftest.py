import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from mitmproxy_mnemonic.server import cache, saving
from mitmproxy_mnemonic.server.client import Server
from mitmproxy_mnemonic.server.link import observer


@pytest.fixture
async def connect():
    made = []

    def make(upstream, **options):
        made.append(Server(getattr(upstream, "url", upstream), **options))
        return made[-1]

    yield make
    for server in made:
        await server.close()


@pytest.fixture
async def mock():
    """Serves {path: JSON, or an async handler}, and returns its address."""
    started = []

    async def start(routes, missing=lambda: web.Response(status=404, text="404 page not found")):
        async def handle(request):
            route = routes.get(request.path, missing())
            answer = await route(request) if callable(route) else route
            return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

        started.append(RawTestServer(handle))
        await started[-1].start_server()
        return f"http://127.0.0.1:{started[-1].port}"

    yield start
    for server in started:
        await server.close()


@pytest.fixture
def exchanges():
    """Our own calls, as they end."""
    seen = []
    token = observer.set(seen.append)
    yield seen
    observer.reset(token)


@pytest.fixture(autouse=True)
def save_at_once(monkeypatch):
    monkeypatch.setattr(saving, "QUIET_SECONDS", 0)


@pytest.fixture(autouse=True)
def forgive_slow_saves(monkeypatch):
    """On a busy machine a tiny model's save can take longer than its reading, and would rightly go unused."""
    monkeypatch.setattr(cache, "SLACK_MS", 4000)
