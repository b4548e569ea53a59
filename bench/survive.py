#!/usr/bin/env python3
"""Reads a mount from eight processes while its daemon is killed again and again, or is watched for leaks.

Exits with 1 if a reader meets an error or wrong bytes, or if heap, threads or descriptors grow.
"""

from __future__ import annotations

import argparse
import os
import random
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import harness
from harness import READERS, run

FILES = 20_000
MOST_GROWTH = 1.1


def read_until(stop: Event, root: Path, original: Path, listing: Path) -> int:
    """Each epoch starts with the kernel cold, so that every file reaches the daemon. The loader exits on any error."""
    expected, epochs = harness.epoch(original, listing, FILES).checksum, 0
    try:
        while not stop.is_set():
            harness.forget()
            if harness.epoch(root, listing, FILES).checksum != expected:
                sys.exit("wrong bytes were read")
            epochs += 1
    finally:
        stop.set()
    return epochs


def kill_repeatedly(stop: Event, root: Path, kills: int) -> None:
    """Some kills land while a daemon is still starting."""
    supervisor = Path(f"/proc/{harness.status(root)['pid']}/stat").read_text().rpartition(")")[2].split()[1]
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children")
    while kills > 0 and not stop.wait(random.uniform(0.05, 2)):
        for child in children.read_text().split():
            os.kill(int(child), signal.SIGKILL)
            kills -= 1
    print(f"{harness.status(root)['restarts']} restarts")


def watch_for_leaks(stop: Event, root: Path, minutes: float) -> None:
    pid = harness.status(root)["pid"]
    samples: list[harness.Figures] = []
    for _ in range(40):
        if stop.wait(minutes * 60 / 40):
            return
        samples.append({"live heap, MiB": int(run("jcmd", pid, "GC.class_histogram").split()[-1]) / 2**20,
                        "threads": len(os.listdir(f"/proc/{pid}/task")),
                        "descriptors": len(os.listdir(f"/proc/{pid}/fd"))})
    quarters = {f"quarter {i + 1}": {key: statistics.median(sample[key] for sample in samples[10 * i:10 * i + 10])
                                     for key in samples[0]} for i in range(4)}
    harness.print_medians([quarters])
    if any(quarters["quarter 4"][key] > MOST_GROWTH * value for key, value in quarters["quarter 2"].items()):
        sys.exit("the daemon grew")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--soak-minutes", type=float, help="watch for leaks for this long instead")
    arguments = parser.parse_args()
    with harness.scratch() as top:
        images = top / "server/images"
        listing = harness.write_images(images, FILES)
        # Half of the classes stay out of the pack, so that both ways of reading are in use.
        late = sorted(images.iterdir())[::2]
        for folder in late:
            folder.rename(top / folder.name)
        with harness.simulated(top / "server", harness.INSTANT) as shared:
            run(harness.BALEFS, "pack", shared.path / "images")
        for folder in late:
            (top / folder.name).rename(folder)
        stop, start = Event(), time.monotonic()
        with harness.simulated(top / "server") as shared, \
                harness.balefs(shared.path / "images", top, "--ttl", "5s", "--cache-size", "200M") as root, \
                ThreadPoolExecutor() as threads:
            reading = threads.submit(read_until, stop, root, images, listing)
            try:
                if arguments.soak_minutes:
                    watch_for_leaks(stop, root, arguments.soak_minutes)
                else:
                    kill_repeatedly(stop, root, arguments.kills)
            finally:
                stop.set()
            print(f"{READERS} readers, {reading.result()} epochs, {time.monotonic() - start:.0f} s: no error")


if __name__ == "__main__":
    main()
