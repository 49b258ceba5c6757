import random

import pytest

from mitmproxy_mnemonic.server.records import Binding, Record, forget_states, state_sizes, write_record
from mitmproxy_mnemonic.server.shelf import Shelf

A, B, C = ("a" * 12, "b" * 12, "c" * 12)


def record_of(path, size=1, used=0):
    rest = dict.fromkeys(("tokens", "task", "save_ms", "read_ms"), 0)
    rest |= dict.fromkeys(("identity", "token_digest", "process"), "")
    return Record(path=str(path), size=size, used=used, binding=Binding(1, ""), **rest)


def put(shelf, conversation, size, used=0):
    shelf.draft.write_bytes(bytes(size))
    shelf.adopt(conversation, record_of(shelf.path_for(conversation), size, used))


def test_the_most_recently_used_files_stay_within_the_budget(tmp_path):
    shelf, dice, expected = Shelf(tmp_path / "records", tmp_path, 100), random.Random(1), {}
    for used in range(100):
        conversation, size = f"{dice.randrange(6):012x}", dice.randrange(1, 60)
        put(shelf, conversation, size, used)
        expected.pop(conversation, None)
        expected[conversation] = size
        while sum(expected.values()) > 100:
            del expected[next(iter(expected))]
        assert state_sizes(tmp_path / "records") == expected
        assert len(list(tmp_path.glob("*.bin"))) == len(expected)


def test_a_restore_counts_as_use_and_an_oversized_file_displaces_nothing(tmp_path):
    shelf = Shelf(tmp_path / "records", tmp_path, 100)
    put(shelf, A, 40, 1)
    put(shelf, B, 40, 2)
    shelf.touch(A, shelf.records[A])
    put(shelf, C, 40, 3)
    with pytest.raises(OSError, match="mnemonic_state_limit"):
        put(shelf, A, 101)
    assert state_sizes(tmp_path / "records") == {A: 40, C: 40}


def test_a_crashs_leftovers_go_and_other_files_stay(tmp_path):
    shelf, neighbour = Shelf(tmp_path / "ours", tmp_path, 100), Shelf(tmp_path / "theirs", tmp_path, 100)
    put(shelf, A, 10)
    put(shelf, B, 10)
    put(neighbour, C, 10)
    (tmp_path / "ours" / f"{B}.json").write_text("{")
    for file in (shelf.draft, shelf.path_for(C), tmp_path / "mine.bin"):
        file.touch()
    assert list(Shelf(tmp_path / "ours", tmp_path, 100).records) == [A]
    kept = {shelf.path_for(A), neighbour.path_for(C), tmp_path / "mine.bin"}
    assert {file for file in tmp_path.iterdir() if file.is_file()} == kept


def test_forgetting_deletes_no_file_but_our_own(tmp_path):
    (tmp_path / "mine.bin").touch()
    write_record(tmp_path / "records", A, record_of(tmp_path / "mine.bin"))
    forget_states(tmp_path / "records", A)
    forget_states(tmp_path / "absent", A)
    assert (tmp_path / "mine.bin").exists() and not list((tmp_path / "records").iterdir())
    with pytest.raises(ValueError, match="not a conversation id"):
        forget_states(tmp_path / "records", "../mine")
