#!/usr/bin/env python3
"""Loads one large file cold from several processes at once, raw and through balefs, by read and by mmap."""

from __future__ import annotations

import argparse
import mmap
import multiprocessing
import random
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import harness
from harness import BALEFS, READERS, Figures, Shared

PIECE = 1 << 20


def by_read(path: Path) -> int:
    """Checks the start of each piece, since a checksum of every byte would measure the checksum."""
    crc, piece = 0, memoryview(bytearray(PIECE))
    with open(path, "rb", buffering=0) as file:
        while file.readinto(piece):
            crc = zlib.crc32(piece[:mmap.PAGESIZE], crc)
    return crc


def by_mmap(path: Path) -> int:
    crc = 0
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ) as mapped:
        for offset in range(0, len(mapped), PIECE):
            crc = zlib.crc32(mapped[offset:offset + PIECE][:mmap.PAGESIZE], crc)
    return crc


def trial(shared: Shared, original: Path, load: Callable[[Path], int], processes: int,
          launcher: Path | None) -> Figures:
    """Without a launcher, reads the raw path."""
    expected = by_read(original)
    source = shared.path / original.parent.name
    with harness.scratch(shared.path.parent) as work, multiprocessing.Pool(processes) as pool:
        harness.forget()
        with harness.balefs(source, work, launcher=launcher) if launcher else nullcontext(source) as root:
            sent, start = shared.bytes_read(), time.monotonic()
            checksums = pool.map(load, [root / original.name] * processes, chunksize=1)
            seconds, sent = time.monotonic() - start, shared.bytes_read() - sent
    if set(checksums) != {expected}:
        sys.exit("wrong bytes were read")
    size = original.stat().st_size
    return {"seconds": seconds, "MB/s of the file": size / seconds / 1e6, "source bytes / size": sent / size}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--readers", type=int, default=READERS)
    parser.add_argument("--previous", type=Path, metavar="LAUNCHER", help="also run the bin/balefs of another build")
    arguments = parser.parse_args()
    launchers = {"raw": None, "balefs": BALEFS}
    if arguments.previous:
        launchers["previous build"] = arguments.previous
    with harness.scratch() as top:
        original = top / "server/model/weights.bin"
        original.parent.mkdir(parents=True)
        generator = random.Random(1)
        with open(original, "wb") as file:
            for _ in range(arguments.mebibytes):
                file.write(generator.randbytes(PIECE))
        with harness.simulated(top / "server") as shared:
            rounds = [{f"{name}, {load.__name__[3:]} x{processes}":
                       trial(shared, original, load, processes, launcher)
                       for load, processes in [(by_read, 1), (by_read, arguments.readers), (by_mmap, arguments.readers)]
                       for name, launcher in launchers.items()} for _ in range(arguments.rounds)]
    print(harness.SIMULATED, "\n")
    harness.print_medians(rounds)


if __name__ == "__main__":
    main()
