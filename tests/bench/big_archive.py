"""Makes a large archive quickly: python -m tests.bench.big_archive FOLDER [MEGABYTES]

Conversations are generated logs, about 2 MB and 800 messages each, one an hour up to now. Nothing is indexed.
"""

import json
import random
import sys
import time
from contextlib import closing
from pathlib import Path

from mitmproxy_mnemonic.memory.archive import Archive
from mitmproxy_mnemonic.memory.folder import Folder
from mitmproxy_mnemonic.wire.entry import Entry
from mitmproxy_mnemonic.wire.model import Call, Message

CONVERSATION_MB = 2
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def make(root, megabytes=1000, seed=0):
    """Returns the conversations' ids, oldest first. Turn 1 of the nth says `release_tag=tagNNNN`."""
    chance = random.Random(seed)
    words = ["".join(chance.choices(SYLLABLES, k=3)) for _ in range(5000)]
    lines = [f"{chance.getrandbits(24):06x} INFO {' '.join(chance.choices(words, k=8))}" for _ in range(50_000)]
    count = max(1, megabytes // CONVERSATION_MB)
    with closing(Archive(Folder(Path(root)), create=True)) as archive:
        return [_store(archive, _messages(n, lines, chance), time.time() - 3600 * (count - n)) for n in range(count)]


def _messages(number, lines, chance):
    yield Message("user", (f"Ship job {number} with release_tag=tag{number:04}",))
    size = step = 0
    while size < CONVERSATION_MB * 1e6:
        step += 1
        call = Call(f"call_{number}_{step}", "bash", json.dumps({"command": f"make job-{number} STEP={step}"}))
        output = "\n".join(chance.choices(lines, k=chance.choice([3, 10, 40, 60, 200])))
        size += len(output) + 400
        yield Message("assistant", calls=(call,))
        yield Message("tool", (output,), call_id=call.id)
        if step % 10 == 0:
            yield Message("assistant", (f"Step {step} of job {number} is done.",))
            yield Message("user", (f"Go on from step {step} of job {number}.",))


def _store(archive, messages, when):
    messages = list(messages)
    with archive.transaction():
        conversation = archive.new_conversation(messages[0].text)
        branch = archive.new_branch(conversation, random.randbytes(16), 0)
        for id, message in enumerate(messages, start=1):
            archive.put_entry(branch.id, Entry(id, 0, message, row=archive.store(message)), random.randbytes(16))
        archive.db.execute("UPDATE branches SET updated = ? WHERE id = ?", (when, branch.id))
        archive.db.execute("UPDATE conversations SET started = ? WHERE id = ?", (when, conversation))
    return conversation


if __name__ == "__main__":
    print(len(make(sys.argv[1], *map(int, sys.argv[2:3]))), "conversations")
