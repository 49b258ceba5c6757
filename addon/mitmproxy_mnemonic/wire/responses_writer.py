"""Replies in OpenAI Responses."""

import time
from collections.abc import Sequence
from itertools import count

import msgspec

from .blocks import Block, BlockWriter
from .chat_writer import error_body
from .events import Event, Finish, Usage
from .model import Json, Refusal, Request
from .parts import new_id
from .responses_tools import Target, Toolbox, custom_input
from .sse import named_frame

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# For each type of item: the start of its id, and the name of the events that carry its text.
_ITEMS = {
    "message": ("msg_", "output_text"),
    "reasoning": ("rs_", "reasoning_text"),
    "function_call": ("fc_", "function_call_arguments"),
    "custom_tool_call": ("ctc_", "custom_tool_call_input"),
}


class ResponsesWriter(BlockWriter):
    def __init__(self, request: Request) -> None:
        super().__init__()
        toolbox: Toolbox = request.echo["toolbox"]
        self._targets = toolbox.targets
        self._sequence = count()
        self._item: Json = {}
        self._output: list[Json] = []
        self._response: Json = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": self._output,
            "max_output_tokens": request.max_tokens,
            "parallel_tool_calls": request.options.get("parallel_tool_calls") is not False,
            "store": False,
            "tool_choice": request.echo["tool_choice"],
            "tools": toolbox.declared,
            "usage": None,
        }

    def start(self) -> bytes:
        return self._event("created", response=self._response) + self.keep_alive()

    def keep_alive(self) -> bytes:
        return self._event("in_progress", response=self._response)

    def fail(self, refusal: Refusal) -> bytes:
        """The SDKs raise on the first event. Codex reads the second, and retries unless the prompt was at fault."""
        fallback = "invalid_prompt" if refusal.status < 500 else "server_error"
        error = {"code": "rate_limit_exceeded" if refusal.status == 429 else fallback, "message": refusal.message}
        self._response |= {"status": "failed", "error": error}
        first = named_frame("error", sequence_number=next(self._sequence), param=None, **error, **error_body(refusal))
        return first + self._event("failed", response=self._response)

    def whole(self, events: Sequence[Event]) -> bytes:
        self.write(events)
        return msgspec.json.encode(self._response)

    def _open(self, block: Block) -> bytes:
        item = self._empty_item(block)
        self._item = {"id": new_id(_ITEMS[item["type"]][0]), **item, "status": "in_progress"}
        added = self._event("output_item.added", output_index=block.index, item=self._item)
        if block.kind == "call":
            return added
        return added + self._item_event("content_part.added", block, part=_part(block))

    def _empty_item(self, block: Block) -> Json:
        if block.kind == "text":
            return {"type": "message", "role": "assistant", "content": []}
        if block.kind == "reasoning":
            return {"type": "reasoning", "summary": [], "content": []}
        target = self._targets.get(block.name, Target(block.name))
        item = (
            {"type": "custom_tool_call", "input": ""} if target.custom else {"type": "function_call", "arguments": ""}
        )
        namespace = {"namespace": target.namespace} if target.namespace else {}
        return {**item, "call_id": block.call_id, "name": target.name, **namespace}

    def _grow(self, block: Block, text: str) -> bytes:
        # A custom tool's input is inside the JSON arguments, so it is known only when they are whole.
        return b"" if "input" in self._item else self._text_event("delta", block, delta=text)

    def _close(self, block: Block, cut_off: bool) -> bytes:
        item = self._item
        if "input" in item:
            item["input"] = text = custom_input(block.text)
            events = self._text_event("delta", block, delta=text) + self._text_event("done", block, input=text)
        elif "arguments" in item:
            events = b"" if block.text or cut_off else self._append("{}")
            item["arguments"] = block.text
            events += self._text_event("done", block, name=item["name"], arguments=item["arguments"])
        else:
            item["content"] = [part := _part(block)]
            events = self._text_event("done", block, text=part["text"])
            events += self._item_event("content_part.done", block, part=part)
        item["status"] = "incomplete" if cut_off else "completed"
        self._output.append(item)
        return events + self._event("output_item.done", output_index=block.index, item=item)

    def _end(self, finish: Finish) -> bytes:
        reason = _INCOMPLETE.get(finish.reason)
        status = "incomplete" if reason else "completed"
        details = {"reason": reason} if reason else None
        self._response |= {"status": status, "incomplete_details": details, "usage": _usage(finish.usage)}
        return self._event(status, response=self._response)

    def _text_event(self, step: str, block: Block, **fields: object) -> bytes:
        if block.kind == "text":
            fields["logprobs"] = []
        return self._item_event(f"{_ITEMS[self._item['type']][1]}.{step}", block, **fields)

    def _item_event(self, event: str, block: Block, /, **fields: object) -> bytes:
        if block.kind != "call":
            fields["content_index"] = 0
        return self._event(event, item_id=self._item["id"], output_index=block.index, **fields)

    def _event(self, event: str, /, **fields: object) -> bytes:
        return named_frame(f"response.{event}", sequence_number=next(self._sequence), **fields)


def _part(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": []}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.completion,
    }
