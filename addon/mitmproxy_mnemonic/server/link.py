"""The one place that speaks HTTP to the model server."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar

import aiohttp
import msgspec
from yarl import URL

from ..wire.model import Json, Refusal
from ..wire.upstream import refusal_of

type Auth = Mapping[str, str]
"""The agent's credential headers. They go to the server with every call, and nowhere else."""

CONTACT_SECONDS = 0.25  # no server restarts within a silence this short
KEEP_ALIVE_SECONDS = 3  # llama-server closes an idle connection after 5
CONNECT_SECONDS = 10


class Exchange(msgspec.Struct, frozen=True):
    """One of our own calls, finished or cancelled. It holds no headers, and so no credentials."""

    purpose: str
    method: str
    path: str
    request: bytes
    status: int
    """0 if no answer came."""
    response: bytes
    started: float
    ended: float


observer: ContextVar[Callable[[Exchange], None] | None] = ContextVar("observer", default=None)


class Link:
    def __init__(self, upstream: str) -> None:
        self.address = upstream.rstrip("/").removesuffix("/v1")
        self._session: aiohttp.ClientSession | None = None
        self._spell = 0
        self._open_calls = 0
        self._last_contact = 0.0

    def spell(self) -> int:
        """Names the present stretch of unbroken contact. The server can only have changed if this has."""
        now = time.monotonic()
        if not self._open_calls and now - self._last_contact > CONTACT_SECONDS:
            self._spell += 1
        return self._spell

    @asynccontextmanager
    async def open(
        self, method: str, path_qs: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The raw response. Leaving before its end drops the connection, which stops the server's work."""
        self.spell()
        self._open_calls += 1
        try:
            async with await self._send(method, path_qs, headers, body) as response:
                if response.status >= 400:
                    self._spell += 1
                yield response
        finally:
            self._open_calls -= 1
            self._last_contact = time.monotonic()

    async def stream(self, purpose: str, path: str, auth: Auth, body: bytes | None) -> AsyncGenerator[bytes]:
        """One of our own calls: a POST if it has a body, else a GET. An error status raises `Refusal`."""
        method, status, started = "GET" if body is None else "POST", 0, time.time()
        observe = observer.get()
        received: list[bytes] = []
        try:
            async with self.open(method, path, _headers(purpose, auth), body) as response:
                status = response.status
                if status >= 300:
                    received.append(await response.read())
                    raise refusal_of(status, received[0]) if status >= 400 else self._redirected(path)
                async for data in response.content.iter_any():
                    if observe:
                        received.append(data)
                    yield data
        except aiohttp.ClientError as error:
            self._spell += 1
            raise Refusal(502, f"The model server at {self._origin} broke off its reply.") from error
        finally:
            if observe:
                observe(Exchange(purpose, method, path, body or b"", status, b"".join(received), started, time.time()))

    async def fetch(self, purpose: str, path: str, auth: Auth, body: Json | None = None) -> bytes:
        payload = None if body is None else msgspec.json.encode(body)
        async with aclosing(self.stream(purpose, path, auth, payload)) as pieces:
            return b"".join([piece async for piece in pieces])

    async def call[T](self, shape: type[T], purpose: str, path: str, auth: Auth, body: Json | None = None) -> T:
        return parse(await self.fetch(purpose, path, auth, body), shape, path)

    async def ask[T](self, shape: type[T], path: str, auth: Auth, body: Json | None = None) -> T | None:
        """A question that this server need not understand: None if it does not."""
        try:
            return await self.call(shape, "discover", path, auth, body)
        except Refusal as refusal:
            if refusal.status in (401, 503) or refusal.kind == "redirect":
                raise
            return None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def _send(
        self, method: str, path_qs: str, headers: Mapping[str, str], body: bytes | None, retry: bool = True
    ) -> aiohttp.ClientResponse:
        self._session = session = self._session or _new_session()
        url = URL(f"{self.address}/{path_qs.removeprefix('/')}", encoded=True)
        if any(name.lower() == "authorization" for name in headers):  # aiohttp refuses to send both
            url = url.with_user(None)
        try:
            return await session.request(method, url, headers=headers, data=body or None, allow_redirects=False)
        except aiohttp.ClientError as error:
            self._spell += 1
            hung_up = isinstance(error, aiohttp.ClientConnectionError) and not isinstance(
                error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            if retry and hung_up and not session.closed:  # it may have closed an idle connection just as we took it
                return await self._send(method, path_qs, headers, body, retry=False)
            raise self._unreachable(error) from error

    @property
    def _origin(self) -> URL:
        return URL(self.address).origin()

    def _unreachable(self, error: aiohttp.ClientError) -> Refusal:
        cause = "its TLS handshake failed" if isinstance(error, aiohttp.ClientSSLError) else "it does not answer"
        return Refusal(
            503,
            f"Mnemonic cannot reach the model server at {self._origin}: {cause}. Start it with "
            f"`llama-server -m MODEL.gguf -c 32768 --port {self._origin.port}`, or set mnemonic_upstream.",
            "unavailable_error",
        )

    def _redirected(self, path: str) -> Refusal:
        message = f"{self._origin} redirects {path}. Set mnemonic_upstream to the model server's own address."
        return Refusal(502, message, "redirect")


def parse[T](data: bytes, shape: type[T], path: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        raise Refusal(502, f"The model server's answer to {path} is not as expected: {error}") from error


def _headers(purpose: str, auth: Auth) -> dict[str, str]:
    headers = {name.lower(): value for name, value in auth.items()}
    if key := headers.get("x-api-key"):  # Anthropic clients send only this, and most servers read only the other
        headers.setdefault("authorization", f"Bearer {key}")
    return headers | {"content-type": "application/json", "X-Mnemonic-Purpose": purpose}


def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
        auto_decompress=False,
    )
