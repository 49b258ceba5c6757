import os
import random
import struct
from pathlib import Path

import pytest

from mitmproxy_mnemonic.server import gguf, vocabulary
from mitmproxy_mnemonic.server.discovery import PROBE
from mitmproxy_mnemonic.server.llama import Llama
from mitmproxy_mnemonic.wire.model import Refusal
from tests.rig import models
from tests.server import vocabularies

TEXT = PROBE + Path(gguf.__file__).read_text() + "<think>a<end> b  <table>\n\n\n  \n 1000000"


@pytest.mark.parametrize(
    "pre", ["gpt-2", "smollm", "qwen2", "qwen35", "llama-bpe", "glm4", "gpt-4o", "tekken", "gemma4"]
)
async def test_each_family_gives_the_servers_ids(start_server, connect, tmp_path, pre):
    file = vocabularies.write(tmp_path / "m.gguf", TEXT, pre, "gemma4" if pre == "gemma4" else "gpt2")
    server = connect(start_server(file, "--no-warmup", window=512))
    model = await server.model("", {})
    ids = await Llama(server.link, "", {}, "count").tokenize(TEXT + "Ω")
    assert vocabulary.from_gguf(file).ids(TEXT + "Ω") == ids
    assert model.counter.exact and model.counter.count(TEXT + "Ω") == len(ids)
    assert model.template.specials == ("<end>", "<think>")


async def test_the_server_counts_when_the_probe_disagrees(start_server, connect, tmp_path):
    file = vocabularies.write(tmp_path / "m.gguf", TEXT, "qwen2")
    server = connect(start_server(file, "--override-kv", "tokenizer.ggml.pre=str:gpt-4o", window=512))
    counter = (await server.model("", {})).counter
    await counter.prepare([TEXT, PROBE, ""], {})
    assert not counter.exact
    assert counter.count(TEXT) == len(await Llama(server.link, "", {}, "count").tokenize(TEXT))


async def test_a_chosen_tokenizer_counts_for_any_server(mock, connect):
    model = await connect(await mock({}), window=8192, tokenizer=str(models.tokenizer_file())).model("m", {})
    assert model.counter.exact and model.counter.count("hello 1234") == 6
    assert "<filename>" in model.template.specials


@pytest.mark.parametrize("content", [None, b"{}", b"\xff"])
def test_a_bad_tokenizer_file_is_named(tmp_path, content):
    file = tmp_path / "tokenizer.json"
    if content:
        file.write_bytes(content)
    with pytest.raises(Refusal, match=f"mnemonic_tokenizer={file}"):
        vocabulary.from_option(str(file))


@pytest.mark.parametrize("character", [" ", "a", "=", "\n", "\x00", "好"])
def test_a_very_long_run_is_counted(tmp_path, character):
    words = vocabulary.from_gguf(vocabularies.write(tmp_path / "m.gguf", TEXT, "gpt-4o"))
    assert words.count(character * 200_000) >= 20_000


def test_a_damaged_header_is_read_or_refused(tmp_path):
    file = vocabularies.write(tmp_path / "m.gguf", PROBE, "qwen2")
    whole, dice, outcomes = file.read_bytes()[:12_000], random.Random(1), set()
    for _ in range(300):
        data, at = bytearray(whole), dice.randrange(dice.choice([400, len(whole)]))
        data[at : at + dice.choice([1, 8, 8, len(whole)])] = dice.choice([dice.randbytes(1), b"\xff" * 8, bytes(8)])
        file.write_bytes(data)
        words = vocabulary.from_gguf(file)
        outcomes.add(bool(words and words.ids(PROBE)))
    assert outcomes == {True, False}


def test_huge_claims_and_things_that_are_not_files_are_refused(tmp_path):
    (tmp_path / "huge").write_bytes(struct.pack("<4sIQQQ1sIIQ", b"GGUF", 3, 0, 1, 1, b"k", 9, 0, 1 << 60))
    os.mkfifo(tmp_path / "pipe")
    for name in ("huge", "pipe", "missing", ".", "nul\0"):
        with pytest.raises(ValueError):
            gguf.read_header(tmp_path / name)
