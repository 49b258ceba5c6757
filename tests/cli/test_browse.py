import json
import re
import subprocess
import sys

import click
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mitmproxy_mnemonic.cli.main import COMMANDS
from mitmproxy_mnemonic.cli.output import to_json, visible
from mitmproxy_mnemonic.wire.model import Call, Message

NOISY = "marker [bold]x[/nope] :smile: \x1b]0;title\x07\x1b[2J\x9b31m\rover\x08\x00\x7f\u202e 日本"
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
OUR_STYLES = re.compile(r"\x1b\[\d+m")


def texts(shown):
    return [item["parts"][0] for item in shown["items"]]


def test_help_imports_no_command_and_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "mitmproxy_mnemonic.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"  {name} " in done.stdout for name in COMMANDS)
    assert not re.search(r"\| +(mitmproxy|rich|whoosh|aiohttp|msgspec|sqlite3)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_exists(mnemonic, name):
    assert "Usage:" in mnemonic(name, "--help")


def test_list_puts_the_latest_first_and_says_what_it_left_out(mnemonic, store, archive):
    old, new = store("old", "a", "b"), store("new")
    archive.touch(old.id, b"")
    listed = mnemonic("list", "--json")
    assert [(each["id"], each["messages"]) for each in listed] == [(old.conversation, 3), (new.conversation, 1)]
    assert "1 more" in mnemonic("list", "-n", 1)


def test_a_missing_archive_is_named_and_not_made(mnemonic, folder):
    assert str(folder.root) in mnemonic("list", status=1)
    assert not folder.root.exists()


def test_a_damaged_archive_gets_a_clear_error(mnemonic, folder):
    folder.root.mkdir()
    folder.archive.write_bytes(b"not a database" * 100)
    assert "not a database" in mnemonic("stats", status=1)


def test_an_id_may_be_shortened_but_never_guessed(mnemonic, store, archive):
    for id in ("ab12", "ab34"):
        archive.db.execute("INSERT INTO conversations VALUES (?, '', 0)", (id,))
        store(f"in {id}", conversation=id)
    assert texts(mnemonic("show", " AB3 ", "--json")) == ["in ab34"]
    assert "Several ids" in mnemonic("show", "ab", status=1)
    for pattern in ("", "%", "a_12"):
        assert "No conversation" in mnemonic("show", pattern, status=1)


def test_show_takes_the_latest_branch_and_reaches_the_others(mnemonic, store):
    id = store("start", "first try").conversation
    store("start", "second try", conversation=id)
    assert "Branch 2 of 2" in mnemonic("show", id)
    assert texts(mnemonic("show", id, "--json")) == ["start", "second try"]
    assert texts(mnemonic("show", id, 2, "--branch", 1, "--json")) == ["first try"]
    assert "no branch 3" in mnemonic("show", id, "--branch", 3, status=1)
    assert "no message 0" in mnemonic("show", id, 0, status=1)


def test_show_ends_with_the_reply_that_the_agent_has_not_sent_back(mnemonic, store, archive):
    branch = store("one", "resent", "two")
    for kind, at, text in [("system", 0, "rules"), ("reply", 1, "resent"), ("reply", 3, "retry"), ("reply", 3, "end")]:
        archive.put_extra(branch.id, kind, at, Message("assistant", (text,)))
    assert texts(mnemonic("show", branch.conversation, "--json")) == ["one", "resent", "two", "end"]
    assert {"rules", "retry"} < set(texts(mnemonic("show", branch.conversation, "--all", "--json")))


def test_control_codes_and_markup_stay_text(mnemonic, store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    call = Call("1", NOISY, json.dumps({"command": NOISY}))
    id = store(NOISY, Message("assistant", calls=(call,)), Message("tool", (NOISY,), call_id="1")).conversation
    for command in (["list"], ["show", id], ["search", "marker"], ["export", id]):
        printed = OUR_STYLES.sub("", mnemonic(*command))
        assert "[bold]x[/nope] :smile:" in printed
        assert not UNSAFE.search(printed)


@given(st.text(st.characters(codec="utf-8", max_codepoint=0xA0) | st.sampled_from("\u202e\u2028😀")))
@settings(derandomize=True)
def test_any_text_prints_safely_and_its_json_is_exact(text):
    assert not UNSAFE.search(visible(text) + to_json(text).decode())
    assert json.loads(to_json(text)) == text


def test_export_holds_every_branch_exactly(mnemonic, store, archive, tmp_path):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    question = Message("user", (NOISY, image, " \r\n"))
    reply = Message("assistant", reasoning="hm", calls=(Call("1", "bash", '{"broken'),))
    system, other = Message("system", ("rules",)), Message("assistant", ("other",))
    branch = store(question, reply)
    archive.put_extra(branch.id, "system", 0, system)
    store(question, other, conversation=branch.conversation)
    file = tmp_path / "out.jsonl"
    mnemonic("export", branch.conversation, "-o", file)
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    assert [msgspec.convert(line, Message) for line in lines] == [system, question, reply, question, other]
    assert [line["branch"] for line in lines] == [1, 1, 1, 2, 2]
    assert mnemonic("export", branch.conversation, "--json")["items"] == lines
    assert file.stat().st_mode & 0o777 == 0o600
    assert "exists" in mnemonic("export", branch.conversation, "-o", file, status=1)


def test_search_names_the_message_that_show_then_gives(mnemonic, store):
    ours, theirs = store("build it", "ran with --build-id 7f3a"), store("other work", "the --build-id is 11aa")
    assert len(mnemonic("search", "--build-id", "--json")) == 2
    (hit,) = mnemonic("search", "--build-id", "7f3a", "--in", ours.conversation[:8], "--limit", 1, "--json")
    assert texts(mnemonic("show", hit["conversation"], hit["id"], "--json")) == ["ran with --build-id 7f3a"]
    assert mnemonic("search", "7f3a", "--in", theirs.conversation, "--json", status=1) == []


def test_search_reaches_what_was_undone_and_gives_shared_text_once(mnemonic, store):
    id = store("find the heron", "the egret is 4411").conversation
    store("find the heron", "only an egrt there", conversation=id)
    place = mnemonic("search", "egret").partition(" · ")[0]
    assert texts(mnemonic("show", *click.unstyle(place).split(), "--json")) == ["the egret is 4411"]
    assert [(hit["branch"], hit["id"]) for hit in mnemonic("search", "heron", "--json")] == [(2, 1)]
    assert len(mnemonic("search", "egret", "--json")) == 1  # it is spelt so in one branch, so it is no typo


@pytest.mark.parametrize("indexed", [False, True])
def test_search_reaches_the_reply_that_ended_a_conversation(mnemonic, store, archive, indexed):
    branch = store("where is it?")
    archive.put_extra(branch.id, "reply", 1, Message("assistant", ("the heron is at 9f3c2ab7d1",)))
    for number in range(12):
        store(f"other work {number}")
    if indexed:
        mnemonic("reindex")
    for query in ("heron", "3c2ab7"):
        (hit,) = mnemonic("search", query, "--json")
        assert texts(mnemonic("show", hit["conversation"], hit["id"], "--json")) == ["the heron is at 9f3c2ab7d1"]


def test_a_search_without_the_index_says_how_to_build_it(mnemonic, store, monkeypatch):
    monkeypatch.setattr("mitmproxy_mnemonic.cli.search.SLOW_WITHOUT_INDEX", 1)
    store("a heron", "an egret")
    assert re.search("mnemonic reindex.*a heron", mnemonic("search", "heron"), re.DOTALL)
    mnemonic("reindex")
    assert "reindex" not in mnemonic("search", "heron")


def test_stats_counts_a_repeated_message_once(mnemonic, store):
    store("same", "one")
    store("same", "two")
    stats = mnemonic("stats", "--json")
    assert (stats["conversations"], stats["messages"], stats["saved_state_bytes"]) == (2, 3, 0)
    assert stats["archive_bytes"] > 0
    assert re.search(r"messages +3", mnemonic("stats"))
