import random
import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime

import pytest

from mitmproxy_mnemonic.cli import upkeep
from mitmproxy_mnemonic.wire.model import Message
from tests.rig import Agent, calls, tool_call, wait_until


def files_holding(text, *folders):
    """By another process: closing a database's file here would drop this process's locks on it."""
    return subprocess.run(["grep", "-rlaF", text, *folders], capture_output=True, text=True).stdout.splitlines()


def listed(mnemonic):
    return {each["id"] for each in mnemonic("list", "--json")}


def test_the_text_is_in_no_file_and_shared_messages_stay(mnemonic, store, archive, folder):
    gone, kept = store("zebrafinch title", "common ground", "zebrafinch " * 3000), store("other", "common ground")
    store("zebrafinch fork", conversation=gone.conversation)
    archive.put_extra(gone.id, "reply", 3, Message("assistant", ("zebrafinch reply",)))
    archive.put_mark(gone.id, 3, b'{"notes": "zebrafinch"}')
    for branch in (gone, kept):
        archive.put_extra(branch.id, "system", 0, Message("system", ("common rules",)))
    mnemonic("reindex")
    assert files_holding("zebrafinch", folder.root)
    mnemonic("forget", gone.conversation, "--yes")
    assert files_holding("zebrafinch", folder.root) == []
    assert not list(folder.index.rglob(f"*{gone.conversation}*"))
    assert re.search("common rules.*common ground", mnemonic("show", kept.conversation, "--all"), re.DOTALL)
    assert [hit["conversation"] for hit in mnemonic("search", "ground", "--json")] == [kept.conversation]


def test_no_copy_is_left_by_rows_that_moved_between_pages(mnemonic, store, archive, folder):
    chance = random.Random(1)
    branches = [store(f"talk {n}") for n in range(6)]
    with archive.transaction():
        for step in range(3000):
            n = chance.randrange(6)
            archive.put_extra(branches[n].id, "reply", step, Message("user", (f"secret{n}-{step} " * (step % 40),)))
    for n, branch in enumerate(branches):
        mnemonic("forget", branch.conversation, "--yes")
        assert files_holding(f"secret{n}", folder.root) == []


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_nothing_goes_without_a_yes(mnemonic, store, answer):
    id = store("precious").conversation
    assert "precious" in mnemonic("forget", id, input=answer, status=1)
    assert listed(mnemonic) == {id}
    mnemonic("forget", id, input="y\n")
    assert listed(mnemonic) == set()


@pytest.mark.parametrize("date", ["2024-03-02", " 2024/03/02 ", "2024-03-01 18:30", "20240302", "2024.03.02"])
def test_before_goes_by_last_use(mnemonic, store, archive, date):
    old, resumed = store("old"), store("resumed")
    archive.db.execute("UPDATE branches SET updated = ?", (datetime(2024, 3, 1, 12).timestamp(),))
    archive.db.execute("UPDATE conversations SET started = 0")
    store("resumed", "today", conversation=resumed.conversation)
    assert old.conversation in mnemonic("forget", "--before", date, input="y\n")
    assert listed(mnemonic) == {resumed.conversation}


@pytest.mark.parametrize("args", [[], ["--before", "01/02/2099"], ["--before", ""], ["ab", "--before", "2099-01-01"]])
def test_an_unclear_choice_erases_nothing(mnemonic, store, args):
    id = store("precious").conversation
    mnemonic("forget", "--yes", *args, status=2)
    assert listed(mnemonic) == {id}


def test_an_erasure_that_was_held_up_says_so_and_can_be_finished(mnemonic, store, folder, monkeypatch):
    monkeypatch.setattr(upkeep, "PATIENCE_MS", 10)
    id = store("zebrafinch").conversation
    with closing(sqlite3.connect(folder.archive)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        assert "again to finish" in mnemonic("forget", id, "--yes", status=1)
    assert files_holding("zebrafinch", folder.root)
    assert "Forgot 1 conversation." in mnemonic("forget")
    assert files_holding("zebrafinch", folder.root) == []


def test_forgetting_under_a_running_proxy(mnemonic, folder, tmp_path, start_server, start_stage, start_proxy):
    slots = tmp_path / "slots"
    stage = start_stage(start_server(None, "-np", "1", slots=slots))
    proxy = start_proxy(stage, data=folder.root, slots=slots)
    other, agent = Agent(proxy), Agent(proxy)
    other.ask("Remember the word heron.")
    stage.say(calls(tool_call("bash", command="cat notes")), "It says zebrafinch.")
    agent.ask("Look for zebrafinch.")
    agent.answer("\n".join(f"line {n} about a zebrafinch" for n in range(400)))
    (hit,) = mnemonic("search", "zebrafinch", "--limit", 1, "--json")
    wait_until(lambda: mnemonic("stats", "--json")["saved_state_bytes"])
    states = set(slots.iterdir())

    mnemonic("forget", hit["conversation"], "--yes")
    assert not any(state.exists() for state in states)
    assert other.ask("Which word?").content == "Done."
    proxy.stop()
    assert files_holding("zebrafinch", folder.root) == []
    assert not list(folder.root.rglob(f"*{hit['conversation']}*"))
    assert [each["messages"] for each in mnemonic("list", "--json")] == [3]
