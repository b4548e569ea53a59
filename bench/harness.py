"""What the benchmarks share: scratch space, the simulated shared filesystem, mounts and measurements.

The benchmarks drop kernel caches and mount images, so they run as root, after `make build`.
"""

from __future__ import annotations

import json
import math
import os
import random
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
BALEFS = PROJECT / "bin/balefs"
# As in bin/balefs, the first is the place in a checkout, and the second in a package.
LIB = PROJECT / ("target/lib" if (PROJECT / "target/lib").is_dir() else "lib/balefs")
READERS = 8
SLOW = ("-m500", "-s4", "-d300", "-b1000")
INSTANT = ("-m0", "-s64", "-d0", "-b100000")
SIMULATED = "Simulated shared filesystem: 500 us a metadata request, 4 at a time; 300 us a read; 1,000 MB/s."
Figures = dict[str, float]

# The figures must not depend on the defaults of this machine or this user.
os.environ["BALEFS_DEFAULTS"] = "none"


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed: {done.stderr.strip()}")
    return done.stdout


def timed(*command: object) -> float:
    start = time.monotonic()
    run(*command)
    return time.monotonic() - start


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    if os.geteuid() != 0:
        sys.exit("run the benchmarks as root: they drop the kernel's caches")
    directory = Path(tempfile.mkdtemp(prefix="balefs-bench-", dir=parent or os.environ.get("TMPDIR", "/var/tmp")))
    try:
        yield directory
    finally:
        shutil.rmtree(directory)


def forget() -> None:
    """Drops dentries and inodes, and so the pages of FUSE mounts. Local files with cached pages keep them."""
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("2")


def cpu_seconds(pid: int | None = None) -> float:
    """The CPU time of one process, or the busy time of the whole machine."""
    if pid is None:
        user, nice, system, _idle, _iowait, irq, softirq = Path("/proc/stat").read_text().split()[1:8]
        ticks = [user, nice, system, irq, softirq]
    else:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def served(mountpoint: Path, *command: object) -> Iterator[int]:
    """Runs a FUSE daemon in the foreground, and gives its process id once it has mounted."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as daemon:
        try:
            while not os.path.ismount(mountpoint):
                if daemon.poll() is not None:
                    sys.exit(f"{command[0]} ended without mounting")
                time.sleep(0.005)
            yield daemon.pid
        finally:
            subprocess.run(["umount", "--lazy", mountpoint], check=False)
            daemon.terminate()


@dataclass
class Shared:
    """A directory as readers see it, with the counters of the simulated filesystem if it goes through that."""

    path: Path
    panel: Path | None = None
    pid: int | None = None

    def metadata_requests(self) -> int:
        return self._counter(0)

    def bytes_read(self) -> int:
        return self._counter(3)

    def _counter(self, word: int) -> int:
        return int(struct.unpack_from("q", self.panel.read_bytes(), 8 * word)[0]) if self.panel else 0

    def client_cpu_seconds(self) -> float:
        """The machine's busy time, less that of the simulated server."""
        return cpu_seconds() - (cpu_seconds(self.pid) if self.pid else 0)


@contextmanager
def simulated(backing: Path, model: Sequence[str] = SLOW, client: str = "shared") -> Iterator[Shared]:
    """Clients with different names have caches of their own, and share one link and one set of counters."""
    mountpoint, panel = backing.with_name(client), backing.with_name("panel")
    mountpoint.mkdir(exist_ok=True)
    with served(mountpoint, LIB / "simfs", *model, backing, mountpoint, panel) as pid:
        yield Shared(mountpoint, panel, pid)


@contextmanager
def balefs(source: Path, work: Path, *options: str, launcher: Path = BALEFS) -> Iterator[Path]:
    """Mounts with the cache in `work`, so that a second mount with the same `work` finds it."""
    mountpoint = work / "mount"
    mountpoint.mkdir(exist_ok=True)
    run(launcher, "mount", source, mountpoint, "--cache-dir", work / "cache", *options)
    try:
        yield mountpoint
    finally:
        run(launcher, "unmount", mountpoint)


def status(mountpoint: Path) -> Any:
    return json.loads(run(BALEFS, "status", mountpoint, "--json"))


def write_list(names: list[str], path: Path) -> Path:
    random.Random(1).shuffle(names)
    path.write_text("".join(f"{name}\n" for name in names))
    return path


def write_images(root: Path, files: int, mean_kilobytes: int = 12) -> Path:
    """Writes random files of varying size, 1,000 to a folder, and returns a shuffled list of them."""
    median_bytes = mean_kilobytes * 11_000 / 12
    generator = random.Random(1)
    names = [f"class{i // 1000:04}/{i:08}.jpg" for i in range(files)]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(generator.randbytes(int(generator.lognormvariate(math.log(median_bytes), 0.4))))
    return write_list(names, root.with_suffix(".list"))


@dataclass
class Epoch:
    seconds: float
    bytes_read: int
    checksum: int


def epoch(root: Path, listing: Path, files: int, readers: int = READERS) -> Epoch:
    seconds, size, checksum = run(LIB / "loader", root, listing, files, readers).split()
    return Epoch(float(seconds), int(size), int(checksum))


def print_medians(rounds: Sequence[Mapping[str, Figures]]) -> None:
    """Prints a Markdown table with a row for each name and a column for each figure."""
    columns = list(dict.fromkeys(column for row in rounds[0].values() for column in row))
    print("| | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
    for name, row in rounds[0].items():
        medians = {column: statistics.median(one[name][column] for one in rounds) for column in row}
        print(f"| {name} | " + " | ".join(_rounded(medians.get(column)) for column in columns) + " |", flush=True)


def _rounded(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.2f}"
