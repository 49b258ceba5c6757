"""Models whose merges cross every boundary in a text, so that any wrong rule for splitting it changes the ids."""

import random
from itertools import pairwise

import gguf
import numpy as np

from tests.rig.models import TEMPLATE, WIDTH
from tests.rig.weights import PLAIN_LAYER

PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = {b: chr(b) for b in PRINTABLE} | {b: chr(256 + i) for i, b in enumerate(sorted({*range(256)} - {*PRINTABLE}))}
ADDED = {"<end>": 3, "<think>": 4, "<table>": 4}


def write(path, text, pre, model="gpt2"):
    if model == "gemma4":
        symbols = list(text.replace(" ", "▁"))
        alphabet = sorted(set(symbols)) + [f"<0x{byte:02X}>" for byte in range(256)]
    else:
        symbols, alphabet = [BYTES[byte] for byte in text.encode()], list(BYTES.values())
    merges = sorted(set(pairwise(symbols)))
    random.Random(0).shuffle(merges)
    tokens = [*ADDED, *alphabet, *map("".join, merges)]

    out = gguf.GGUFWriter(path, "llama")
    sizes = {"context_length": 2048, "embedding_length": WIDTH, "feed_forward_length": WIDTH, "block_count": 1}
    for key, value in (sizes | {"attention.head_count": 1}).items():
        out.add_uint32(f"llama.{key}", value)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_chat_template(TEMPLATE)
    out.add_tokenizer_model(model)
    out.add_tokenizer_pre(pre)
    out.add_token_list(tokens)
    out.add_token_types([ADDED.get(token, 6 if token.startswith("<0x") else 1) for token in tokens])
    out.add_token_merges([" ".join(pair) for pair in merges])
    out.add_bos_token_id(0)
    out.add_eos_token_id(0)
    shapes = {"token_embd": (len(tokens), WIDTH), "output_norm": (WIDTH,)}
    for name, shape in (shapes | {f"blk.0.{name}": shape for name, shape in PLAIN_LAYER.items()}).items():
        out.add_tensor(f"{name}.weight", np.ones(shape, "f4"))
    for step in (out.write_header_to_file, out.write_kv_data_to_file, out.write_tensors_to_file, out.close):
        step()
    return path
