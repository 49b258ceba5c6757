"""GGUF models for a real llama-server, written once and kept across runs."""

import functools
import hashlib
from pathlib import Path

from filelock import FileLock

from .places import TOOLS_FOLDER

HERE = Path(__file__).parent
TEMPLATE = (HERE / "templates" / "chatml.jinja").read_text()
WIDTH = 32
STATE_BYTES_PER_TOKEN = 4 * WIDTH + 16  # in a tiny model's slot file


@functools.cache
def tokenizer_file():
    """The vocabulary of every model here."""
    return _from_hub("135M", "tokenizer.json")


def tiny(hybrid=False, template=TEMPLATE):
    """Random weights. The server templates, counts, caches, refuses and saves for it as for a large model.

    The hybrid one has Qwen3.5's architecture, whose cache cannot be rewound freely. `template` is Jinja text.
    """
    return _cached("tiny", hybrid, template)


def says(*pieces, template=TEMPLATE):
    """Answers every prompt with these pieces: fewer than 32, all different, none of them a single token."""
    return _cached("says", pieces, template)


def smollm2(size="135M"):
    """SmolLM2-Instruct at Q8_0, a model that really answers. Its window is 8192 tokens."""
    files = [_from_hub(size, name) for name in ("config.json", "model.safetensors")]
    return _cached("smollm2", *files, TEMPLATE)


def _from_hub(size, name):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    return Path(try_to_load_from_cache(repository, name) or hf_hub_download(repository, name))


def _cached(kind, *arguments):
    recipe = repr(arguments) + (HERE / "weights.py").read_text()
    path = TOOLS_FOLDER / "models" / f"{kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from . import weights  # numpy and gguf are slow to import

            getattr(weights, kind)(path.with_suffix(".part"), *arguments)
            path.with_suffix(".part").rename(path)
    return path
