"""Writes the files that `models` hands out."""

import json

import gguf
import numpy as np
import safetensors

from .models import WIDTH, tokenizer_file

SQUARE, ROW = (WIDTH, WIDTH), (WIDTH,)
FEED_FORWARD = {"attn_norm": ROW, "ffn_gate": SQUARE, "ffn_up": SQUARE, "ffn_down": SQUARE}
ATTENTION = {"attn_q": SQUARE, "attn_k": SQUARE, "attn_v": SQUARE, "attn_output": SQUARE}
PLAIN_LAYER = FEED_FORWARD | ATTENTION | {"ffn_norm": ROW}


def tiny(path, hybrid, template):
    out = _begin(path, "qwen35" if hybrid else "llama", 2 if hybrid else 1, template)
    shapes = {"token_embd": (_add_vocabulary(out), WIDTH), "output_norm": ROW}
    for index, layer in enumerate(_hybrid_layers(out) if hybrid else [PLAIN_LAYER]):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = np.ones(shape) if shape == ROW else random.normal(0, 0.02, shape)
        out.add_tensor(f"{name}.weight", values.astype("f4"))
    _finish(out)


def says(path, pieces, template):
    """Each piece becomes one new token, and the weights are a table from each token to the next."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    alphabet = {b: chr(b) for b in printable} | {b: chr(256 + i) for i, b in enumerate(others)}
    tokens = ["".join(alphabet[b] for b in piece.encode()) for piece in pieces]
    known = json.loads(tokenizer_file().read_text())["model"]["vocab"]
    if len(set(tokens) - set(known)) != len(tokens) or len(tokens) >= WIDTH:
        raise ValueError(f"Give fewer than {WIDTH} pieces, all different, none of them a single token.")

    out = _begin(path, "llama", 1, template)
    state, successor = np.zeros((2, _add_vocabulary(out, tokens), WIDTH), "f4")
    state[: len(known), 0] = 1
    for k in range(len(tokens)):
        state[len(known) + k, k + 1] = 1
        successor[len(known) + k, k] = 10
    successor[known["<|im_end|>"], len(tokens)] = 10
    out.add_tensor("token_embd.weight", state)
    out.add_tensor("output.weight", successor)
    out.add_tensor("output_norm.weight", np.ones(ROW, "f4"))
    for name, shape in PLAIN_LAYER.items():
        out.add_tensor(f"blk.0.{name}.weight", np.full(shape, shape == ROW, "f4"))
    _finish(out)


def smollm2(path, config_file, tensors_file, template):
    """It gets our template, as its own ignores tools."""
    config = json.loads(config_file.read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(path, "llama")
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_chat_template(template)
    _add_vocabulary(out)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in sorted(safetensors.deserialize(tensors_file.read_bytes())):
        # bfloat16 is the upper half of a float32.
        values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the rotary pairs
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    _finish(out)


def _hybrid_layers(out):
    out.add_full_attention_interval(2)
    out.add_rope_dimension_count(WIDTH)
    out.add_rope_dimension_sections([6, 5, 5, 0])
    out.add_ssm_conv_kernel(4)
    out.add_ssm_inner_size(WIDTH)
    out.add_ssm_state_size(WIDTH)
    out.add_ssm_time_step_rank(1)
    out.add_ssm_group_count(1)
    out.add_tensor("blk.0.ssm_dt.bias", np.ones(1, "f4"))
    out.add_tensor("blk.0.ssm_a", np.full(1, -0.5, "f4"))
    common = FEED_FORWARD | {"post_attention_norm": ROW}
    recurrent = {"attn_qkv": (3 * WIDTH, WIDTH), "attn_gate": SQUARE, "ssm_conv1d": (3 * WIDTH, 4)}
    recurrent |= {"ssm_beta": (1, WIDTH), "ssm_alpha": (1, WIDTH), "ssm_norm": ROW, "ssm_out": SQUARE}
    gated = {"attn_q": (2 * WIDTH, WIDTH), "attn_q_norm": ROW, "attn_k_norm": ROW}
    return [common | recurrent, common | ATTENTION | gated]


def _add_vocabulary(out, extra=()):
    """Returns the vocabulary's size."""
    source = json.loads(tokenizer_file().read_text())
    ids = source["model"]["vocab"]
    tokens = [*sorted(ids, key=ids.get), *extra]
    special = {token["id"] for token in source["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([3 if i in special else 1 for i in range(len(tokens))])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in source["model"]["merges"]])
    out.add_bos_token_id(ids["<|im_start|>"])
    out.add_eos_token_id(ids["<|im_end|>"])
    out.add_add_bos_token(False)
    return len(tokens)


def _begin(path, architecture, layers, template):
    out = gguf.GGUFWriter(path, architecture)
    out.add_context_length(1 << 20)
    out.add_embedding_length(WIDTH)
    out.add_block_count(layers)
    out.add_feed_forward_length(WIDTH)
    out.add_head_count(1)
    out.add_head_count_kv(1)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_chat_template(template)
    return out


def _finish(out):
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
