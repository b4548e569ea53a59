#!/usr/bin/env python3
"""Two nodes read a dataset that nobody has packed, with and without --auto-pack.

The first node runs two epochs, and with --auto-pack stays until its pack is published. It then runs a last epoch with
the kernel's caches dropped. The second node has a cache directory of its own, and runs one epoch. Requests and bytes
are those that the simulated server counted from mounting to unmounting, so they include the packer's.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
from harness import Figures, Shared

MAX_PERCENT_OF_RAW = 5
PACKING_SECONDS = 600
FIRST_EPOCHS = ("first epoch", "second epoch")
LAST_EPOCH = "last epoch"
REQUESTS = "metadata requests"


@contextmanager
def counted(shared: Shared, figures: Figures) -> Iterator[None]:
    requests, size = shared.metadata_requests(), shared.bytes_read()
    yield
    figures[REQUESTS] = shared.metadata_requests() - requests
    figures["MB read"] = (shared.bytes_read() - size) / 1e6


def await_pack(root: Path, manifest: Path) -> None:
    """Each status starts a JVM, which would take the packer's processor, so the manifest is watched instead."""
    deadline = time.monotonic() + PACKING_SECONDS
    while not manifest.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    while (state := harness.status(root)["auto_pack"])["state"] != "published":
        if state["state"] == "failed" or time.monotonic() > deadline:
            sys.exit(f"no pack was published: {state}")


def measure(top: Path, listing: Path, files: int) -> dict[str, Figures]:
    dataset = top / "server/images"
    shutil.rmtree(dataset.with_suffix(".balefs"), ignore_errors=True)
    checksum = harness.epoch(dataset, listing, files).checksum
    rows: dict[str, Figures] = {}

    def epoch(root: Path) -> float:
        done = harness.epoch(root, listing, files)
        if done.checksum != checksum:
            sys.exit(f"{root} served wrong bytes")
        return done.seconds

    @contextmanager
    def node(name: str) -> Iterator[tuple[Path, Figures]]:
        """A new simulated client, which has cached nothing."""
        figures = rows[name] = {}
        with harness.simulated(dataset.parent) as shared, counted(shared, figures):
            yield shared.path / dataset.name, figures

    with node("raw path, one epoch") as (source, figures):
        figures[FIRST_EPOCHS[0]] = epoch(source)
    for options in ((), ("--auto-pack",)):
        with node(" ".join(["first node", *options])) as (source, figures), harness.scratch(top) as work:
            with harness.balefs(source, work, *options) as root:
                start = time.monotonic()
                figures.update({name: epoch(root) for name in FIRST_EPOCHS})
                if options:
                    await_pack(root, dataset.with_suffix(".balefs") / "manifest.json")
                    figures["seconds until the pack"] = time.monotonic() - start
                harness.forget()
                figures[LAST_EPOCH] = epoch(root)
    with node("second node --auto-pack") as (source, figures), harness.scratch(top) as work:
        with harness.balefs(source, work, "--auto-pack") as root:
            figures[FIRST_EPOCHS[0]] = epoch(root)
    return relative(rows)


def relative(rows: dict[str, Figures]) -> dict[str, Figures]:
    """Gives requests as a share of the raw path's, and each epoch's time over that of the first node without a pack."""
    raw_requests = rows["raw path, one epoch"][REQUESTS]
    baseline = dict(rows["first node"])
    for figures in rows.values():
        figures["% of raw's requests"] = 100 * figures[REQUESTS] / raw_requests
        for name in (*FIRST_EPOCHS, LAST_EPOCH):
            if name in figures:
                figures[f"{name}, time over first node's"] = figures.pop(name) / baseline[name]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=6000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with harness.scratch() as top:
        listing = harness.write_images(top / "server/images", arguments.files)
        time.sleep(2)  # balefs caches no file whose timestamps could still hide a change
        rounds = [measure(top, listing, arguments.files) for _ in range(arguments.rounds)]
    print(harness.SIMULATED, "\n")
    harness.print_medians(rounds)
    if any(rows["second node --auto-pack"]["% of raw's requests"] > MAX_PERCENT_OF_RAW for rows in rounds):
        sys.exit(f"the second node made more than {MAX_PERCENT_OF_RAW} % of the raw path's requests")


if __name__ == "__main__":
    main()
