import json
import os
from contextlib import closing

import pytest
from click.testing import CliRunner

from mitmproxy_mnemonic.cli.main import main
from mitmproxy_mnemonic.memory.archive import Archive
from mitmproxy_mnemonic.memory.folder import Folder
from mitmproxy_mnemonic.wire.entry import Entry
from mitmproxy_mnemonic.wire.model import Message


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("MNEMONIC_KEY", "MNEMONIC_URL", "LLAMA_API_KEY", "OPENCODE_CONFIG_CONTENT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MNEMONIC_DATA", str(tmp_path / "data"))
    return Folder(tmp_path / "data")


@pytest.fixture
def archive(folder):
    with closing(Archive(folder, create=True)) as archive:
        yield archive


@pytest.fixture
def store(archive):
    """Archives a branch. Plain texts are the user's and the model's in turn."""

    def store(*messages, conversation=None):
        messages = [
            message if isinstance(message, Message) else Message(("user", "assistant")[n % 2], (message,))
            for n, message in enumerate(messages)
        ]
        with archive.transaction():
            branch = archive.new_branch(conversation or archive.new_conversation(messages[0].text[:80]), b"", 0)
            for id, message in enumerate(messages, start=1):
                archive.put_entry(branch.id, Entry(id, 0, message, row=archive.store(message)), os.urandom(16))
        return branch

    return store


@pytest.fixture
def mnemonic(folder):
    """Runs the command, and checks its exit status."""

    def mnemonic(*args, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, args)), input=input, color=True, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in args and result.stdout else result.output

    return mnemonic
