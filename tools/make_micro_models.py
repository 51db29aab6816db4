#!/usr/bin/env python3
"""Write the random models micro-qwen35 and micro-yarn, and what transformers computes from them.

Needs transformers 5.17, torch, gguf and safetensors. tests/fixtures/README.md describes the files.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import gguf
import numpy as np
import safetensors.numpy
import torch
import transformers
from numpy.typing import NDArray

Array = NDArray[np.float32]
Type = gguf.GGMLQuantizationType
Value = gguf.GGUFValueType

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures"
VOCABULARY_SOURCE = FIXTURES / "micro-qwen35moe-Q8_0.gguf"
END_OF_TEXT = 2000  # Also the number of ordinary tokens.
GREEDY_STEPS, STORED_POSITIONS = 16, 40
TOLERANCE = 1e-3
# A choice of experts or blocks that is closer than this could flip between two float32 engines.
SAFE_MARGIN = 1e-4
NOTHING_REJECTED = 99.0

ROPE = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]}
# A short original context puts the ramp on frequencies that turn far within 165 positions.
YARN = ROPE | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}
COMMON = {"vocab_size": 2048, "hidden_size": 128, "num_hidden_layers": 4, "linear_num_key_heads": 2}
DENSE = COMMON | {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 6,
    "intermediate_size": 256,
    "max_position_embeddings": 262144,
    "tie_word_embeddings": True,
}
FLASH = COMMON | {
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "linear_num_value_heads": 4,
    "max_position_embeddings": 8192,
    "output_gate_type": "sigmoid",
    "hc_lowrank": 32,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 128,
    "indexer_budget": 32,
    "indexer_compress_ratio": 4,
}

# A parameter of transformers, as a pattern: its name in a GGUF file, and its type there.
TENSORS = {
    r"embed_tokens": ("token_embd", Type.Q4_0),
    r"lm_head": ("output", Type.Q4_0),
    r"norm": ("output_norm", Type.F32),
    r"input_layernorm": ("attn_norm", Type.F32),
    r"post_attention_layernorm": ("post_attention_norm", Type.F32),
    r"hyper_connection_mixer\.hc_norm": ("output_hc_norm", Type.F32),
    r"hyper_connection_mixer\.input_mix_weight_(\w+)": (r"output_hc_\1", Type.Q8_0),
    r"(attn|ffn)_hyper_connection\.hc_norm": (r"hc_\1_norm", Type.F32),
    r"(attn|ffn)_hyper_connection\.input_mix_weight_(\w+)": (r"hc_\1_\2", Type.Q8_0),
    r"(attn|ffn)_hyper_connection\.block_inject_weight": (r"hc_\1_inject", Type.F32),
    r"linear_attn\.in_proj_qkv": ("attn_qkv", Type.Q4_0),
    r"linear_attn\.in_proj_z": ("attn_gate", Type.Q4_0),
    r"linear_attn\.in_proj_b": ("ssm_beta", Type.F32),
    r"linear_attn\.in_proj_a": ("ssm_alpha", Type.F32),
    r"linear_attn\.A_log": ("ssm_a", Type.F32),
    r"linear_attn\.dt_bias": ("ssm_dt.bias", Type.F32),
    r"linear_attn\.(conv1d|norm)": (r"ssm_\1", Type.F32),
    r"linear_attn\.out_proj": ("ssm_out", Type.Q4_0),
    r"self_attn\.([qkv])_proj": (r"attn_\1", Type.Q8_0),
    r"self_attn\.o_proj": ("attn_output", Type.Q8_0),
    r"self_attn\.([qk])_norm": (r"attn_\1_norm", Type.F32),
    r"self_attn\.indexer\.index_qk_proj": ("indexer.qk_proj", Type.BF16),
    r"self_attn\.indexer\.([qk])_layernorm": (r"indexer.\1_norm", Type.F32),
    r"ffn\.(gate|up|down)_proj": (r"ffn_\1", Type.Q4_0),
    r"ffn\.gate": ("ffn_gate_inp", Type.F32),
    r"ffn\.experts\.(gate_up|down)_proj": (r"ffn_\1_exps", Type.Q4_0),
    r"ffn\.shared_expert\.(\w+)_proj": (r"ffn_\1_shexp", Type.Q4_0),
    r"ffn\.shared_expert_gate": ("ffn_gate_inp_shexp", Type.F32),
    r"ple\.ple_embedding\.ngram_embedding": ("per_layer_token_embd", Type.Q8_0),
    r"ple\.(key|value)_proj": (r"ple_\1", Type.Q8_0),
    r"ple\.(norm_\w+|conv1d)": (r"ple_\1", Type.F32),
}


def locate(parameter: str) -> tuple[str, str, Any]:
    """A parameter's layer prefix, name and type in the file."""
    parts = re.fullmatch(r"(?:model\.)?(?:layers\.(\d+)\.)?(.*?)(?:\.weight)?", parameter.replace("mlp", "ffn"))
    assert parts is not None
    for pattern, (name, kind) in TENSORS.items():
        if match := re.fullmatch(pattern, parts[2]):
            in_layer = parts[1] and name != "per_layer_token_embd"
            return f"blk.{parts[1]}." if in_layer else "", match.expand(name), kind
    raise KeyError(parameter)


