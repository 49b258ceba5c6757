import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from random import Random

import psutil
import pytest

from mitmproxy_mnemonic.memory import index, indexer
from mitmproxy_mnemonic.memory.find import Hit, find
from mitmproxy_mnemonic.memory.recall import Memory
from tests.rig import wait_until

from .talk import Talk, log

WORDS = ["alpha", "bravo", "charlie", "deltaForce", "echo_base", "10.0.0.7", "订单编号", "warehouse", "9f3c2ab7d1"]
QUERIES = [*WORDS, "alpha bravo", "delta force", "warehuose", "3c2ab7", "Which charlie is on the echo base?"]


def update(talk):
    index.update(talk.archive.folder, talk.archive, talk.conversation, lambda _: None)


def indexed_rows(talk):
    with closing(index.Snapshot.open(talk.archive.folder, talk.conversation)) as snapshot:
        return snapshot.rows


def is_indexed(talk):
    return indexed_rows(talk) == {entry.row for entry in talk.entries}


def chatter(talk, random, turns):
    for _ in range(turns):
        planted = (" ".join([*random.sample(WORDS, 2), str(random.random())]) for _ in range(2))
        talk.run(f"See to {random.choice(WORDS)}.", "./job", log(*planted, rows=random.randrange(150, 250)))


async def results(talk, memory):
    scope = talk.scope(shown=2)
    answers = [await memory.answer(scope, json.dumps({"query": query}), 500) for query in QUERIES]
    return answers + [await memory.evidence(scope, query, 500) for query in QUERIES]


async def fresh_results(talk):
    with closing(Memory(talk.archive.folder)) as memory:
        return await results(talk, memory)


@pytest.mark.parametrize("seed", range(2))
async def test_results_are_the_same_however_far_indexing_has_come(talk, memory, seed):
    random = Random(seed)
    for _ in range(8):  # enough commits for Whoosh to merge segments
        chatter(talk, random, 2)
        update(talk)
    chatter(talk, random, 2)
    partly = await results(talk, memory)
    update(talk)
    fully = await fresh_results(talk)
    shutil.rmtree(talk.archive.folder.index)
    assert partly == fully == await fresh_results(talk)
    assert all("> " in answer for answer in fully[: len(QUERIES)])


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:999] + bytes(200) + data[1199:]])
async def test_a_damaged_index_changes_no_result_and_is_rebuilt(talk, memory, damage):
    chatter(talk, Random(0), 14)
    update(talk)
    before = await results(talk, memory)
    for file in talk.archive.folder.index.rglob("*.seg"):
        file.write_bytes(damage(file.read_bytes()))
    assert not indexed_rows(talk)
    assert before == await fresh_results(talk) == await results(talk, memory)
    update(talk)
    assert is_indexed(talk)


def test_the_worker_indexes_privately_and_is_restarted_when_it_dies(talk, memory, monkeypatch):
    monkeypatch.setattr(indexer, "RESTART_S", 0)
    talk.run("Go.", "./job", log())
    memory.notice(talk.conversation, talk.entries)
    memory.indexer.process.kill()
    memory.indexer.process.wait()
    memory.notice(talk.conversation, talk.entries)
    wait_until(lambda: is_indexed(talk))
    worker = memory.indexer.process
    memory.close()
    assert worker.returncode is not None
    assert {path.stat().st_mode & 0o077 for path in talk.archive.folder.root.rglob("*")} == {0}


def test_the_worker_ends_when_the_proxy_is_killed(talk):
    script = (
        "import pathlib, sys; from mitmproxy_mnemonic.memory import folder, indexer;"
        "one = indexer.Indexer(folder.Folder(pathlib.Path(sys.argv[1]))); one.wake('a1');"
        "print(one.process.pid, flush=True); input()"
    )
    command, pipe = [sys.executable, "-c", script, talk.archive.folder.root], subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(index.__file__).parents[2], stdin=pipe, stdout=pipe) as proxy:
        worker = psutil.Process(int(proxy.stdout.readline()))
        proxy.send_signal(signal.SIGKILL)

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(has_ended)


def test_an_erased_conversation_leaves_nothing_and_is_not_indexed_again(talk):
    folder = talk.archive.folder
    talk.run("Go.", "./job", log("zanzibar"))
    update(talk)
    assert any(b"zanzibar" in file.read_bytes() for file in folder.index.rglob("*.seg"))
    talk.archive.db.execute("DELETE FROM conversations")
    index.erase(folder, talk.conversation)
    update(talk)
    assert list(folder.index.iterdir()) == []


def test_erasing_refuses_a_path(talk):
    with pytest.raises(ValueError, match="not a conversation's id"):
        index.erase(talk.archive.folder, "..")


def test_rebuilding_covers_every_conversation_and_reports_its_bytes(talk):
    talks, done = [talk, Talk(talk.archive)], []
    for number, each in enumerate(talks):
        each.user(f"héllo {number}")
    index.rebuild(talk.archive.folder, talk.archive, done.append)
    assert all(map(is_indexed, talks))
    assert done == [8, 8]


@pytest.mark.parametrize("indexed", [False, True])
def test_find_looks_through_all_conversations_or_one(talk, indexed):
    archive = talk.archive
    talk.run("Go.", "./audit", log("retries for certificate 9f3c2ab7d1 exhausted"))
    others = [Talk(archive) for _ in range(12)]
    for other in others:
        other.run("Go.", "./job", log("certificate renewed", rows=6))
    if indexed:
        index.rebuild(archive.folder, archive, lambda _: None)
    hit = Hit(talk.conversation, 1, 3, 1, "output of ./audit", "retries for certificate 9f3c2ab7d1 exhausted")
    for query in ("certificate retry", "9f3c2ab"):
        assert find(archive.folder, archive, query, None, 1) == [hit]
    assert len(find(archive.folder, archive, "certificate", None, 7)) == 7
    assert find(archive.folder, archive, "exhausted", others[0].conversation, 5) == []
