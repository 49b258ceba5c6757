"""Who reads the prompts for the stage: llama-server, llama-server without evaluation, or nobody.

A backend answers `request(method, path, data, headers)` with (status, content type, bytes), as the server would.
"""

import functools
import itertools
import json
import operator
import secrets
from urllib.parse import urlsplit

import aiohttp
import jinja2
from tokenizers import Tokenizer

from . import models
from .replies import error, text_of

CHAT_PATHS = ("/v1/chat/completions", "/chat/completions")
COMPLETION_PATHS = ("/completion", "/completions", "/v1/completions")


@functools.cache
def _tokenizer():
    return Tokenizer.from_file(str(models.tokenizer_file())).compile()


def tokenize(text):
    return list(_tokenizer().encode(text).ids)


def as_response(result):
    status = result["error"]["code"] if "error" in result else 200
    return status, "application/json", json.dumps(result).encode()


class Real:
    def __init__(self, url):
        self.url = url

    async def request(self, method, path, data, headers):
        # A new connection each time, as the server may have been restarted.
        try:
            async with aiohttp.request(method, self.url + path, data=data, headers=headers) as reply:
                return reply.status, reply.content_type, await reply.read()
        except aiohttp.ClientError:
            return as_response(error(503, "Loading model", "unavailable_error"))


class Dry:
    """Counts prompts in place of evaluating them, with a cache that keeps the longest common prefix."""

    def __init__(self, backend, window):
        self.backend, self.window, self.cached = backend, window, []

    async def request(self, method, path, data, headers):
        async def ask(path, body):
            return json.loads((await self.backend.request("POST", path, json.dumps(body).encode(), headers))[2])

        if path not in CHAT_PATHS + COMPLETION_PATHS:
            return await self.backend.request(method, path, data, headers)
        result = await ask("/apply-template", json.loads(data)) if path in CHAT_PATHS else json.loads(data)
        if isinstance(result.get("prompt"), str):
            result = await ask("/tokenize", {"content": result["prompt"]})
        return as_response(result if "error" in result else self._read(result.get("tokens") or result["prompt"]))

    def _read(self, tokens):
        if len(tokens) >= self.window:
            message = f"request ({len(tokens)} tokens) exceeds the available context size ({self.window} tokens)"
            return error(400, message, "exceed_context_size_error", n_prompt_tokens=len(tokens), n_ctx=self.window)
        shared = sum(itertools.takewhile(bool, map(operator.eq, tokens, self.cached)))
        self.cached = tokens
        timings = {"cache_n": shared, "prompt_n": len(tokens) - shared, "prompt_ms": 1.0, "predicted_n": 1}
        return {"content": "", "id_slot": 0, "tokens_evaluated": len(tokens), "timings": timings}


class Fake:
    """The few answers of a one-slot llama-server that need no weights. It cannot save state."""

    def __init__(self, window, template=models.TEMPLATE):
        jinja = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
        jinja.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        self.template = jinja.from_string(template, {"raise_exception": _raise})
        self.props = {
            "default_generation_settings": {"n_ctx": window, "params": {}},
            "total_slots": 1,
            "model_alias": "tiny",
            "model_path": str(models.tiny(template=template)),
            "chat_template": template,
            "modalities": {"vision": False, "audio": False},
            "media_marker": f"<__media_{secrets.token_hex(16)}__>",
            "bos_token": "<|im_start|>",
            "eos_token": "<|im_end|>",
            "build_info": "b0-fake",
            "is_sleeping": False,
        }

    async def request(self, method, path, data, headers):
        return as_response(self._answer(urlsplit(path).path, json.loads(data or "{}")))

    def _answer(self, path, body):
        match path:
            case "/health" | "/v1/health":
                return {"status": "ok"}
            case "/props":
                return self.props
            case "/models" | "/v1/models":
                return {"object": "list", "data": [{"id": "tiny", "object": "model", "owned_by": "llamacpp"}]}
            case "/slots":
                return [{"id": 0, "n_ctx": self.props["default_generation_settings"]["n_ctx"], "is_processing": False}]
            case "/slots/0":
                return error(501, "This server does not support slots action.", "not_supported_error")
            case "/tokenize":
                return {"tokens": tokenize(body["content"])}
            case "/apply-template":
                return self._render(body)
        return error(404, "File Not Found", "not_found_error")

    def _render(self, body):
        try:
            messages = [message | {"content": text_of(message | {"tool_calls": []})} for message in body["messages"]]
            for message in messages:
                for call in message.get("tool_calls") or []:
                    json.loads(call["function"]["arguments"])
            generate = body.get("add_generation_prompt", True)
            prompt = self.template.render(messages=messages, tools=body.get("tools"), add_generation_prompt=generate)
        except (ValueError, KeyError) as problem:
            return error(500, str(problem))
        return {"prompt": prompt}


def _raise(message):
    raise ValueError(f"Jinja Exception: {message}")
