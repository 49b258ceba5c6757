"""Who gets in, and what gets out, under the defaults. Every address here is one that the test itself serves."""

import json
import socket
import threading
from contextlib import suppress

import psutil
import pytest
from mitmproxy.test.tflow import tflow

from mitmproxy_mnemonic.proxy.guard import check_access
from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import Agent, AgentError, Proxy, Reply, Stage, wait_until

from .work import Worker, children, obey, send

CHAT = "/v1/chat/completions"
HELLO = json.dumps({"messages": [{"role": "user", "content": "Hello."}]})
KEY = "our-key-0123456789"
WATCH = """
import os, sys

def note(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments[:2] if event == "socket.getaddrinfo" else arguments[1][:2]
        with open(os.path.dirname(__file__) + "/addresses", "a") as file:
            print(*address, file=file)

sys.addaudithook(note)
"""


@pytest.fixture(scope="module")
def stage():
    with Stage(window=8192, script=obey) as stage:
        yield stage


@pytest.fixture(scope="module")
def proxy(stage, tmp_path_factory):
    """It gets no address to listen on, the most open umask, and a watch on its connections and its indexer's."""
    folder = tmp_path_factory.mktemp("private")
    (folder / "sitecustomize.py").write_text(WATCH)
    proxy = Proxy(stage, folder / "data", "-w", folder / "flows", key=KEY, env={"PYTHONPATH": str(folder)})
    at = proxy.command.index("--listen-host")
    proxy.command = ["sh", "-c", 'umask 0 && exec "$@"', "sh", *proxy.command[:at], *proxy.command[at + 2 :]]
    with proxy:
        yield proxy


def listeners(proxy):
    return {each.laddr for each in psutil.Process(proxy.child.pid).net_connections() if each.status == "LISTEN"}


def relay_port(proxy):
    (port,) = {address.port for address in listeners(proxy)} - {proxy.port}
    return port


def test_it_listens_on_loopback_only(proxy):
    assert {address.ip for address in listeners(proxy)} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("key", "credentials", "status"),
    [
        ("", {}, 403),
        ("", {"authorization": "Bearer "}, 403),
        (KEY, {}, 401),
        (KEY, {"authorization": f"Bearer {KEY[:-1]}"}, 401),
        (KEY, {"x-api-key": "\udcff"}, 401),
    ],
)
def test_another_host_needs_the_key(key, credentials, status):
    flow = tflow()  # no socket is opened
    flow.client_conn.peername, flow.request.host_header = ("192.0.2.7", 5000), "127.0.0.1"
    flow.request.headers["x-forwarded-for"] = "127.0.0.1"
    with pytest.raises(Refusal) as refusal:
        check_access(flow, credentials, key)
    assert refusal.value.status == status
    check_access(flow, {"authorization": f"Bearer {KEY}"}, KEY)
    check_access(flow, {"x-api-key": KEY}, KEY)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://page.invalid", "content-type": "text/plain"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.invalid", "origin": "http://rebound.invalid", "sec-fetch-site": "same-origin"},
        {"host": "127.0.0.1.rebound.invalid"},
    ],
)
def test_a_web_page_is_refused(stage, proxy, headers):
    asked = len(stage.calls)
    for method, path, body in [("POST", CHAT, HELLO), ("OPTIONS", CHAT, None), ("GET", "/slots", None)]:
        assert send(proxy.port, method, path, body, headers)[0] == 403
    assert len(stage.calls) == asked


def test_the_relay_serves_nothing_without_a_ticket(stage, proxy):
    asked = len(stage.calls)
    for headers in ({}, {"x-mnemonic-ticket": ""}, {"x-mnemonic-ticket": "0" * 32}):
        assert send(relay_port(proxy), "POST", CHAT, HELLO, headers)[0] == 503
    assert len(stage.calls) == asked


def test_it_is_never_a_forward_proxy_even_while_starting(stage, start_stage, running, tmp_path):
    bystander, proxy, done, replies = start_stage(), Proxy(stage, tmp_path), threading.Event(), []
    target = f"127.0.0.1:{bystander.port}"
    get = f"HTTP/1.1\r\nHost: {target}\r\n\r\n"
    attempts = [f"GET http://{target}/ {get}", f"GET //{target}/ {get}", f"CONNECT {target} {get}GET / {get}"]

    def try_each():
        for attempt in attempts:
            with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.port), timeout=30) as connection:
                connection.sendall(attempt.encode())
                replies.append(connection.recv(1000))

    def keep_trying():
        while not done.wait(0.005):
            try_each()

    (thread := threading.Thread(target=keep_trying)).start()
    try:
        running.enter_context(proxy)
    finally:
        done.set()
        thread.join()
    try_each()
    assert all(reply.startswith(b"HTTP/1.1 4") for reply in replies[-3:]) and bystander.requests == []


@pytest.mark.parametrize("session", [True, False])
def test_a_guessed_id_reaches_nothing_foreign(proxy, session):
    owner = Worker(proxy, f"owner{session}", session=session).work(5, 2000)
    stranger = Worker(proxy, f"stranger{session}", session=session).work(1)
    assert owner.name in owner.recall(query="seal7")
    (conversation, *_) = wait_until(lambda: [path.name for path in proxy.data.glob("index/*")], 120)
    for id in ("3", "7", "0", "-1", "1-999", "turn 2", "7:10", conversation, f"../{conversation}/7"):
        assert "owner" not in stranger.recall(id=id) + stranger.recall(id=id, query="seal7")
    assert "owner" not in stranger.recall(query="seal7")


def test_keys_reach_the_server_and_no_file_and_files_are_owner_only(stage, proxy):
    keys = {"authorization": f"Bearer {KEY}", "x-api-key": "their-key-0123456789", "cookie": "id=crumb-0123456789"}
    Worker(proxy, "keyed", api="messages", headers=keys).work(4, 2000)
    assert keys.items() <= stage.answers[-1].headers.items()
    stage.say(Reply(f"Wrong key: {KEY}", status=401))
    with pytest.raises(AgentError):
        Agent(proxy, headers=keys).ask("Hello.")
    assert send(proxy.port, "GET", "/props?api_key=query-0123456789", None, keys)[0] == 200
    assert send(proxy.port, "POST", CHAT, "{", keys)[0] == 400
    wait_until(lambda: b"valid JSON" in (proxy.data.parent / "flows").read_bytes())
    wait_until(lambda: list(proxy.data.glob("index/*/seal")), 120)

    assert "-0123456789" not in proxy.log
    for path in [proxy.data.parent / "flows", proxy.data, *proxy.data.rglob("*")]:
        with suppress(FileNotFoundError):  # the indexer is at work
            assert not path.stat().st_mode & 0o077, path
            assert path.is_dir() or b"-0123456789" not in path.read_bytes(), path


def test_it_connects_only_to_the_server_and_its_own_relay(stage, proxy):
    assert Worker(proxy, "watched").work(4, 2000).lost() == [] and children(proxy)
    addresses = set((proxy.data.parent / "addresses").read_text().splitlines())
    addresses.discard(f"None {proxy.port}")  # mitmproxy's look-up of where to listen
    assert addresses == {f"127.0.0.1 {port}" for port in (stage.port, relay_port(proxy))}
