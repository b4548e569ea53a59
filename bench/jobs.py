#!/usr/bin/env python3
"""Jobs in the states that real ones are in, each beside its baseline in one run.

steady      a Python loader in epochs that outlast the TTL, beside a local disk
folders     a folder for each sample, beside the raw path
midsize     64 readers of 2.8 MB files without a local copy, beside the raw path
plan        two readers of a source with 2 ms reads and no local copy, with and without `balefs plan`
big-cache   staging into a cache directory of 20,000 segments, beside an empty one
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import harness
from harness import BALEFS, Figures, Shared, forget, run

Rows = dict[str, Figures]
SHORT_TTL = ("--ttl", "2s")
PAUSE_SECONDS = 3
SEGMENTS = 20_000

# Runs under `balefs run`, and prints the seconds of each epoch on each of two roots.
STEADY_JOB = """
import json, sys, time
from pathlib import Path
from peers import python_epoch
listing, files, epochs, pause, *roots = sys.argv[1:]
seconds = []
for _ in range(int(epochs)):
    done = [python_epoch(Path(root), Path(listing), int(files)) for root in roots]
    assert done[0].checksum == done[1].checksum
    seconds.append([epoch.seconds for epoch in done])
    time.sleep(int(pause))
print(json.dumps(seconds))
"""


def write_equal_files(root: Path, names: list[str], size: int) -> Path:
    generator = random.Random(1)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(generator.randbytes(size))
    root.with_suffix(".list").write_text("".join(f"{name}\n" for name in names))
    return root.with_suffix(".list")


@contextmanager
def packed(dataset: Path, model: Sequence[str] = harness.SLOW) -> Iterator[Shared]:
    """Packs a dataset, and shows the directory above it through the simulated filesystem."""
    with harness.simulated(dataset.parent, harness.INSTANT) as shared:
        run(BALEFS, "pack", shared.path / dataset.name)
    with harness.simulated(dataset.parent, model) as shared:
        yield shared


@contextmanager
def new_mount(source: Path, top: Path, *options: str) -> Iterator[Path]:
    forget()
    with harness.scratch(top) as work, harness.balefs(source, work, *options) as root:
        yield root


def rate(root: Path, dataset: Path, readers: int = harness.READERS) -> float:
    """The files a second of one epoch, whose bytes are compared with the dataset's."""
    listing = dataset.with_suffix(".list")
    files = len(listing.read_text().split())
    done = harness.epoch(root, listing, files, readers)
    if done.checksum != harness.epoch(dataset, listing, files).checksum:
        sys.exit(f"{root} served wrong bytes")
    return files / done.seconds


def steady(dataset: Path, top: Path, rounds: int) -> Iterator[Rows]:
    results: list[Rows] = [{} for _ in range(rounds)]
    for kilobytes, files in ((12, 50_000), (110, 20_000)):
        images = dataset.with_name(f"images-{kilobytes}")
        listing = harness.write_images(images, files, kilobytes)
        with packed(images) as shared:
            source = shared.path / images.name
            for flags in ((), ("--fast-python",)):
                with harness.scratch(top) as cache:
                    epochs = json.loads(run(
                        "env", f"PYTHONPATH={Path(__file__).parent}", BALEFS, "run", source, *SHORT_TTL, *flags,
                        "--cache-dir", cache, "--", sys.executable, "-c", STEADY_JOB, listing, files, 1 + rounds,
                        PAUSE_SECONDS, images, source))
                for rows, (local, mounted) in zip(results, epochs[1:]):
                    rows[" ".join([f"{kilobytes} KB files", *flags])] = {
                        "local disk, files/s": files / local, "balefs, files/s": files / mounted,
                        "over local": local / mounted}
    yield from results


