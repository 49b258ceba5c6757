"""What the scripted model says, and how llama-server would send it."""

import asyncio
import itertools
import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

NOTES = Path(__file__).with_name("notes.txt").read_text()
_call_numbers = itertools.count(1)


@dataclass
class Reply:
    content: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None  # by default "tool_calls" or "stop"
    piece: int | None = None  # characters in a streamed token; by default an eighth of the text
    delay: float = 0  # seconds before each token
    silence: float = 0  # seconds before the headers, as in a long prefill
    gate: object = None  # a threading.Event: silence lasts until it is set
    status: int = 200  # anything else is an error, with `content` as its message
    fail_after: int | None = None  # tokens before an error event ends the stream
    drop_after: int | None = None  # tokens before the connection is cut

    @classmethod
    def of(cls, words):
        """From a reply, plain text or a Chat Completions message."""
        if isinstance(words, dict):
            return cls(words.get("content") or "", words.get("tool_calls") or [], words.get("reasoning_content") or "")
        return cls(words) if isinstance(words, str) else words

    def message(self):
        extras = {"reasoning_content": self.reasoning, "tool_calls": self.calls}
        return {"role": "assistant", "content": self.content} | {key: value for key, value in extras.items() if value}

    def deltas(self):
        yield from ({"reasoning_content": piece} for piece in self._pieces(self.reasoning))
        yield from ({"content": piece} for piece in self._pieces(self.content))
        for index, call in enumerate(self.calls):
            yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
            for piece in self._pieces(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _pieces(self, text):
        size = self.piece or max(5, len(text) // 8)
        return [text[start : start + size] for start in range(0, len(text), size)]


def tool_call(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call{next(_call_numbers):05}", "type": "function", "function": function}


def calls(*tool_calls, **more):
    return Reply(calls=list(tool_calls), **more)


def text_of(message):
    """A Chat Completions message's content and call arguments, as plain text."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", "") for part in content)
    return "\n".join([content, *map(_argument_text, message.get("tool_calls") or [])])


def _argument_text(call):
    try:
        return "\n".join(map(str, json.loads(call["function"]["arguments"]).values()))
    except (ValueError, TypeError, AttributeError):
        return str(call["function"]["arguments"])


def error(code, message, kind="server_error", **more):
    return {"error": {"code": code, "message": message, "type": kind} | more}


async def send(request, call, timings):
    """Sends `call.reply`, and notes in `call.sent` when each token left."""
    reply, body = call.reply, call.body
    deltas = list(reply.deltas())
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    head = {"id": "chatcmpl-stage", "created": 0, "model": body.get("model", "stage")}
    usage = {"prompt_tokens": call.prompt, "completion_tokens": len(deltas), "total_tokens": call.prompt + len(deltas)}
    closing = {"usage": usage | {"prompt_tokens_details": {"cached_tokens": timings["cache_n"]}}, "timings": timings}
    if reply.status != 200:
        return web.json_response(error(reply.status, reply.content), status=reply.status)
    if not body.get("stream"):
        if reply.fail_after is not None or reply.drop_after is not None:
            return web.json_response(error(500, "The scripted model failed."), status=500)
        await asyncio.sleep(reply.delay * len(deltas))
        choice = {"index": 0, "message": reply.message(), "finish_reason": finish}
        return web.json_response(head | {"object": "chat.completion", "choices": [choice]} | closing)

    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)

    async def write(delta=None, finish=None, **more):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        await response.write(_event(head | {"object": "chat.completion.chunk", "choices": choices} | more))

    await write({"role": "assistant", "content": None})
    for delta in deltas[: reply.fail_after][: reply.drop_after]:
        if reply.delay:
            await asyncio.sleep(reply.delay)
        call.sent.append(time.perf_counter())
        await write(delta)
    if reply.drop_after is not None:
        request.transport.close()
    elif reply.fail_after is not None:
        await response.write_eof(_event(error(500, "The scripted model failed.")))
    else:
        if (body.get("stream_options") or {}).get("include_usage"):
            await write({}, finish)
            await write(**closing)
        else:
            await write({}, finish, timings=timings)
        await response.write_eof(b"data: [DONE]\n\n")
    return response


def _event(data):
    return f"data: {json.dumps(data)}\n\n".encode()
