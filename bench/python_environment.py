#!/usr/bin/env python3
"""Counts what `import torch` asks of a simulated shared filesystem, raw and with the environment as balefs's source.

The environment is copied, so it is left as it is. The exit status is 1 unless a cold node makes at most 5 % of the raw
path's metadata requests and pulls at most twice its bytes.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import time
from pathlib import Path

import harness
from harness import BALEFS, Figures

MAX_REQUESTS_PERCENT = 5
MAX_BYTES_RATIO = 2

# The raw path gets the best client that there could be: it forgets no attribute and no missing name.
CLIENT = ("-k3600",)

# A conda environment has its original path built in, and must not quietly load anything from there.
PROGRAM = """
import sys, time
exec(sys.argv[1])
with open("/proc/self/maps") as maps:
    loaded = [line.split(maxsplit=5)[-1] for line in maps]
loaded += [str(vars(module).get("__file__")) for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
strays = [path for path in loaded if path.startswith(sys.argv[2] + "/")]
time.sleep(float(sys.argv[3]))
sys.exit(f"{strays[0]} was loaded from the original environment" if strays else 0)
"""


def trial(backing: Path, arguments: argparse.Namespace, options: list[object] | None) -> Figures:
    """Without options, runs on the raw path. The shared filesystem is mounted anew, so its client is cold."""
    with harness.simulated(backing, harness.SLOW + CLIENT) as shared:
        # On a writable FUSE mount, each read makes the client ask for the file's new atime.
        harness.run("mount", "--internal-only", "-o", "remount,ro", shared.path)
        source = shared.path / "env"
        wrapper = [] if options is None else [BALEFS, "run", source, *options, "--"]
        requests, start = shared.metadata_requests(), time.monotonic()
        harness.run(*wrapper, source / "bin/python", "-I", "-B", "-c", PROGRAM, arguments.statement,
                    arguments.environment, arguments.linger)
        return {"metadata requests": shared.metadata_requests() - requests, "MB pulled": shared.bytes_read() / 1e6,
                "seconds": time.monotonic() - start - arguments.linger}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=lambda text: Path(text).resolve(), help="a conda or virtual environment")
    parser.add_argument("--statement", default="import torch", help="what Python runs (default: %(default)s)")
    parser.add_argument("--linger", type=float, default=0, metavar="SECONDS",
                        help="keep each job alive for this long afterwards, to count the background checks too")
    arguments = parser.parse_args()
    if not (arguments.environment / "bin/python").exists():
        parser.error(f"{arguments.environment} has no bin/python")

    with harness.scratch() as work:
        backing = work / "backing"
        backing.mkdir()
        harness.run("cp", "-a", arguments.environment, backing / "env")
        with harness.simulated(backing, harness.INSTANT) as shared:
            harness.run(BALEFS, "pack", shared.path / "env")
        cache: list[object] = ["--cache-dir", work / "cache"]
        rows = {"raw": trial(backing, arguments, None)}
        rows["balefs, cold node"] = trial(backing, arguments, cache)
        rows["balefs, next job on that node"] = trial(backing, arguments, cache)
        shutil.rmtree(work / "cache")
        rows["balefs, cold node, --freshness auto"] = trial(backing, arguments, [*cache, "--freshness", "auto"])

    raw, cold = rows["raw"], rows["balefs, cold node"]
    for row in rows.values():
        row["% of raw's requests"] = 100 * row["metadata requests"] / raw["metadata requests"]
        row["bytes / raw's"] = row["MB pulled"] / raw["MB pulled"]
    print(harness.SIMULATED)
    harness.print_medians([rows])
    if cold["% of raw's requests"] > MAX_REQUESTS_PERCENT or cold["bytes / raw's"] > MAX_BYTES_RATIO:
        sys.exit(f"a cold node must make at most {MAX_REQUESTS_PERCENT} % of the requests,"
                 f" and pull at most {MAX_BYTES_RATIO} times the bytes")


if __name__ == "__main__":
    main()
