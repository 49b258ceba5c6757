"""Builds archived conversations for tests and benchmarks, and reads `recall`'s pages."""

import json
import re

from mitmproxy_mnemonic.memory.recall import Scope
from mitmproxy_mnemonic.wire.entry import follow
from mitmproxy_mnemonic.wire.model import Call, Message


def rough_count(text):
    """About what a real tokenizer gives: a token for each digit, mark, and few letters."""
    return len(re.findall(r"[A-Za-z]{1,7}|\S|\n", text))


def page_text(result):
    """The part of a fetched page that is the item's own text."""
    return result.partition("\n")[2].rpartition("\n")[0]


def next_page(result):
    """The id of the next page, or None after the last."""
    more = re.fullmatch(r'\[More: id="(.+)"\]', result.rpartition("\n")[2])
    return more and more[1]


class Talk:
    def __init__(self, archive):
        self.archive, self.entries = archive, []
        self.conversation = archive.new_conversation("test")
        self.branch = archive.new_branch(self.conversation, self.conversation.encode(), 0)

    def add(self, message):
        entry = follow(self.entries, message, self.archive.store(message))
        self.archive.put_entry(self.branch.id, entry, b"")
        self.entries.append(entry)
        return entry

    def user(self, text):
        return self.add(Message("user", (text,)))

    def say(self, text):
        return self.add(Message("assistant", (text,)))

    def call(self, tool, output, **arguments):
        id = f"call{len(self.entries)}"
        self.add(Message("assistant", calls=(Call(id, tool, json.dumps(arguments)),)))
        return self.add(Message("tool", (output,), call_id=id))

    def run(self, request, command, output):
        """A whole turn. Returns the output's entry."""
        self.user(request)
        entry = self.call("bash", output, command=command)
        self.say("Done.")
        return entry

    def scope(self, shown=0, count=rough_count, **documents):
        """With only the last `shown` entries in view."""
        tail = self.entries[len(self.entries) - shown :]
        visible = "\n".join(entry.text for entry in tail)
        return Scope(self.conversation, self.entries, {entry.id for entry in tail}, visible, count, documents)


def log(*planted, rows=200):
    """A monotonous log with these lines in its middle."""
    routine = [f"{('linking', 'copying', 'hashing')[n % 3]} unit {n} ok ({n * 7 % 90} ms)" for n in range(rows)]
    return "\n".join([*routine[: rows // 2], *planted, *routine[rows // 2 :]])
