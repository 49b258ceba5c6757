"""Builds a local tokenizer, from a GGUF file or from the user's `tokenizer.json`. All of it blocks."""

import ctypes
import sys
from pathlib import Path

import msgspec
from tokenizers import CompiledTokenizer, Tokenizer

from ..wire.model import Json, Refusal
from .counter import estimate
from .gguf import read_header

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4

# A GGUF file only names the family whose rules split a text into words.
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _by_letters(digits: str, marks: str = "") -> str:
    letter = rf"[\p{{L}}{marks}]" if marks else r"\p{L}"
    return rf"{_SUFFIX}|{_LEAD}{letter}+|{digits}| ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*|{_SPACES}"


def _by_case(digits: str, suffix: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


_FAMILIES = {
    "gpt-2 phi-2 mpt olmo": [_GPT2],
    "smollm starcoder refact command-r codeshell exaone": [r"\p{N}", _GPT2],
    "qwen2 deepseek-r1-qwen stablelm2 hunyuan": [_by_letters(r"\p{N}")],
    "qwen35": [_by_letters(r"\p{N}", r"\p{M}")],
    "llama3 llama-v3 llama-bpe falcon3 lfm2 dbrx smaug-bpe glm4 chatglm-bpe": [_by_letters(r"\p{N}{1,3}")],
    "gpt-4o llama4 minimax-m2": [_by_case(r"\p{N}{1,3}", f"{_SUFFIX}?")],
    "tekken": [_by_case(r"\p{N}")],
}
SPLITS = {name: patterns for names, patterns in _FAMILIES.items() for name in names.split()}
_WHOLE_WORDS_FIRST = {"llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2", "tekken"}
PIECE = 250_000  # characters counted at once; the tokenizer needs up to fifty bytes for each


class Vocabulary(msgspec.Struct, frozen=True):
    tokenizer: CompiledTokenizer | None
    """None for a family that we cannot build."""
    size: int
    control: tuple[str, ...]
    user_defined: tuple[str, ...]

    def ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids if self.tokenizer else []

    def count(self, text: str) -> int:
        assert self.tokenizer
        if len(text) > PIECE:
            return sum(self.count(text[start : start + PIECE]) for start in range(0, len(text), PIECE))
        try:
            return len(self.tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None))
        except ValueError:  # the regex engine gives up on very long runs of one kind of character
            return estimate(text)


class _Header(msgspec.Struct, rename=lambda field: f"tokenizer.ggml.{field}"):
    model: str
    tokens: list[str]
    token_type: list[int] = []
    merges: list[str] = []
    pre: str = ""

    def of_type(self, *kinds: int) -> dict[str, int]:
        pairs = enumerate(zip(self.tokens, self.token_type, strict=False))
        return {token: number for number, (token, kind) in pairs if token and kind in kinds}


def from_gguf(path: Path) -> Vocabulary | None:
    """None if the file cannot be read."""
    words = _read(path)
    # Building takes twice the memory that the tokenizer keeps, and glibc holds on to the rest unless asked.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    return words


def _read(path: Path) -> Vocabulary | None:
    try:
        header = msgspec.convert(read_header(path), _Header)
    except (OSError, ValueError):
        return None
    control, user_defined = header.of_type(_UNKNOWN, _CONTROL), header.of_type(_USER_DEFINED)
    return Vocabulary(_build(header, control | user_defined), len(header.tokens), tuple(control), tuple(user_defined))


def from_option(source: str) -> Vocabulary:
    """From the value of `mnemonic_tokenizer`: a file, or else a name on the Hugging Face hub."""
    path = Path(source).expanduser()
    try:
        # A mistyped path must not be sent to the hub.
        is_path = path.exists() or path.suffix in (".json", ".gguf") or source.startswith(("/", ".", "~"))
        tokenizer = (Tokenizer.from_file(path) if is_path else Tokenizer.from_pretrained(source)).compile()
    except Exception as error:  # the hub's client has many kinds
        message = f"mnemonic_tokenizer={source} is neither a readable tokenizer.json nor a model on the hub: {error}"
        raise Refusal(500, message) from error
    added = tokenizer.added_tokens.values()
    control = tuple(token.content for token in added if token.special)
    user_defined = tuple(token.content for token in added if not token.special)
    return Vocabulary(tokenizer, tokenizer.get_vocab_size(), control, user_defined)


def _build(header: _Header, added: dict[str, int]) -> CompiledTokenizer | None:
    if not (stages := _stages(header)):
        return None
    model = {
        "type": "BPE",
        "vocab": {token: number for number, token in enumerate(header.tokens)},
        "merges": header.merges,
        "byte_fallback": header.model == "gemma4",
        "ignore_merges": header.pre in _WHOLE_WORDS_FIRST,
    }
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    added_tokens = [{"id": number, "content": token} | flags for token, number in added.items()]
    description = {"version": "1.0", "model": model, "added_tokens": added_tokens} | stages
    try:
        return Tokenizer.from_str(msgspec.json.encode(description).decode()).compile()
    except ValueError:
        return None


def _stages(header: _Header) -> Json | None:
    """What happens to a text before its pieces are merged."""
    if header.model == "gemma4":
        spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        return {"normalizer": spaces, "pre_tokenizer": _split(r"[^\n]+|[\n]+")}
    if header.model == "gpt2" and header.pre in SPLITS:
        to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*map(_split, SPLITS[header.pre]), to_bytes]}}
    return None


def _split(pattern: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
