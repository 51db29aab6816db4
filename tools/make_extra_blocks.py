#!/usr/bin/env python3
"""Write quant-blocks-extra.gguf: random Q4_1 and IQ1_S blocks beside the values that the gguf package decodes."""

from pathlib import Path

import gguf
import numpy as np

OUTPUT = Path(__file__).resolve().parents[1] / "tests/fixtures/quant-blocks-extra.gguf"
ROWS, ROW_VALUES = 16, 512
# How many f16 scales a block starts with. Random bits there could be infinite.
SCALES = {"Q4_1": 2, "IQ1_S": 1}


def main() -> None:
    rng = np.random.default_rng(1)
    writer = gguf.GGUFWriter(OUTPUT, "quant-blocks")
    for name, scales in SCALES.items():
        kind = gguf.GGMLQuantizationType[name]
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        blocks = rng.integers(256, size=(ROWS * ROW_VALUES // block_values, block_bytes), dtype=np.uint8)
        blocks[:, : 2 * scales] = rng.normal(0, 0.05, (len(blocks), scales)).astype(np.float16).view(np.uint8)
        rows = blocks.reshape(ROWS, -1)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.f32", gguf.dequantize(rows, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
