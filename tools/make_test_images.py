#!/usr/bin/env python3
"""Write small images in every form that Varve reads, and beside each the pixels that Pillow sees.

Needs pillow and numpy. tests/fixtures/README.md describes the files.
"""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

FOLDER = Path(__file__).resolve().parents[1] / "tests/fixtures/images"
ORIENTATION = 0x112


def picture(width: int, height: int) -> Any:
    """Slopes and hard edges, with no symmetry. The fourth channel is alpha."""
    y, x = np.mgrid[:height, :width]
    channels = [x * 255 // width, y * 255 // height, ((x // 5 + y * y // 97) % 3 == 0) * 255, (x + 2 * y) * 6 % 256]
    return Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))


def expect(name: str, image: Any) -> None:
    shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    shown.convert("RGB").save(FOLDER / f"{name}.ppm")


def save(name: str, image: Any, **options: Any) -> None:
    image.save(FOLDER / name, **options)
    expect(name, ImageOps.exif_transpose(Image.open(FOLDER / name)))


def save_16_bits(name: str, image: Any) -> None:
    """Pillow writes no such colours."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    kind = {"L": 0, "RGB": 2, "RGBA": 6}[image.mode]
    rows = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in np.asarray(image))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", *image.size, 16, kind, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    (FOLDER / name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    expect(name, image)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    clear = picture(21, 13)
    solid = clear.convert("RGB")
    for mode in ("RGB", "RGBA", "L", "LA", "1"):
        save(f"{mode.lower()}.png", clear.convert(mode))
    save("palette.png", solid.quantize(16), transparency=3)
    for mode in ("L", "RGB", "RGBA"):
        save_16_bits(f"{mode.lower()}16.png", clear.convert(mode))
    for mode in ("RGB", "L", "CMYK"):
        save(f"{mode.lower()}.jpg", solid.convert(mode))
    save("progressive.jpg", solid, progressive=True)
    for code in range(2, 9):
        exif = Image.Exif()
        exif[ORIENTATION], exif.endian = code, "<>"[code % 2]
        save(f"turned{code}.jpg", solid, exif=exif)
    save("lossy.webp", solid)
    save("lossless.webp", solid, lossless=True)
    save("rgba.webp", clear)

    picture(335, 210).convert("RGB").save(FOLDER / "wide.png")
    picture(50, 90).convert("RGB").save(FOLDER / "tall.png")
    for size in ((32, 64), (64, 32)):
        # Across and then down, as torch does. Left to itself, Pillow 13 may go down first.
        scaled = Image.open(FOLDER / "tall.png")
        for step in ((size[0], scaled.height), size):
            scaled = scaled.resize(step, Image.Resampling.BICUBIC)
        scaled.save(FOLDER / f"tall-{size[0]}x{size[1]}.ppm")


if __name__ == "__main__":
    main()
