"""The demo's stand-in for a model server. It knows nothing but the prompt in front of it."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..wire.model import Json

WINDOW = 8192
REQUEST = re.compile(r"^(?:Run `(?P<command>.+)`|What is the deploy key of (?P<service>[\w-]+)\?)", re.MULTILINE)


def tokens(messages: list[Json]) -> int:
    """An estimate, as there is no tokenizer without a model."""
    return len(json.dumps(messages)) // 3


def answer(messages: list[Json]) -> Json:
    """Run what is asked for, and answer a question only from a line that is in the prompt."""
    requests = list(REQUEST.finditer(str(messages[-1]["content"])))
    if messages[-1]["role"] != "user" or not requests:
        return {"content": "Done."}
    command, service = requests[-1].groups()
    if command:
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"index": 0, "id": f"call{tokens(messages)}", "type": "function", "function": function}
        return {"tool_calls": [call]}
    found = re.search(rf"service={service} .{{0,40}}?deploy_key=(\w+)", json.dumps(messages))
    return {"content": f"It is {found[1]}." if found else "I cannot see it."}


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.prompt: list[Json] = []
        """What the model was given for the agent's latest request."""

    def handle_error(self, request: object, client_address: object) -> None:
        """The proxy hangs up on its idle work when a request arrives; any other fault fails the demo by itself."""


@contextmanager
def scripted_server() -> Iterator[ScriptedServer]:
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer

    def do_GET(self) -> None:
        known = {"/health": {"status": "ok"}, "/v1/models": {"object": "list", "data": [{"id": "scripted"}]}}
        self._send(200 if self.path in known else 404, "application/json", json.dumps(known.get(self.path, {})))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path != "/v1/chat/completions":
            return self._send(404, "application/json", "{}")
        messages = json.loads(body)["messages"]
        if self.headers.get("x-mnemonic-purpose") != "answer":
            delta: Json = {"content": "The user has commands run one after another. Each so far is done."}
        else:
            self.server.prompt = messages
            delta = answer(messages)
        chunks = [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop" if "content" in delta else "tool_calls"}]},
            {"choices": [], "usage": {"prompt_tokens": tokens(messages), "completion_tokens": tokens([delta])}},
        ]
        events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
        return self._send(200, "text/event-stream", events)

    def _send(self, status: int, kind: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))  # json.dumps writes ASCII
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
