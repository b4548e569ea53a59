#!/usr/bin/env python3
"""Many nodes on one machine, each with its own mount, cache and client of a simulated shared filesystem.

model     every node loads the same large file over one slow link, beside the raw path
members   many mounts start together and form their groups
pool      a packed dataset that is several times one node's cache
unpacked  what sharing small files without a pack could save
"""

from __future__ import annotations

import argparse
import json
import os
import random
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from harness import (BALEFS, INSTANT, SLOW, Figures, Shared, cpu_seconds, epoch, forget, print_medians, run, scratch,
                     simulated, status, write_images, write_list)

MODEL_BYTES = 48_000_000
MODEL_LINK = ("-m500", "-s16", "-d300", "-b8")
SETTLE_SECONDS = 2.1
JOIN_SECONDS = 300
T = TypeVar("T")
R = TypeVar("R")


def together(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


@contextmanager
def clients(work: Path, count: int, model: Sequence[str]) -> Iterator[list[Shared]]:
    with ExitStack() as stack:
        yield [stack.enter_context(simulated(work / "server", model, f"client{n}")) for n in range(count)]


@contextmanager
def members(nodes: Sequence[Shared], *options: str) -> Iterator[list[Path]]:
    """Mounts on all nodes at once, with empty caches and a new cluster directory on the shared filesystem."""
    with scratch(nodes[0].path.parent) as local:
        def mount(number: int) -> Path:
            (local / f"mount{number}").mkdir()
            run(BALEFS, "mount", nodes[number].path / "set", local / f"mount{number}", "--cache-dir",
                local / f"cache{number}", "--cluster", nodes[number].path / "cluster", "--cluster-address", "127.0.0.1",
                *options)
            return local / f"mount{number}"

        try:
            yield together(mount, range(len(nodes)))
        finally:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda path: run(BALEFS, "unmount", path), filter(Path.is_mount, local.glob("mount*"))))
            run("rm", "-rf", nodes[0].path.with_name("server") / "cluster")


def await_groups(work: Path, count: int) -> list[Any]:
    """Returns the groups once all mounts are in one, and each member sees the whole of its group."""
    deadline = time.monotonic() + JOIN_SECONDS
    while time.monotonic() < deadline:
        groups: list[Any] = json.loads(run(BALEFS, "cluster", "status", work / "server/cluster", "--json"))["groups"]
        whole = [member for group in groups for member in group["members"]
                 if member["members"] == len(group["members"])]
        if len(whole) == count and len({group["name"] for group in groups}) == len(groups):
            return groups
        time.sleep(count / 16)  # asking every member takes processor time that the members need for joining
    sys.exit(f"the mounts have not formed their groups in {JOIN_SECONDS} s")


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def load_everywhere(paths: Sequence[Path], expected: int) -> float:
    """Returns the seconds until the last node has the whole file."""
    start = time.monotonic()
    if set(together(checksum, paths)) != {expected}:
        sys.exit("a node has read wrong bytes")
    return time.monotonic() - start


def model(work: Path, counts: Sequence[int]) -> None:
    weights = work / "server/set/model.safetensors"
    weights.write_bytes(random.Random(1).randbytes(MODEL_BYTES))
    time.sleep(SETTLE_SECONDS)
    rows: dict[str, Figures] = {}
    for count in counts or (1, 4, 8, 16, 32):
        with clients(work, count, MODEL_LINK) as nodes:
            raw_seconds = load_everywhere([node.path / "set" / weights.name for node in nodes], checksum(weights))
            raw_bytes = nodes[0].bytes_read()
            forget()
            start = time.monotonic()
            with members(nodes) as mounts:
                await_groups(work, count)
                mount_seconds = time.monotonic() - start
                cpu_before, before = cpu_seconds(), nodes[0].bytes_read()
                seconds = load_everywhere([mount / weights.name for mount in mounts], checksum(weights))
                cpu, sent = cpu_seconds() - cpu_before, nodes[0].bytes_read() - before
                busiest = max(status(mount)["cluster"]["bytes_to_peers"] for mount in mounts)
        rows[f"{count} nodes"] = {
            "raw s": raw_seconds, "raw: source / model": raw_bytes / MODEL_BYTES, "starting s": mount_seconds,
            "loading s": seconds, "source / model": sent / MODEL_BYTES, "times sooner": raw_seconds / seconds,
            "with starting": raw_seconds / (mount_seconds + seconds), "busiest sender / model": busiest / MODEL_BYTES,
            "CPU s/GB": cpu / (count * MODEL_BYTES / 1e9)}
    print(f"Simulated: one link of 8 MB/s for all nodes, and a model of {MODEL_BYTES // 1_000_000} MB.")
    print_medians([rows])


