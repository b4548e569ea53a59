#!/usr/bin/env python3
"""Shuffled epochs through balefs and through the other ways of reading a dataset of small files.

squashfuse_ll and ratarmount are found on the PATH. Python readers use the interpreter that runs this script.
"""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import harness
from harness import BALEFS, READERS, Epoch, Figures, Shared, forget, run

# Given the shared filesystem and an empty local directory, a contender provides the directory to read.
Contender = Callable[[Path, Path], AbstractContextManager[Path]]


def raw(shared: Path, _work: Path) -> AbstractContextManager[Path]:
    return nullcontext(shared / "images")


def untar(shared: Path, work: Path) -> AbstractContextManager[Path]:
    run("tar", "-xf", shared / "images.tar", "-C", work)
    return nullcontext(work)


@contextmanager
def squashfuse(shared: Path, work: Path) -> Iterator[Path]:
    with harness.served(work, "squashfuse_ll", "-f", shared / "images.sqfs", work):
        yield work


@contextmanager
def ratarmount(shared: Path, work: Path) -> Iterator[Path]:
    with harness.served(work, "ratarmount", "-f", shared / "images.tar", work):
        yield work


@contextmanager
def erofs(shared: Path, work: Path) -> Iterator[Path]:
    run("mount", "-t", "erofs", "-o", "ro,loop", shared / "images.erofs", work)
    try:
        yield work
    finally:
        run("umount", work)


def balefs(launcher: Path, options: tuple[str, ...], shared: Path, work: Path) -> AbstractContextManager[Path]:
    return harness.balefs(shared / "images", work, *options, launcher=launcher)


BALEFS_OPTIONS: dict[str, tuple[str, ...]] = {
    "balefs": (),
    "balefs-writable": ("--writable",),
    "balefs-no-pack": ("--no-packs",),
    "balefs-ttl-1s": ("--ttl", "1s"),
    "balefs-jnr-fuse": ("--transport", "jnr-fuse"),
}
CONTENDERS: dict[str, Contender] = {
    "raw": raw,
    "untar": untar,
    "squashfuse_ll": squashfuse,
    "ratarmount": ratarmount,
    "erofs": erofs,
    **{name: partial(balefs, BALEFS, options) for name, options in BALEFS_OPTIONS.items()},
}


def prepare(server: Path, names: list[str], simulate: bool) -> None:
    """Builds what each contender reads. None of this is timed."""
    images = server / "images"
    run("tar", "-cf", server / "images.tar", "--sort=name", "-C", images, ".")
    if "squashfuse_ll" in names:
        run("mksquashfs", images, server / "images.sqfs", "-noI", "-noD", "-noF", "-noX", "-no-fragments")
    if "erofs" in names:
        run("mkfs.erofs", server / "images.erofs", images)
    with harness.simulated(server, harness.INSTANT) if simulate else nullcontext(Shared(server)) as shared:
        run(BALEFS, "pack", shared.path / "images")
    if "ratarmount" in names:
        with harness.scratch(server.parent) as work, ratarmount(server, work):
            pass  # the first mount saves an index beside the tar


def read_in_python(paths: list[str]) -> tuple[int, int]:
    """Returns the bytes read and a checksum of each file's end. A checksum of every byte would dominate the time."""
    size = checksum = 0
    for path in paths:
        with open(path, "rb") as file:
            content = file.read()
        size += len(content)
        checksum = zlib.crc32(content[-16:], checksum)
    return size, checksum


def python_epoch(root: Path, listing: Path, files: int, readers: int = READERS) -> Epoch:
    """Each reader is a process, as the workers of a PyTorch DataLoader are."""
    paths = [f"{root}/{name}" for name in listing.read_text().split()[:files]]
    with multiprocessing.Pool(readers) as pool:
        start = time.monotonic()
        sizes, checksums = zip(*pool.map(read_in_python, [paths[i::readers] for i in range(readers)]))
        return Epoch(time.monotonic() - start, sum(sizes), sum(checksums))


def trial(name: str, contender: Contender, shared: Shared, server: Path, arguments: argparse.Namespace) -> Figures:
    listing, files, readers = server / "images.list", arguments.files, arguments.readers
    epoch = python_epoch if arguments.python else harness.epoch
    expected = epoch(server / "images", listing, files, readers)
    gigabytes = expected.bytes_read / 1e9
    run("find", server, "-type", "f", "-size", "+1M", "-exec", "cksum", "{}", "+")  # the server starts in RAM

    def seconds(root: Path) -> float:
        done = epoch(root, listing, files, readers)
        if (done.bytes_read, done.checksum) != (expected.bytes_read, expected.checksum):
            sys.exit(f"{name} served wrong bytes")
        return done.seconds

    figures: Figures = {}
    with harness.scratch(server.parent) as work:
        forget()
        requests, cpu, start = shared.metadata_requests(), shared.client_cpu_seconds(), time.monotonic()
        with contender(shared.path, work) as root:
            ready = time.monotonic() - start
            figures["cold"] = files / (ready + seconds(root))
            cold_cpu, cold_requests = shared.client_cpu_seconds() - cpu, shared.metadata_requests() - requests
            figures["warm"] = files / seconds(root)
            if not arguments.python:
                figures["Python, warm"] = files / python_epoch(root, listing, files, readers).seconds
            forget()
            requests, cpu = shared.metadata_requests(), shared.client_cpu_seconds()
            figures["evicted"] = files / seconds(root)
            evicted_cpu, later_requests = shared.client_cpu_seconds() - cpu, shared.metadata_requests() - requests
            if not arguments.python:
                forget()
                figures["walk"] = files / harness.timed("find", root, "-size", "+1G")
    figures["ready, s"] = ready
    figures.update({"CPU s/GB, cold": cold_cpu / gigabytes, "CPU s/GB, evicted": evicted_cpu / gigabytes})
    if shared.panel:
        figures.update({"requests, cold": cold_requests, "requests, evicted": later_requests})
    return figures


def chosen(names: list[str], previous: Path | None) -> Iterator[tuple[str, Contender]]:
    for name in names:
        yield name, CONTENDERS[name]
        if previous and name in BALEFS_OPTIONS:
            yield f"{name}, previous build", partial(balefs, previous, BALEFS_OPTIONS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CONTENDER", help=", ".join(CONTENDERS))
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--kilobytes", type=int, default=12, help="the mean size of a file")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--readers", type=int, default=READERS)
    parser.add_argument("--python", action="store_true", help="read every epoch from Python, not from C")
    parser.add_argument("--previous", type=Path, metavar="LAUNCHER", help="also run the bin/balefs of another build")
    parser.add_argument("--local", action="store_true", help="make the source a local disk, not the simulation")
    arguments = parser.parse_args()
    names = arguments.names or list(CONTENDERS)
    if unknown := set(names) - set(CONTENDERS):
        parser.error(f"unknown contender: {', '.join(unknown)}")
    with harness.scratch() as top:
        server = top / "server"
        harness.write_images(server / "images", arguments.files, arguments.kilobytes)
        prepare(server, names, not arguments.local)
        with nullcontext(Shared(server)) if arguments.local else harness.simulated(server) as shared:
            rounds = [{name: trial(name, contender, shared, server, arguments)
                       for name, contender in chosen(names, arguments.previous)} for _ in range(arguments.rounds)]
    print("Source on a local disk." if arguments.local else harness.SIMULATED,
          f"Rates are files/s, with {arguments.readers} readers in {'Python' if arguments.python else 'C'}.\n")
    harness.print_medians(rounds)


if __name__ == "__main__":
    main()