def rounded(values: Array, kind: Any) -> Array:
    return np.asarray(gguf.dequantize(gguf.quantize(values, kind), kind), np.float32)


def randomise(model: Any, rng: np.random.Generator) -> None:
    """Gives every parameter values that its type in the file holds exactly. None stays at its neutral value."""
    for parameter, weights in model.named_parameters():
        _, name, kind = locate(parameter)
        values = rng.standard_normal(tuple(weights.shape))
        if "norm" in name:
            values = 0.3 * values + (name == "ssm_norm")
        elif name == "ssm_a":
            values -= 2  # Slow decays, so that the state carries far.
        elif name != "ssm_dt.bias":
            values /= math.sqrt(values.shape[-1])
        weights.data = torch.from_numpy(rounded(values.astype(np.float32), kind).copy())


def value_heads_in_file_order(values: Array, axis: int, start: int, config: Any) -> Array:
    """transformers keeps the V heads of one K head together; a GGUF file cycles through the K heads."""
    heads, key_heads = config.linear_num_value_heads, config.linear_num_key_heads
    order = np.arange(start, values.shape[axis]).reshape(key_heads, heads // key_heads, -1).swapaxes(0, 1)
    return np.take(values, [*range(start), *order.ravel()], axis)


def converted(name: str, values: Array, config: Any) -> Iterator[tuple[str, Array]]:
    """The tensors that llama.cpp's converter makes of one parameter."""
    if "norm" in name and name != "ssm_norm":
        values = values + np.float32(1)
    elif name in ("ssm_conv1d", "ple_conv1d", "ffn_gate_inp_shexp"):
        values = values.squeeze()
    elif name == "ssm_a":
        values = -torch.from_numpy(values).exp().numpy()

    if name in ("attn_qkv", "ssm_conv1d"):
        queries_and_keys = 2 * config.linear_num_key_heads * config.linear_key_head_dim
        values = value_heads_in_file_order(values, 0, queries_and_keys, config)
    elif name in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_a", "ssm_dt.bias", "ssm_out"):
        values = value_heads_in_file_order(values, 1 if name == "ssm_out" else 0, 0, config)

    if name == "ffn_gate_up_exps":
        yield from zip(("ffn_gate_exps.weight", "ffn_up_exps.weight"), np.split(values, 2, axis=1), strict=True)
    elif name == "indexer.qk_proj":
        yield "indexer.q_proj.weight", values[: -config.indexer_head_dim]
        yield "indexer.k_proj.weight", values[-config.indexer_head_dim :]
    else:
        yield name if name in ("ssm_a", "ssm_dt.bias") else f"{name}.weight", values


def geometry(architecture: str, config: Any) -> dict[str, Any]:
    rope = config.rope_parameters
    keys = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "full_attention_interval": 4,
        "rope.dimension_count": int(config.head_dim * rope["partial_rotary_factor"]),
        "rope.dimension_sections": [*rope["mrope_section"], 0],
        "rope.freq_base": rope["rope_theta"],
        "ssm.conv_kernel": config.linear_conv_kernel_dim,
        "ssm.state_size": config.linear_key_head_dim,
        "ssm.group_count": config.linear_num_key_heads,
        "ssm.time_step_rank": config.linear_num_value_heads,
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
    }
    if architecture == "qwen35":
        return keys | {"feed_forward_length": config.intermediate_size}
    if rope["rope_type"] == "yarn":
        keys |= {
            "rope.scaling.type": "yarn",
            "rope.scaling.factor": rope["factor"],
            "rope.scaling.original_context_length": rope["original_max_position_embeddings"],
        }
    return keys | {
        "expert_count": config.num_experts,
        "expert_used_count": config.num_experts_per_tok,
        "expert_feed_forward_length": config.moe_intermediate_size,
        "expert_shared_feed_forward_length": config.shared_expert_intermediate_size,
        "hyper_connection.count": config.hc_count,
        "hyper_connection.low_rank": config.hc_lowrank,
        "attention.indexer.head_count": config.indexer_n_heads,
        "attention.indexer.key_length": config.indexer_head_dim,
        "attention.indexer.top_k": config.indexer_budget,
        "attention.compress_ratios": [0, 0, 0, config.indexer_compress_ratio],
    }


