#!/usr/bin/env python3
"""Runs `balefs diagnose` and `balefs bench ladder` on a real PyTorch job (cuda_job.py) that trains on the GPU.

The JPEG files are synthetic, and the shared filesystem is simulated. Run this with a Python that has torch and
torchvision. It exits with 1 if a diagnosis is wrong.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import random
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from PIL import Image

import harness
from harness import BALEFS

PARTS = ("diagnose", "ladder")
CLASSES = 50
SIDE = 128
HEAVY_MODEL = ("--model", "resnet50", "--side", "224")


def write_jpeg(root: Path, index: int) -> None:
    """Smooth noise, which compresses to about 12 KB."""
    noise = Image.frombytes("RGB", (48, 48), random.Random(index).randbytes(48 * 48 * 3))
    noise.resize((SIDE, SIDE)).save(root / f"class{index % CLASSES:02}/{index:08}.jpg", quality=90)


def write_dataset(server: Path, files: int) -> None:
    for label in range(CLASSES):
        (server / f"images/class{label:02}").mkdir(parents=True)
    with multiprocessing.Pool() as pool:
        pool.map(partial(write_jpeg, server / "images"), range(files))


def balefs(*arguments: object) -> None:
    subprocess.run([BALEFS, *map(str, arguments)], check=True)


def diagnosed_as(expected: str, result: Path, *arguments: object) -> bool:
    balefs("diagnose", "--output", result, *arguments)
    found = json.loads(result.read_text())["bound_by"]
    print("ok    " if found == expected else "FAILED", f"{result.stem}: bound by {found}\n", flush=True)
    return bool(found == expected)


def diagnose(job: list[str], shared: Path, local: Path, output: Path) -> bool:
    """A light model starves on the shared filesystem, and a heavy one on a local disk does not."""
    trace = local.with_name("trace.json")
    return all([
        diagnosed_as("storage", output / "starved.json", "--", *job, shared),
        diagnosed_as("compute", output / "busy.json", "--", *job, local, *HEAVY_MODEL),
        diagnosed_as("storage", output / "starved-with-trace.json", "--trace", trace,
                     "--", *job, shared, "--steps", 50, "--trace", trace),
    ])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--job-options", default="", help="for cuda_job.py, as one word")
    parser.add_argument("--output", type=Path, default=Path("balefs-results"))
    arguments = parser.parse_args()
    job = [sys.executable, str(Path(__file__).with_name("cuda_job.py")), *shlex.split(arguments.job_options)]
    arguments.output.mkdir(parents=True, exist_ok=True)
    right = True
    print(harness.SIMULATED, flush=True)
    with harness.scratch() as top:
        server = top / "server"
        write_dataset(server, arguments.files)
        if arguments.only != "ladder":
            with harness.simulated(server) as shared:
                right = diagnose(job, shared.path / "images", server / "images", arguments.output)
        if arguments.only != "diagnose":
            with harness.simulated(server, harness.INSTANT) as shared:
                harness.run(BALEFS, "pack", shared.path / "images")
            with harness.simulated(server) as shared:
                balefs("bench", "ladder", shared.path / "images", "--repeats", arguments.repeats,
                       "--output", arguments.output / "ladder.json", "--", *job, "{}")
    sys.exit(0 if right else 1)


if __name__ == "__main__":
    main()
