"""Asks the model for handoff notes on its warm cache, and checks them. Nothing depends on their success."""

import logging
import re
from contextlib import aclosing

import msgspec

from ..server.client import Auth
from ..window import wording
from ..wire.events import Event, Finish
from ..wire.marks import Notes
from ..wire.model import Message, Refusal
from ..wire.upstream import message_of
from .prompt import Prompt, streamed

logger = logging.getLogger(__name__)

MOST_TOKENS = 700
LEAST_TOKENS = 150
LEAST_CHARACTERS = 60
TEMPLATE_FIELDS = ("model", "messages", "tools", "reasoning_effort")  # the rest could force a call or a format
THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
CALL_MARKUP = re.compile(r"<\|?tool_call|<function[= ]|\[TOOL_CALLS\]|\A\{\s*\"name\"")


async def write_notes(prompt: Prompt, auth: Auth) -> Notes | None:
    known, sheet = prompt.conversation, prompt.sheet
    most = min(MOST_TOKENS, known.window // 20)
    request = Message("user", (wording.NOTES_REQUEST.format(words=most // 2),))
    limit = min(most, prompt.reply_room() - sheet.scales.weigh(request) - 50)
    if limit < LEAST_TOKENS:
        return None
    whole = prompt.body(request)
    body = {key: whole[key] for key in TEMPLATE_FIELDS if key in whole}
    switches = whole.get("chat_template_kwargs")
    body["chat_template_kwargs"] = (switches if isinstance(switches, dict) else {}) | {"enable_thinking": False}
    events: list[Event] = []
    try:
        chat = prompt.parts.server.chat(known.model, msgspec.json.encode(streamed(body, limit)), auth, "notes")
        async with aclosing(chat) as batches:
            async for batch in batches:
                events += batch
    except Refusal as refusal:
        logger.warning(f"Mnemonic got no handoff notes, and goes on without: {refusal.message}")
        return None
    finish = next(event for event in reversed(events) if isinstance(event, Finish))
    prompt.parts.cache.served(known.model, prompt.thread.branch.conversation, finish.usage)
    text = checked(message_of(events), cut_off=finish.reason == "length")
    return Notes(sheet.length, sheet[sheet.length].turn, text) if text else None


def checked(reply: Message, *, cut_off: bool) -> str:
    """The usable notes in a reply, if any."""
    text = THINKING.sub("", reply.text).strip()
    if cut_off:
        text = text[: max(text.rfind("\n"), text.rfind(". ")) + 1].strip()
    words = text.split()
    is_loop = len(set(words)) < len(words) // 8
    return "" if reply.calls or len(text) < LEAST_CHARACTERS or is_loop or CALL_MARKUP.search(text) else text