def add_keys(writer: Any, prefix: str, keys: dict[str, Any]) -> None:
    adders = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string, list: writer.add_array}
    for key, value in keys.items():
        if isinstance(value, torch.Tensor):
            writer.add_key_value(f"{prefix}.{key}", value.tolist(), Value.ARRAY, Value.UINT64)
        else:
            adders[type(value)](f"{prefix}.{key}", value)


def add_tensor(writer: Any, name: str, values: Array, kind: Any) -> None:
    assert np.array_equal(rounded(values, kind), values), f"the file would not hold {name} exactly"
    writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values), kind), raw_dtype=kind)


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(path: Path, architecture: str, model: Any, more_keys: dict[str, Any]) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(path.stem)
    add_keys(writer, architecture, geometry(architecture, model.config) | more_keys)
    for key, field in gguf.GGUFReader(VOCABULARY_SOURCE).fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)
    for parameter, weights in model.named_parameters():
        prefix, stem, kind = locate(parameter)
        for tensor, values in converted(stem, weights.detach().numpy(), model.config):
            add_tensor(writer, prefix + tensor, values, kind)
    finish(writer)


def logits_of(model: Any, ids: list[int]) -> Array:
    with torch.no_grad():
        return np.asarray(model(torch.tensor([ids]), use_cache=False).logits[0])


def gap_after(best: int, scores: Array) -> Array:
    """Along the last axis, the distance from the last of the `best` scores to the next one."""
    if scores.shape[-1] <= best:
        return np.full(scores.shape[:-1], NOTHING_REJECTED, np.float32)
    ranked = np.sort(scores)
    return np.asarray(ranked[..., -best] - ranked[..., -best - 1])


def margins_of(model: Any, ids: list[int]) -> dict[str, Array]:
    """How close each position's choices of experts and of blocks were, seen by watching `topk`."""
    with (
        mock.patch.object(torch, "topk", wraps=torch.topk) as topk,
        mock.patch.object(torch.Tensor, "topk", lambda *args, **kwargs: topk(*args, **kwargs)),
    ):
        logits_of(model, ids)
    if not topk.called:
        return {}
    # A router ranks the probabilities of all positions at once; the indexer ranks one position's scores.
    choices = [(call.args[1], call.args[0].numpy()) for call in topk.call_args_list]
    layers = [gap_after(best, np.log(scores)) for best, scores in choices if scores.ndim == 2]
    blocks = [gap_after(best, scores) for best, scores in choices if scores.ndim == 1]
    before_first_block = [NOTHING_REJECTED] * (len(ids) - len(blocks))
    return {"router_margin": np.min(layers, axis=0), "qsa_margin": np.array(before_first_block + blocks, np.float32)}


