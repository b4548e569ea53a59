#!/usr/bin/env python3
"""Checks the NVML, CUDA and cuFile paths on a machine with an idle GPU. Exits with 1 if one is wrong.

It needs no root and no FUSE. Its files go to the working directory, so cuFile is tried on that filesystem.
"""

from __future__ import annotations

import json
import os
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import BALEFS, run, write_images

MODEL_BYTES = 256 << 20


def report(top: Path, *arguments: object) -> Any:
    return json.loads(run(BALEFS, "bench", *arguments, "--repeats", 1, "--json", "--output", top / "results"))


def checks(top: Path) -> dict[str, bool]:
    write_images(top / "images", 3200)
    train = report(top, "train", top / "images", "--accelerators", 1, "--batch", 32, "--compute-time", "50ms")
    print(*train["verdict"], *train["notes"], sep="\n")
    warm = train["cases"][1]
    figures = {key: estimate["mean"] for key, estimate in warm["figures"].items()}

    header = json.dumps({"w": {"dtype": "U8", "shape": [MODEL_BYTES], "data_offsets": [0, MODEL_BYTES]}}).encode()
    (top / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + os.urandom(MODEL_BYTES))
    load = report(top, "load", top / "model.safetensors", "--loaders", "1,4")
    print(*load["verdict"], f"GPUDirect Storage is {load['gpudirect_storage']}", figures, sep="\n")
    return {
        "CUDA found a GPU": not train["simulated"],
        "NVML knows it by the same UUID": len(warm["gpus"]) == 1,
        "the timed kernel takes its time": 0.9 <= figures["samples_per_second"] / (32 / 0.05) <= 1.01,
        "NVML sees it busy": figures["utilization_percent"] >= 80,
        "NVML gives memory and power": figures.get("gpu_memory_bytes", 0) > 0 and figures.get("gpu_power_watts", 0) > 0,
        "a model goes into GPU memory": load["settings"]["into"] == "GPU memory",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as directory:
        results = checks(Path(directory))
    for claim, holds in results.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(0 if all(results.values()) else 1)
