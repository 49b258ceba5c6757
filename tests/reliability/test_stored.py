"""Archives from this release, and from a later one."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing

import pytest

from mitmproxy_mnemonic.memory.archive import FORMAT, Archive, ArchiveError
from mitmproxy_mnemonic.memory.folder import Folder
from mitmproxy_mnemonic.wire.marks import Mark
from mitmproxy_mnemonic.wire.upstream import chat_message
from tests.rig import Proxy
from tests.turn.offline import Bench

from .sample import SAMPLES, SESSION


def unpack(format, folder):
    folder.mkdir(exist_ok=True)
    (folder / "archive.sqlite").write_bytes(lzma.decompress((SAMPLES / f"{format}.sqlite.xz").read_bytes()))
    return json.loads((SAMPLES / f"{format}.json").read_text())


def contents(folder):
    """The -shm file is only shared memory."""
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.name.endswith("-shm")}


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
async def test_each_formats_archive_opens_whole_and_rebuilds_the_same_prompt(tmp_path, format):
    expected = unpack(format, tmp_path)
    bench = Bench(tmp_path)
    with closing(bench.engine):
        archive = bench.engine.parts.threads.archive
        assert [chat_message(entry.message) for entry in archive.entries(1)] == expected["history"][1:]
        assert all(archive.message(row) for (row,) in archive.db.execute("SELECT row FROM messages").fetchall())
        chat = bench.chat(session=SESSION)
        chat.history = expected["history"]
        assert (await chat.send()).messages == expected["prompt"]
        assert archive.db.execute("SELECT count(*) FROM branches").fetchone() == (2,)


def test_the_latest_sample_holds_every_kind_of_mark(tmp_path):
    unpack(FORMAT, tmp_path)
    with closing(Archive(Folder(tmp_path))) as archive:
        kinds = {json.loads(mark)["type"] for mark in archive.marks(1)}
    assert kinds == {kind.__name__ for kind in Mark.__value__.__args__}


@pytest.fixture
def newer(tmp_path):
    """Two folders of a later release: one that was closed, and one that a crash left with its log."""
    closed, crashed = tmp_path / "closed", tmp_path / "crashed"
    unpack(FORMAT, closed)
    with closing(sqlite3.connect(closed / "archive.sqlite")) as db:
        db.executescript(f"CREATE TABLE novelties (x); PRAGMA user_version = {FORMAT + 1}")
        shutil.copytree(closed, crashed)
    return closed, crashed


def test_a_newer_archive_is_refused_untouched(newer):
    for folder in newer:
        before = contents(folder)
        with pytest.raises(ArchiveError, match=f"has format {FORMAT + 1}.*Upgrade"):
            Archive(Folder(folder), create=True)
        assert contents(folder) == before


def test_the_proxy_does_not_start_on_a_newer_archive(newer, stage):
    before = contents(newer[1])
    with pytest.raises(RuntimeError, match="Upgrade Mnemonic"):
        Proxy(stage, newer[1]).start()
    assert contents(newer[1]) == before


@pytest.mark.parametrize("owner", ["nobody", "another program"])
def test_a_file_that_is_not_our_archive_is_refused_untouched(tmp_path, owner):
    if owner == "nobody":
        (tmp_path / "archive.sqlite").write_bytes(b"not a database " * 500)
    else:
        with closing(sqlite3.connect(tmp_path / "archive.sqlite")) as db:
            db.execute("CREATE TABLE recipes (x)")
    before = contents(tmp_path)
    with pytest.raises(ArchiveError, match=r"archive.sqlite"):
        Archive(Folder(tmp_path), create=True)
    assert contents(tmp_path) == before
