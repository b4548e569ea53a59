#!/usr/bin/env python3
"""Mounts a directory that holds a thousand packed datasets, and counts the requests, the heap and the descriptors.

Most of its time goes on running `balefs pack` once for each dataset, so --keep saves the datasets for the next run.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import sys
from pathlib import Path

import harness
from harness import BALEFS, Figures, Shared, run

DATASETS_PER_GROUP = 100
FILE_BYTES = 1000


def write_datasets(root: Path, datasets: int, files: int) -> list[list[str]]:
    """Writes and packs the datasets that are not there yet, and returns the paths of each one's files."""
    tops = [f"group{number // DATASETS_PER_GROUP}/set{number}" for number in range(datasets)]
    paths = [[f"{top}/train/{number}.bin" for number in range(files)] for top in tops]
    generator = random.Random(1)
    for path in (root / path for dataset in paths for path in dataset):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(generator.randbytes(FILE_BYTES))
    # The simulated filesystem has coarser timestamps than the disk beneath it, so the packs are made through it.
    with harness.simulated(root, harness.INSTANT) as shared:
        for top in tops:
            if not (root / f"{top}.balefs/manifest.json").exists():
                run(BALEFS, "pack", shared.path / top)
    return paths


def live_heap_mebibytes(pid: int) -> float:
    run("jcmd", pid, "GC.run")
    return sum(map(int, re.findall(r"total \d+K, used (\d+)K", run("jcmd", pid, "GC.heap_info")))) / 1024


def read(root: Path, shared: Shared, backing: Path, listing: Path, files: int) -> Figures:
    before = shared.metadata_requests()
    checksum = harness.epoch(root, listing, files).checksum
    requests = shared.metadata_requests() - before
    if checksum != harness.epoch(backing, listing, files).checksum:
        sys.exit("wrong bytes were read")
    return {"metadata requests": requests}


def trial(backing: Path, paths: list[str], work: Path) -> dict[str, Figures]:
    """Each row starts with a new simulated filesystem, so that the kernel has nothing of it cached."""
    work.mkdir()
    listing = harness.write_list(paths, work / "list")
    with harness.simulated(backing) as shared:
        rows = {"raw path": read(shared.path, shared, backing, listing, len(paths))}
    for name in ("first mount", "later mount"):
        with harness.simulated(backing) as shared, harness.balefs(shared.path, work) as root:
            pid = harness.status(root)["pid"]
            idle_heap = live_heap_mebibytes(pid)
            rows[name] = read(root, shared, backing, listing, len(paths))
            rows[name]["descriptors"] = len(os.listdir(f"/proc/{pid}/fd"))
            rows[name]["heap at the start, MiB"] = idle_heap
            rows[name]["heap at the end, MiB"] = live_heap_mebibytes(pid)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=1000)
    parser.add_argument("--files", type=int, default=100, help="in each dataset")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to keep the datasets")
    arguments = parser.parse_args()
    print(harness.SIMULATED)
    with harness.scratch() as top:
        backing = (arguments.keep or top).resolve() / "datasets"
        paths = write_datasets(backing, arguments.datasets, arguments.files)
        jobs = {
            "Every file, shuffled": [path for dataset in paths for path in dataset],
            "One dataset": list(paths[-1]),
            "One file of each dataset": [dataset[0] for dataset in paths],
        }
        for number, (job, files) in enumerate(jobs.items()):
            print(f"\n{job} ({len(files):,} files)\n")
            harness.print_medians([trial(backing, files, top / f"job{number}")])


if __name__ == "__main__":
    main()
