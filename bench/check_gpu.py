#!/usr/bin/env python3
"""Checks balefs on a machine with an idle NVIDIA GPU, and leaves a summary and the reports in one folder.

The part `libraries` compares what balefs gets from CUDA, NVML and cuFile with nvidia-smi. The parts `diagnose` and
`ladder` measure a real PyTorch job, and need a Python that has torch. A check is skipped if the machine lacks what it
needs. The exit status is 0 if every check passed, 1 if any failed, and otherwise 3 if any was skipped.
"""

from __future__ import annotations

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gpu_libraries
import gpu_training
import harness
from gpu_results import Results, last_line

PARTS = ("libraries", "diagnose", "ladder")

# The job needs a few batches, or it would have no steps to trace.
LEAST_FILES = 1000


def find_fuse_problem(scratch: Path) -> str | None:
    """Tries a mount of simfs, which uses no code of balefs. So a bug in balefs cannot be taken for a lack of FUSE."""
    mountpoint = scratch / "trial"
    mountpoint.mkdir()
    command = [harness.LIB / "simfs", harness.LIB, mountpoint, scratch / "trial-panel"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as simfs:
        while simfs.poll() is None:
            if os.path.ismount(mountpoint):
                simfs.terminate()
                return None
            time.sleep(0.01)
        return f"FUSE cannot be used here ({last_line(simfs.communicate()[1])})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(time.strftime("balefs-results/gpu-check-%Y%m%d-%H%M%S")),
                        metavar="DIR", help="a new or empty folder (default: a new one in balefs-results)")
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part; may be repeated")
    parser.add_argument("--model-dir", type=Path, metavar="DIR",
                        help="where to write the file that cuFile reads (default: TMPDIR, or /var/tmp)")
    parser.add_argument("--files", type=int, metavar="N", help="the job's images (default: 60000, or 2000 on the CPU)")
    parser.add_argument("--repeats", type=int, default=2, metavar="N", help="of the ladder (default: 2)")
    parser.add_argument("--time-limit", type=int, default=300, metavar="SECONDS",
                        help="for each command; the ladder gets more (default: 300)")
    arguments = parser.parse_args()
    if arguments.time_limit < 1:
        parser.error("--time-limit must be at least 1")
    if arguments.files is not None and arguments.files < LEAST_FILES:
        parser.error(f"--files must be at least {LEAST_FILES}")
    if arguments.model_dir and not (arguments.model_dir.is_dir() and os.access(arguments.model_dir, os.W_OK)):
        parser.error(f"cannot write to --model-dir {arguments.model_dir}")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
        if any(arguments.output.iterdir()):
            parser.error(f"{arguments.output} is not empty; choose another --output")
    except OSError as error:
        parser.error(f"cannot use --output: {error}")
    return arguments


def run_parts(arguments: argparse.Namespace, results: Results, scratch: Path) -> None:
    parts = arguments.only or PARTS
    why_no_fuse = find_fuse_problem(scratch)
    if "libraries" in parts:
        gpu_libraries.check(results, scratch, (arguments.model_dir or scratch).resolve(), why_no_fuse)
    job_checks = [*(gpu_training.DIAGNOSIS_CHECKS if "diagnose" in parts else ()),
                  *(gpu_training.LADDER_CHECKS if "ladder" in parts else ())]
    if job_checks and (training := gpu_training.prepare(results, scratch, arguments.files, job_checks)):
        if "diagnose" in parts:
            training.diagnose(why_no_fuse)
        if "ladder" in parts:
            training.ladder(arguments.repeats, why_no_fuse)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that this signal also unmounts and cleans up
    results = Results(arguments.output.resolve(), arguments.time_limit)
    version = harness.run(harness.BALEFS, "--version").strip()
    results.note(f"{version} on {platform.node()} ({platform.platform()}). The reports go to {results.folder}.")
    try:
        with tempfile.TemporaryDirectory(prefix="balefs-gpu-check-", dir=os.environ.get("TMPDIR", "/var/tmp")) as top:
            run_parts(arguments, results, Path(top).resolve())
    except KeyboardInterrupt:
        results.note("The check was interrupted.")
        return 128 + signal.SIGINT
    return results.finish()


if __name__ == "__main__":
    sys.exit(main())
