"""The three APIs from an agent's side: a Chat Completions history goes out, an `Answer` comes back."""

import json
from dataclasses import dataclass, field

from .replies import Reply, text_of


@dataclass
class Answer:
    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # in Chat Completions form
    finish: str | None = None  # in the API's own words
    usage: dict = field(default_factory=dict)
    events: list = field(default_factory=list, repr=False)  # the stream's events, or the one body
    arrived: list = field(default_factory=list, repr=False)  # when each event came

    def add_call(self, id, name, arguments):
        self.calls.append({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})

    def message(self):
        return Reply(self.content, self.calls, self.reasoning).message()


class Chat:
    path = "/v1/chat/completions"

    def body(self, history, tools, max_tokens, stream):
        options = {"stream_options": {"include_usage": True}} if stream else {}
        return {"messages": history, "max_tokens": max_tokens, "tools": tools} | options

    def read(self, event, answer):
        answer.usage = event.get("usage") or answer.usage
        for choice in event.get("choices", []):
            delta = choice.get("message") or choice["delta"]
            answer.finish = choice.get("finish_reason") or answer.finish
            answer.content += delta.get("content") or ""
            answer.reasoning += delta.get("reasoning_content") or ""
            for part in delta.get("tool_calls") or []:
                if part.get("id"):
                    answer.add_call(part["id"], part["function"]["name"], "")
                answer.calls[part.get("index", -1)]["function"]["arguments"] += part["function"].get("arguments", "")


class Messages:
    path = "/v1/messages"

    def body(self, history, tools, max_tokens, stream):
        system = history[:1] if history and history[0]["role"] == "system" else []
        messages = []
        for message in history[len(system) :]:
            role = "user" if message["role"] == "tool" else message["role"]
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += self._blocks(message)
        functions = [tool["function"] for tool in tools]
        tools = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in functions
        ]
        return {"system": "".join(map(text_of, system)), "messages": messages, "max_tokens": max_tokens, "tools": tools}

    def _blocks(self, message):
        if message["role"] == "tool":
            yield {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
            return
        if message.get("reasoning_content"):
            yield {"type": "thinking", "thinking": message["reasoning_content"], "signature": ""}
        if message.get("content"):
            yield {"type": "text", "text": message["content"]}
        for call in message.get("tool_calls") or []:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            yield {"type": "tool_use", "id": call["id"], "name": name, "input": json.loads(arguments)}

    def read(self, event, answer):
        whole, delta = event["type"] == "message", event.get("delta", {})
        answer.usage |= event.get("message", event).get("usage", {})
        answer.finish = (event if whole else delta).get("stop_reason") or answer.finish
        for block in event["content"] if whole else [event.get("content_block", delta)]:
            answer.content += block.get("text", "")
            answer.reasoning += block.get("thinking", "")
            if block.get("type") == "tool_use":
                answer.add_call(block["id"], block["name"], json.dumps(block["input"]) if whole else "")
            elif "partial_json" in block:
                answer.calls[-1]["function"]["arguments"] += block["partial_json"]


class Responses:
    path = "/v1/responses"

    def body(self, history, tools, max_tokens, stream):
        items = [item for message in history for item in self._items(message)]
        tools = [{"type": "function"} | tool["function"] for tool in tools]
        return {"input": items, "max_output_tokens": max_tokens, "tools": tools, "store": False}

    def _items(self, message):
        if message["role"] == "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
            return
        if reasoning := message.get("reasoning_content"):
            yield {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": reasoning}]}
        if text := message.get("content"):
            kind = "output_text" if message["role"] == "assistant" else "input_text"
            yield {"type": "message", "role": message["role"], "content": [{"type": kind, "text": text}]}
        for call in message.get("tool_calls") or []:
            yield {"type": "function_call", "call_id": call["id"]} | call["function"]

    def read(self, event, answer):
        response = event.get("response", event)
        if response.get("status") not in ("completed", "incomplete"):
            return
        answer.finish, answer.usage = response["status"], response["usage"]
        for item in response["output"]:
            text = "".join(part["text"] for part in item.get("content") or item.get("summary") or [])
            if item["type"] == "function_call":
                answer.add_call(item["call_id"], item["name"], item["arguments"])
            elif item["type"] == "reasoning":
                answer.reasoning += text
            else:
                answer.content += text


DIALECTS = {"chat": Chat(), "messages": Messages(), "responses": Responses()}
