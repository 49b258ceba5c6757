from contextlib import closing

import pytest

from mitmproxy_mnemonic.memory.archive import Archive
from mitmproxy_mnemonic.memory.folder import Folder
from mitmproxy_mnemonic.memory.recall import Memory

from .talk import Talk


@pytest.fixture
def talk(tmp_path):
    with closing(Archive(Folder(tmp_path / "data"), create=True)) as archive:
        yield Talk(archive)


@pytest.fixture
def memory(talk):
    with closing(Memory(talk.archive.folder)) as memory:
        yield memory
