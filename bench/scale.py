#!/usr/bin/env python3
"""Mounts a pack of ten million tiny files beside one of 100,000, and lists a directory of a million entries.

The files live in a throw-away ext4 image. It needs about 30 GB and half an hour.
"""

from __future__ import annotations

import argparse
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
from harness import BALEFS, Figures, run

SMALL = 100_000
READS = 1_000_000
HUGE_DIRECTORY = 1_000_000


@contextmanager
def filesystem(top: Path, inodes: int) -> Iterator[Path]:
    image, mountpoint = top / "image", top / "disk"
    mountpoint.mkdir()
    run("truncate", "--size", inodes * 2048, image)
    run("mkfs.ext4", "-q", "-N", inodes, "-O", "inline_data,^has_journal", image)
    run("mount", "-o", "loop,noatime", image, mountpoint)
    try:
        yield mountpoint
    finally:
        run("umount", mountpoint)


def name_of(number: int) -> str:
    return f"{number // 1000:05}/{number:08}.txt"


def write_tree(root: Path, files: int) -> None:
    for number in range(files):
        if number % 1000 == 0:
            (root / name_of(number)).parent.mkdir(parents=True)
        file = os.open(f"{root}/{name_of(number)}", os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(file, b"%d" % number)
        os.close(file)


def pack(source: Path) -> Figures:
    start = time.monotonic()
    with subprocess.Popen([BALEFS, "pack", source], stdout=subprocess.DEVNULL) as packer:
        _, status, usage = os.wait4(packer.pid, 0)
    if status != 0:
        sys.exit("balefs pack failed")
    return {"pack, s": time.monotonic() - start, "pack peak RSS, MiB": usage.ru_maxrss / 1024}


def peak_rss_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def sample(files: int, count: int, path: Path) -> Path:
    return harness.write_list([name_of(number) for number in random.Random(count).sample(range(files), count)], path)


def trial(source: Path, files: int, work: Path) -> Figures:
    write_tree(source, files)
    figures = pack(source)
    reads = sample(files, min(READS, files), work / "reads")
    lookups = [name_of(number) for number in random.Random(0).sample(range(files), SMALL)]
    start = time.monotonic()
    with harness.balefs(source, work) as root:
        figures["ready, s"] = time.monotonic() - start
        start = time.monotonic()
        if int(run("sh", "-c", 'find "$0" -type f -size -2 | wc -l', root)) != files:
            sys.exit("the walk did not find every file")
        figures["walk, files/s"] = files / (time.monotonic() - start)
        harness.forget()
        done = harness.epoch(root, reads, READS)
        if done.checksum != harness.epoch(source, reads, READS).checksum:
            sys.exit("wrong bytes were read")
        figures["random reads/s"] = min(READS, files) / done.seconds
        harness.forget()
        start = time.monotonic()
        for name in lookups:
            os.stat(f"{root}/{name}")
        figures["random lookups/s, one caller"] = SMALL / (time.monotonic() - start)
        figures["daemon peak RSS, MiB"] = peak_rss_mebibytes(harness.status(root)["pid"])
    return figures


def huge_directory(source: Path, work: Path) -> Figures:
    """Lists it without a pack, while another caller keeps asking for names in the directory above."""
    (source / "huge").mkdir(parents=True)
    for number in range(HUGE_DIRECTORY):
        os.mknod(f"{source}/huge/{number}")
    with harness.balefs(source, work) as root, open(work / "names", "w+") as names:
        start, waits = time.monotonic(), []
        with subprocess.Popen(["find", root / "huge", "-mindepth", "1", "-printf", r"%f\n"], stdout=names) as lister:
            while lister.poll() is None:
                asked = time.monotonic()
                os.path.exists(root / f"missing{asked}")
                waits.append(time.monotonic() - asked)
                time.sleep(0.005)
        seconds = time.monotonic() - start
        names.seek(0)
        if sorted(map(int, names)) != list(range(HUGE_DIRECTORY)):
            sys.exit("the listing is wrong")
        return {"listing, s": seconds, "other caller's longest wait, ms": max(waits) * 1000,
                "daemon peak RSS, MiB": peak_rss_mebibytes(harness.status(root)["pid"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000_000)
    files = parser.parse_args().files
    with harness.scratch() as top, filesystem(top, (files + SMALL + HUGE_DIRECTORY) * 11 // 10) as disk:
        harness.print_medians([{f"{count:,} files": trial(disk / str(count), count, top) for count in (SMALL, files)}])
        print()
        harness.print_medians([{f"{HUGE_DIRECTORY:,} entries": huge_directory(disk / "flat", top)}])


if __name__ == "__main__":
    main()