def make_case(model: Any, prompt: list[int], arrays: dict[str, Array]) -> dict[str, Any]:
    name, ids = f"random-{len(prompt)}", list(prompt)
    for _ in range(GREEDY_STEPS):
        logits = logits_of(model, ids)
        ids.append(int(logits[-1].argmax()))
    arrays[f"{name}.logits"] = logits[-STORED_POSITIONS:]
    case: dict[str, Any] = {
        "name": name,
        "prompt_ids": prompt,
        "greedy_ids": ids[len(prompt) :],
        "greedy_margins": [round(float(gap), 4) for gap in gap_after(1, logits[-GREEDY_STEPS:])],
        "finish": "length",
    }
    for kind, margins in margins_of(model, ids[:-1]).items():
        assert margins.min() > SAFE_MARGIN, f"{name} has a {kind} of {margins.min()}: choose another seed"
        if margins.min() < NOTHING_REJECTED:
            arrays[f"{name}.{kind}"], case[f"min_{kind}"] = margins, float(f"{margins.min():.3g}")
    return case | {"logits_from": max(0, len(logits) - STORED_POSITIONS)}


def make_fixture(name: str, architecture: str, model: Any, seed: int) -> list[int]:
    """Returns the long case's prompt."""
    rng = np.random.default_rng(seed)
    randomise(model, rng)
    write_gguf(FIXTURES / f"{name}.gguf", architecture, model, {})
    short, long = (rng.integers(END_OF_TEXT, size=length).tolist() for length in (5, 150))
    long[75] = long[76] = long[148] = END_OF_TEXT
    arrays: dict[str, Array] = {}
    cases = [make_case(model, prompt, arrays) for prompt in (short, long)]
    (FIXTURES / f"{name}.logits.safetensors").write_bytes(safetensors.numpy.save(arrays))
    text = json.dumps({"model": f"{name}.gguf", "logits": f"{name}.logits.safetensors", "cases": cases}, indent=1)
    lists_on_one_line = re.sub(r"\[[^\[\]{}]*\]", lambda found: json.dumps(json.loads(found[0])), text)
    (FIXTURES / f"{name}.cases.json").write_text(lists_on_one_line + "\n")
    return list(long)


def check_yarn_matters(model: Any, build: Callable[[dict[str, Any]], Any], prompt: list[int]) -> None:
    expected = logits_of(model, prompt)
    for mistake, rope in {
        "no YaRN": ROPE,
        "its frequencies only": YARN | {"attention_factor": 1.0},
        "its gain only": YARN | {"factor": 1.0, "attention_factor": 1 + 0.1 * math.log(4)},
        "the real model's ramp": YARN | {"original_max_position_embeddings": 262144},
    }.items():
        wrong = build(rope)
        wrong.load_state_dict(model.state_dict())
        errors = np.abs(logits_of(wrong, prompt) - expected).max(axis=1)[-(STORED_POSITIONS - GREEDY_STEPS) :]
        print(f"{mistake}: errors of {errors.min():.2g} to {errors.max():.2g} at the prompt's last positions")
        assert errors.min() > 10 * TOLERANCE


def flash_model(rope: dict[str, Any]) -> Any:
    return transformers.Qwen4ExpForCausalLM(transformers.Qwen4ExpTextConfig(**FLASH, rope_parameters=dict(rope))).eval()


def main() -> None:
    torch.set_num_threads(1)
    dense = transformers.Qwen3_5ForCausalLM(transformers.Qwen3_5TextConfig(**DENSE, rope_parameters=ROPE)).eval()
    make_fixture("micro-qwen35", "qwen35", dense, seed=1)
    yarn = flash_model(YARN)
    check_yarn_matters(yarn, flash_model, make_fixture("micro-yarn", "qwen4exp", yarn, seed=2))


if __name__ == "__main__":
    main()
