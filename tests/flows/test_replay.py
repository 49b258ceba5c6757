"""The recordings in flows/. After a change that is meant, run `make flows` or `mnemonic replay --update flows/*`."""

import re
import shutil

import pytest

from mitmproxy_mnemonic.proxy import recordings
from mitmproxy_mnemonic.turn import notes
from mitmproxy_mnemonic.window import wording
from mitmproxy_mnemonic.wire import messages_writer
from tests.rig import Reply

from .record import FLOWS
from .replaying import assert_replays, replay
from .sessions import KEY, SESSIONS, scenes_in


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copy(FLOWS / f"{name}.flow", tmp_path / f"{name}.flow")


@pytest.mark.parametrize("name", SESSIONS)
def test_a_recorded_session_goes_as_it_did(name):
    path = FLOWS / f"{name}.flow"
    assert SESSIONS[name].shows(scenes_in(path))
    assert_replays(path)


def test_the_recordings_are_small_and_say_nothing_of_their_machine():
    data = b"".join(path.read_bytes() for path in FLOWS.glob("*.flow"))
    assert 0 < len(data) < 5_000_000
    assert not re.findall(rb"/(?:home|root|tmp|opt|work|Users)/|" + KEY.encode(), data)


def test_a_change_to_receipts_fails_with_a_diff_that_explains_it(monkeypatch, copy_of):
    path = copy_of("receipts")
    monkeypatch.setattr(wording, "RECEIPT", "<shelved #{id}: {facts}>")
    result = replay(path)
    assert result.exit_code == 1
    assert "What the model would be given" in result.output
    assert re.search(r"^- +│ \W*#(\d+)\b.*\n\+ +│ <shelved #\1: (read|bash) ", result.output, re.MULTILINE)
    assert "What the agent would be sent" not in result.output
    assert path.read_bytes() == (FLOWS / path.name).read_bytes()

    assert replay("--update", path).exit_code == 0
    assert b"<shelved #" in path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_replays(path)


def test_a_change_to_an_apis_events_is_shown(monkeypatch):
    frame = messages_writer.named_frame
    monkeypatch.setattr(messages_writer, "named_frame", lambda name, **rest: frame(name.replace("stop", "end"), **rest))
    result = replay(FLOWS / "messages.flow")
    assert result.exit_code == 1
    assert '- {"type":"message_stop"}\n+ {"type":"message_end"}' in result.output


def test_an_update_makes_up_no_answers(monkeypatch, copy_of):
    path = copy_of("restore")
    monkeypatch.setattr("mitmproxy_mnemonic.turn.idle.Job._notes_are_due", lambda *_: True)
    monkeypatch.setattr(notes, "LEAST_TOKENS", 0)
    result = replay("--update", path)
    assert result.exit_code == 2
    assert "+ a call for notes" in result.output
    assert "add --live" in result.output
    assert path.read_bytes() == (FLOWS / path.name).read_bytes()


def test_a_live_replay_asks_the_server_and_can_record_its_answers(start_stage, copy_of):
    path, stage = copy_of("receipts"), start_stage(window=8192, script=lambda *_: Reply("Something else."))
    result = replay("--live", stage.url, "--update", path)
    assert result.exit_code == 0
    assert "+   │ Something else." in result.output
    assert len(stage.answers) == sum(bool(recorded.scene.path) for recorded in scenes_in(path))
    stage.stop()
    assert_replays(path)


def test_a_file_that_cannot_be_replayed_is_refused_with_the_cause(tmp_path):
    flows = recordings.read(FLOWS / "receipts.flow")
    (tmp_path / "text").write_text("no flows")
    (tmp_path / "empty").touch()
    recordings.write(tmp_path / "partial", flows[1:])
    flows[0].metadata["mnemonic"] = b"\x81\xa6format\x63"
    recordings.write(tmp_path / "newer", flows)
    causes = {"text": "cannot be read", "empty": "holds no request", "partial": "is missing", "newer": "format 99"}
    for name, cause in causes.items():
        result = replay(tmp_path / name)
        assert result.exit_code == 2
        assert cause in result.stderr
