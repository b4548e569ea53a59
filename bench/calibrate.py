#!/usr/bin/env python3
"""Checks the measuring tools against cases whose answer is known. Exits with 1 if one is off."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import harness
from harness import BALEFS, run

DELAY_MS = 50
BATCH = 2
TOLERANCE_POINTS = 3


def report(top: Path, *arguments: object) -> Any:
    return json.loads(run(BALEFS, *arguments, "--json", "--output", top / "results"))


def known_delay(top: Path) -> bool:
    """One worker makes one read of each file, and only reads are delayed, so a batch takes BATCH delays."""
    harness.write_images(top / "server/few", 40)
    passed = True
    with harness.simulated(top / "server", ("-m0", f"-d{DELAY_MS * 1000}", "-b100000")) as shared:
        for compute_ms in (25, 50, 75, 120):
            expected = min(100, 100 * compute_ms / (BATCH * DELAY_MS))
            measured = report(top, "bench", "train", shared.path / "few", "--simulate", "--workers", 1, "--repeats", 1,
                              "--batch", BATCH, "--compute-time", f"{compute_ms}ms")["utilization_percent"]
            print(f"Injected delay, {compute_ms} ms of compute: AU {measured:.1f} %, expected {expected:.1f} %")
            passed &= abs(measured - expected) <= TOLERANCE_POINTS
    return passed


def local_disk(top: Path) -> bool:
    harness.write_images(top / "local", 10_000)
    ladder = report(top, "bench", "ladder", top / "local", "--simulate", "--repeats", 3)
    print("Local disk:", ladder["verdict"][0])
    return bool(ladder["outcome"] != "gain")


def demo(top: Path) -> bool:
    rungs = report(top, "demo")["rungs"]
    print("Demo:", ", ".join(f"{rung['name']} {rung['utilization_percent']:.1f} %" for rung in rungs))
    return bool(rungs[0]["utilization_percent"] <= 45 and rungs[1]["utilization_percent"] >= 80
                and rungs[-1]["utilization_percent"] >= 90)


if __name__ == "__main__":
    with harness.scratch() as directory:
        sys.exit(0 if all([check(directory) for check in (known_delay, local_disk, demo)]) else 1)