def folders(dataset: Path, top: Path, rounds: int) -> Iterator[Rows]:
    samples = [f"{number % 50:02}/sample{number:06}" for number in range(10_000)]
    random.Random(1).shuffle(samples)
    write_equal_files(dataset, [f"{sample}/{name}" for sample in samples for name in ("image", "label")], 3000)
    with packed(dataset) as shared:

        def measure(root: Path) -> tuple[float, int]:
            before = shared.metadata_requests()
            return rate(root, dataset), shared.metadata_requests() - before

        for _ in range(rounds):
            forget()
            raw_rate, raw_requests = measure(shared.path / dataset.name)
            rows: Rows = {}
            for freshness in ("auto", "sampled"):
                with new_mount(shared.path / dataset.name, top, *SHORT_TTL, "--freshness", freshness) as root:
                    for epoch in ("first", "later"):
                        speed, requests = measure(root)
                        rows[f"{freshness}, {epoch} epoch"] = {"files/s": speed, "over raw": speed / raw_rate,
                                                               "requests, % of raw": 100 * requests / raw_requests}
                        time.sleep(PAUSE_SECONDS)
            yield rows


def midsize(dataset: Path, top: Path, rounds: int) -> Iterator[Rows]:
    files, size, readers = 256, 2_800_000, 64
    write_equal_files(dataset, [f"volume{number:04}" for number in range(files)], size)
    with packed(dataset) as shared:
        for _ in range(rounds):
            forget()
            raw = rate(shared.path / dataset.name, dataset, readers)
            with new_mount(shared.path / dataset.name, top, "--cache-size", "0") as root:
                # Only root can raise the kernel's readahead, so it is set to what an ordinary user gets.
                device = root.stat().st_dev
                Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb").write_text("128")
                speed = rate(root, dataset, readers)
                asked = harness.status(root)["source_load"]["bytes_read"]
            yield {"2.8 MB files": {"MB/s": speed * size / 1e6, "over raw": speed / raw,
                                    "bytes asked over data": asked / (files * size)}}


@contextmanager
def planned(root: Path, listing: Path) -> Iterator[None]:
    with open(listing) as paths, subprocess.Popen([BALEFS, "plan", root], stdin=paths, stdout=subprocess.DEVNULL):
        yield


def plan(dataset: Path, top: Path, rounds: int) -> Iterator[Rows]:
    listing = harness.write_images(dataset, 20_000)
    with packed(dataset, ("-m500", "-s4", "-d2000", "-b1000")) as shared:
        for _ in range(rounds):
            speeds = []
            for with_plan in (False, True):
                with new_mount(shared.path / dataset.name, top, "--cache-size", "0") as root:
                    with planned(root, listing) if with_plan else nullcontext():
                        speeds.append(rate(root, dataset, readers=2))
            yield {"12 KB files": {"no plan, files/s": speeds[0], "plan, files/s": speeds[1],
                                   "over no plan": speeds[1] / speeds[0]}}


def big_cache(dataset: Path, top: Path, rounds: int) -> Iterator[Rows]:
    """The segments are sparse files of 256 MiB, which belong to a source that no mount uses."""
    write_equal_files(dataset, [f"volume{number:04}" for number in range(1000)], 2_000_000)
    with packed(dataset, harness.INSTANT) as shared:
        for _ in range(rounds):
            speeds = []
            for segments in (0, SEGMENTS):
                with harness.scratch(top) as work:
                    (work / "cache").mkdir(mode=0o700)
                    (work / "cache/data-v1").mkdir(mode=0o700)
                    for number in range(1, segments + 1):
                        with open(work / f"cache/data-v1/{1:016x}-{number}.seg", "wb") as segment:
                            segment.truncate(256 << 20)
                    forget()
                    with harness.balefs(shared.path / dataset.name, work, "--cache-size", "8T") as root:
                        seconds = harness.timed(BALEFS, "warm", root)
                        cache = harness.status(root)["cache"]
                    if cache["used_bytes"] < (segments << 28) + 2e9:
                        sys.exit("the cache did not count its segments, or did not stage the dataset")
                    speeds.append(2000 / seconds)
            yield {f"{SEGMENTS:,} segments": {"MB/s": speeds[1], "over an empty cache": speeds[1] / speeds[0]}}


SHAPES: dict[str, Callable[[Path, Path, int], Iterator[Rows]]] = {
    "steady": steady, "folders": folders, "midsize": midsize, "plan": plan, "big-cache": big_cache}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SHAPE", help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SHAPES):
        parser.error(f"unknown shape: {', '.join(unknown)}")
    print(harness.SIMULATED)
    for name in arguments.names or SHAPES:
        print(f"\n{name}")
        with harness.scratch() as top:
            harness.print_medians(list(SHAPES[name](top / "server/data", top, arguments.rounds)))


if __name__ == "__main__":
    main()