def process_figures(pid: int) -> Figures:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    sockets = sum(str(link.readlink()).startswith("socket:") for link in Path(f"/proc/{pid}/fd").iterdir())
    return {"threads": int(fields["Threads"]), "sockets": sockets, "RSS MiB": int(fields["VmRSS"].split()[0]) / 1024}


def many_members(work: Path, counts: Sequence[int]) -> None:
    rows: dict[str, Figures] = {}
    for count in counts or (1, 8, 64):
        with clients(work, count, SLOW) as nodes:
            start = time.monotonic()
            with members(nodes) as mounts:
                mounted = time.monotonic()
                groups = await_groups(work, count)
                formed = time.monotonic()
                pid = status(mounts[0])["pid"]
                time.sleep(15)
                cpu_before, before = cpu_seconds(pid), nodes[0].metadata_requests()
                time.sleep(30)
                sizes = " + ".join(str(len(group["members"])) for group in groups)
                rows[f"{count} mounts, as {sizes}"] = {
                    "mounting s": mounted - start, "then joining s": formed - mounted, **process_figures(pid),
                    "idle CPU % of a member": (cpu_seconds(pid) - cpu_before) / 30 * 100,
                    "idle requests/s of all": (nodes[0].metadata_requests() - before) / 30,
                    "members that it still sees": status(mounts[0])["cluster"]["members"]}
    print_medians([rows])


def shared_epoch(mounts: Sequence[Path], names: list[str], work: Path, turn: int) -> float:
    """Each node reads its share of a new shuffle. Returns the files a second of all nodes together."""
    random.Random(turn).shuffle(names)
    shares = [names[number::len(mounts)] for number in range(len(mounts))]
    lists = [write_list(share, work / f"share{number}") for number, share in enumerate(shares)]
    start = time.monotonic()
    read = together(lambda n: epoch(mounts[n], lists[n], len(shares[n]), 2).checksum, range(len(mounts)))
    seconds = time.monotonic() - start
    if read != [epoch(work / "server/set", lists[n], len(shares[n]), 2).checksum for n in range(len(mounts))]:
        sys.exit("a node has read wrong bytes")
    return len(names) / seconds


def pool(work: Path, counts: Sequence[int]) -> None:
    names = write_images(work / "server/set", 30_000).read_text().split()
    size = sum((work / "server/set" / name).stat().st_size for name in names)
    time.sleep(SETTLE_SECONDS)
    with clients(work, 1, INSTANT) as (packer,):
        run(BALEFS, "pack", packer.path / "set")
    rows: dict[str, Figures] = {}
    with clients(work, counts[0] if counts else 8, SLOW) as nodes:
        def measure(name: str, roots: Sequence[Path], turn: int) -> None:
            forget()
            before, requests = nodes[0].bytes_read(), nodes[0].metadata_requests()
            rate = shared_epoch(roots, names, work, turn)
            rows[name] = {"files/s": rate, "source / data": (nodes[0].bytes_read() - before) / size,
                          "requests for 100 files": 100 * (nodes[0].metadata_requests() - requests) / len(names)}

        measure("raw", [node.path / "set" for node in nodes], 0)
        with members(nodes, "--cache-size", str(size // 4)) as mounts:
            await_groups(work, len(nodes))
            for turn in (1, 2, 3):
                measure(f"cluster, epoch {turn}", mounts, turn)
    print(f"Simulated: {len(nodes)} nodes, {size // 1_000_000} MB of data, and caches of a quarter of that each.")
    print_medians([rows])


def unpacked(work: Path, _counts: Sequence[int]) -> None:
    """A node that took a small file from a peer would still open the file, to learn its version and its own rights."""
    listing = write_images(work / "server/set", 5_000)
    names = listing.read_text().split()
    time.sleep(SETTLE_SECONDS)
    rows: dict[str, Figures] = {}
    uses: dict[str, Callable[[Path], object]] = {
        "open and read": Path.read_bytes, "open alone": lambda path: os.close(os.open(path, os.O_RDONLY))}
    for name, use in uses.items():
        with clients(work, 1, SLOW) as (node,):
            start = time.monotonic()
            together(lambda first: [use(node.path / "set" / file) for file in names[first::8]], range(8))
            rows[name] = {"files/s": len(names) / (time.monotonic() - start),
                          "metadata requests a file": node.metadata_requests() / len(names)}
    print_medians([rows])


MEASUREMENTS = {"model": model, "members": many_members, "pool": pool, "unpacked": unpacked}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("nodes", type=int, nargs="*", help="the numbers of nodes to try")
    arguments = parser.parse_args()
    with scratch() as work:
        (work / "server/set").mkdir(parents=True)
        MEASUREMENTS[arguments.measurement](work, arguments.nodes)


if __name__ == "__main__":
    main()
