#!/usr/bin/env python3
"""Write the random model micro-vision and its mmproj, and what transformers computes from two images.

Needs what make_micro_models.py needs, and pillow. Run make_test_images.py first.
"""

import functools
import math
import re
from typing import Any

import gguf
import make_micro_models as micro
import numpy as np
import safetensors.numpy
import torch
import transformers
from make_micro_models import Type
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

FOLDER = micro.FIXTURES / "vision"
IMAGES = ["wide.png", "tall.png"]
SEED, STRIDE = 3, 4
TEXT = {
    "max_position_embeddings": 16384,
    "ple_layer_ids": [2],
    "ple_embed_dim": 128,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 200,
}
# As in the real tower, the hidden width is no multiple of 32, and a head's is none of 16.
TOWER = {"depth": 2, "hidden_size": 96, "num_heads": 4, "intermediate_size": 112, "num_position_embeddings": 36}
TOWER_TENSORS = {
    r"patch_embed\.proj": ("v.patch_embd", Type.F32),
    r"pos_embed": ("v.position_embd", Type.F32),
    r"blocks\.(\d+)\.norm(\d)": (r"v.blk.\1.ln\2", Type.F32),
    r"blocks\.(\d+)\.attn\.qkv": (r"v.blk.\1.attn_qkv", Type.BF16),
    r"blocks\.(\d+)\.attn\.proj": (r"v.blk.\1.attn_out", Type.BF16),
    r"blocks\.(\d+)\.mlp\.linear_fc1": (r"v.blk.\1.ffn_up", Type.Q8_0),
    r"blocks\.(\d+)\.mlp\.linear_fc2": (r"v.blk.\1.ffn_down", Type.F16),
    r"merger\.norm": ("v.post_ln", Type.F32),
    r"merger\.linear_fc1": ("mm.0", Type.Q8_0),
    r"merger\.linear_fc2": ("mm.2", Type.BF16),
}


def locate(parameter: str) -> tuple[str, Any]:
    stem, _, role = parameter.rpartition(".")
    for pattern, (name, kind) in TOWER_TENSORS.items():
        if match := re.fullmatch(pattern, stem):
            return f"{match.expand(name)}.{role}", kind if role == "weight" else Type.F32
    raise KeyError(parameter)


def write_random_tower(tower: Any, rng: np.random.Generator) -> None:
    config = tower.config
    writer = gguf.GGUFWriter(FOLDER / "mmproj-micro-vision.gguf", "clip")
    writer.add_string("clip.projector_type", "qwen3vl_merger")
    keys = {
        "projection_dim": config.out_hidden_size,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "block_count": config.depth,
        "attention.head_count": config.num_heads,
        "attention.layer_norm_epsilon": 1e-6,
        "patch_size": config.patch_size,
        "spatial_merge_size": config.spatial_merge_size,
        "image_size": config.patch_size * math.isqrt(config.num_position_embeddings),
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "is_deepstack_layers": [False] * config.depth,
    }
    micro.add_keys(writer, "clip.vision", keys)
    for parameter, weights in tower.named_parameters():
        name, kind = locate(parameter)
        noise = rng.standard_normal(tuple(weights.shape))
        if noise.ndim == 1 or "position" in name:
            noise = 0.3 * noise + (noise.ndim == 1 and name.endswith("weight"))
        else:
            noise *= (2 if "qkv" in name else 1) / math.sqrt(noise[0].size)
        values = micro.rounded(noise.astype(np.float32), kind)
        weights.data = torch.from_numpy(values.copy())
        if name == "v.patch_embd.weight":
            micro.add_tensor(writer, name, values[:, :, 0], kind)
            micro.add_tensor(writer, f"{name}.1", values[:, :, 1], kind)
        else:
            micro.add_tensor(writer, name, values, kind)
    micro.finish(writer)


def ngram_keys(text: Any) -> dict[str, Any]:
    config, layer = text.config, text.config.ple_layer_ids[0] - 1
    table = text.model.layers[layer].ple.ple_embedding
    return {
        "embedding_length_per_layer_input": table.ngram_embedding.embedding_dim,
        "ple.layers": [layer],
        "ple.ngram_size": config.ngram_size,
        "ple.heads_per_ngram": config.heads_per_ngram,
        "ple.conv_kernel": config.ple_conv_kernel_size,
        "ple.eos_token_id": config.eos_token_id,
        "ple.layer_multipliers": table.layer_multipliers,
        "ple.head_vocab_sizes": table.ngram_heads_vocab_sizes,
        "ple.head_offsets": table.ngram_heads_offsets,
    }


def main() -> None:
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    rng = np.random.default_rng(SEED)
    spellings = gguf.GGUFReader(micro.VOCABULARY_SOURCE).fields["tokenizer.ggml.tokens"].contents()
    start, pad, end = (spellings.index(f"<|{name}|>") for name in ("vision_start", "image_pad", "vision_end"))
    text_config = transformers.Qwen4ExpTextConfig(
        **micro.FLASH | TEXT, rope_parameters=dict(micro.ROPE), eos_token_id=micro.END_OF_TEXT
    )
    text = transformers.Qwen4ExpForCausalLM(text_config).eval()
    micro.randomise(text, rng)
    micro.write_gguf(FOLDER / "micro-vision.gguf", "qwen4exp", text, ngram_keys(text))

    config = transformers.Qwen4ExpConfig(
        text_config=text_config,
        vision_config=TOWER | {"out_hidden_size": text_config.hidden_size},
        image_token_id=pad,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    model = transformers.Qwen4ExpForConditionalGeneration(config).eval()
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.lm_head.load_state_dict(text.lm_head.state_dict())
    write_random_tower(model.model.visual, rng)

    processor = Qwen2VLImageProcessorPil(
        patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, min_pixels=1 << 16, max_pixels=1 << 24
    )
    seen = processor([Image.open(micro.FIXTURES / "images" / name) for name in IMAGES], return_tensors="pt")
    ids = rng.integers(micro.END_OF_TEXT, size=5).tolist()
    for grid in seen["image_grid_thw"]:
        ids += [start, *[pad] * (int(grid.prod()) // 4), end, *rng.integers(micro.END_OF_TEXT, size=9).tolist()]
    run = functools.partial(model, **seen, mm_token_type_ids=(torch.tensor([ids]) == pad).int())
    for kind, margins in micro.margins_of(run, ids).items():
        assert margins.min() > micro.SAFE_MARGIN, f"a {kind} is {margins.min()}: choose another seed"
    with torch.no_grad():
        embeddings = torch.cat(model.model.get_image_features(**seen).pooler_output).numpy()
    arrays = {
        "ids": np.array([ids], np.float32),
        "embeddings": embeddings,
        "logits": np.ascontiguousarray(micro.logits_of(run, ids)[::STRIDE]),
    }
    (FOLDER / "micro-vision.safetensors").write_bytes(safetensors.numpy.save(arrays))


if __name__ == "__main__":
    main()
