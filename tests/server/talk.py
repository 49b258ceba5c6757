"""Drives the client and the cache as the engine does."""

import asyncio
import json
import random

from mitmproxy_mnemonic.server.link import CONTACT_SECONDS

WORDS = ["river", "stone", "cloud", "paper", "window", "garden", "silver", "market", "engine", "forest"]


def words(count, seed=0):
    """About one token each."""
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def user(text):
    return {"role": "user", "content": text}


async def lose_contact():
    await asyncio.sleep(CONTACT_SECONDS + 0.02)


def payload(model, messages, **fields):
    body = {"model": model.name, "messages": messages, "stream": True, "max_tokens": 2, "ignore_eos": True}
    return json.dumps(body | {"logit_bias": [[" river", 100]]} | fields).encode()


async def chat(server, model, messages, auth=None, **fields):
    batches = server.chat(model, payload(model, messages, **fields), auth or {}, "answer")
    return [event async for events in batches for event in events]


class Talk:
    """One conversation. Its replies reason, so the slot's own tokens are no prefix of the next turn."""

    def __init__(self, server, cache, number=1, name=""):
        self.server, self.cache, self.name = server, cache, name
        self.number, self.id = number, f"{number:012x}"
        self.messages = []

    async def ask(self, size=5):
        """Returns how many tokens the server had to read."""
        self.messages.append(user(words(size, f"{self.number} {len(self.messages)}")))
        self.model = await self.server.model(self.name, {})
        self.restored = await self.cache.restore(self.model, self.id, self.body, {})
        usage = (await chat(self.server, self.model, self.messages))[-1].usage
        self.cache.served(self.model, self.id, usage)
        self.messages.append({"role": "assistant", "content": words(40), "reasoning_content": "Let me see."})
        return usage.prompt - usage.cached

    async def warm(self):
        await self.cache.warm(self.model, self.id, self.body, {})

    async def turn(self, size=1000):
        await self.ask(size)
        await self.warm()

    @property
    def body(self):
        return {"model": self.name, "messages": list(self.messages)}
