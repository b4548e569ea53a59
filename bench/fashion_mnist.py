"""Writes Fashion-MNIST (Zalando Research, MIT licence) as PNG files, with a folder for each class."""

from __future__ import annotations

import gzip
from pathlib import Path

from PIL import Image

SIDE = 28


def write_pngs(data: Path, root: Path, most: int | None = None) -> int:
    count = 0
    for part in ("train", "t10k"):
        pixels = gzip.decompress((data / f"{part}-images-idx3-ubyte.gz").read_bytes())[16:]
        for i, label in enumerate(gzip.decompress((data / f"{part}-labels-idx1-ubyte.gz").read_bytes())[8:]):
            (root / str(label)).mkdir(parents=True, exist_ok=True)
            image = Image.frombytes("L", (SIDE, SIDE), pixels[i * SIDE * SIDE:(i + 1) * SIDE * SIDE])
            image.save(root / str(label) / f"{part}-{i:05}.png")
            count += 1
            if count == most:
                return count
    return count
