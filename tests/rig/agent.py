"""A small agent: it holds a history and sends all of it with every request."""

import contextlib
import http.client
import json
import time
from urllib.parse import urlsplit

from .dialects import DIALECTS, Answer
from .processes import url_of


def tool(name, arguments, description=""):
    parameters = {"type": "object", "properties": {argument: {"type": "string"} for argument in arguments}}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool("bash", ["command"], "Runs a shell command."),
    tool("read", ["filePath"], "Reads a file."),
    tool("write", ["filePath", "content"], "Writes a file."),
]


class AgentError(Exception):
    """An HTTP error, an error event (status 200), or a stream that ended early."""

    def __init__(self, status, text):
        super().__init__(f"HTTP {status}: {text}")
        self.status, self.text = status, text


class Agent:
    """`api` is chat, messages or responses. `history` is always in Chat Completions form, and may be edited.

    Other keywords become fields of the request.
    """

    def __init__(self, url, api="chat", stream=True, system="You are a coding agent.", tools=TOOLS, **fields):
        self.url, self.dialect, self.stream, self.tools = url_of(url), DIALECTS[api], stream, tools
        self.headers = {"content-type": "application/json"} | fields.pop("headers", {})
        self.max_tokens, self.fields = fields.pop("max_tokens", 4096), fields
        self.history = [{"role": "system", "content": system}] if system else []

    def ask(self, text):
        """Sends a user's message."""
        self.history.append({"role": "user", "content": text})
        return self.send()

    def answer(self, *outputs):
        """Sends one output for each call in the last reply."""
        for call, output in zip(self.history[-1]["tool_calls"], outputs, strict=True):
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        return self.send()

    def send(self):
        """Sends the history as it is, and adds the reply to it."""
        answer = self.post(self.body())
        self.history.append(answer.message())
        return answer

    def body(self):
        body = self.dialect.body(self.history, self.tools, self.max_tokens, self.stream)
        if not self.tools:
            del body["tools"]
        return json.dumps({"model": "local", "stream": self.stream} | body | self.fields).encode()

    def post(self, body):
        answer = Answer()
        with self.events(body) as events:
            for event in events:
                answer.arrived.append(time.perf_counter())
                answer.events.append(event)
                if event.get("error") or event.get("type") in ("error", "response.failed"):
                    raise AgentError(200, json.dumps(event))
                self.dialect.read(event, answer)
        if not answer.finish:
            raise AgentError(200, f"the reply has no end: {answer.events[-3:]}")
        return answer

    @contextlib.contextmanager
    def events(self, body=None):
        """The reply's events as they come. Leaving the block hangs up."""
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=180)) as connection:
            connection.request("POST", self.dialect.path, body or self.body(), self.headers)
            with connection.getresponse() as response:
                if response.status != 200:
                    raise AgentError(response.status, response.read().decode())
                lines = (line[5:] for line in response if line.startswith(b"data:") and line[5:].strip() != b"[DONE]")
                yield map(json.loads, lines if self.stream else [response.read()])
