"""The GPU check's part on a real job: `balefs diagnose` and `balefs bench ladder` on the PyTorch job in cuda_job.py.

The images are random, and the shared filesystem is simulated.
"""

from __future__ import annotations

import random
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
from gpu_results import CommandFailed, Results, last_line

JOB = (sys.executable, Path(__file__).resolve().with_name("cuda_job.py"))
CLASSES = 50
IMAGE_BYTES = 64 * 64 * 3  # as IMAGE_SHAPE in cuda_job.py
RUNGS = ("raw", "packed", "metadata-cache", "staging")

# At 10 ms a metadata request, the light model starves even on a machine with few cores for its loaders.
CONGESTED = ("-m10000", "-s4", "-d300", "-b1000")
ON_CPU = "PyTorch has no GPU, so the job ran on the CPU"

# The ladder gives GPU hours only for a steady state of 10 s on raw, and of 2 s on the rung that it recommends. The
# simulated filesystem serves at most 4,000 files a second, so raw takes 15 s or more. This model needs 11 GFLOP and
# about 70 MB of memory traffic for an image. That should hold an H100 under 20,000 images a second, and so above 3 s.
GPU_FILES, CPU_FILES = 60_000, 2_000
GPU_LADDER_MODEL = ("--channels", 128, "--side", 160)

# The ladder's time limit grows by this for each file and repeat. A repeat's 8 trials must reach 200 files a second.
LADDER_SECONDS_PER_FILE = 0.04

# A GPU without work can read this much, as when a process makes its context.
NOISE_PERCENT = 2

# With these words balefs notes that a trace has no kernels, or has events that it cannot interpret.
TRACE_IS_NOT_UNDERSTOOD = ("A trace has no GPU events", "A trace has device events that balefs does not know")

PYTORCH_CHECK = "pytorch"
BUSY, STARVED, TRACED = DIAGNOSIS_CHECKS = ("diagnose-busy", "diagnose-starved", "diagnose-trace")
LADDER, LADDER_GPU = LADDER_CHECKS = ("ladder", "ladder gpu")


@dataclass
class Training:
    """`server` is the local directory behind the simulated shared filesystem. Its folder `images` is the dataset."""

    results: Results
    server: Path
    files: int
    on_gpu: bool

    def diagnose(self, why_no_fuse: str | None) -> None:
        """A heavy model on a local disk is bound by compute, and a light one on congested storage by that storage."""
        heavy = ("--side", 224, "--batch", 64, "--seconds", 15, "--channels", 256 if self.on_gpu else 16)
        self._expect(BUSY, "compute", "--", *JOB, self.server / "images", *heavy)
        if why_no_fuse:
            self.results.skip(why_no_fuse, STARVED, TRACED)
            return
        trace = self.server.with_name("trace.json")
        with harness.simulated(self.server, CONGESTED) as shared:
            job = (*JOB, shared.path / "images", "--batch", 32, "--seconds", 20)
            self._expect(STARVED, "storage", "--", *job)
            self._expect(TRACED, "storage", "--trace", trace, "--", *job, "--trace", trace)

    def _expect(self, name: str, expected: str, *arguments: object) -> None:
        with self.results.attempt(name):
            report = self.results.measure(name, "diagnose", *arguments)
            found = report["bound_by"]
            if not self.on_gpu:
                self.results.skip(f"{ON_CPU}, where the verdict was {found}", name)
            elif name == TRACED and (problem := find_trace_problem(report)):
                self.results.judge(name, False, f"the verdict is {found}, but {problem}")
            else:
                self.results.judge(name, found == expected, f"the verdict is {found}, and should be {expected}")

    def ladder(self, repeats: int, why_no_fuse: str | None) -> None:
        """Whether a rung gains is a measurement, so the check asks only that the job runs on all of them."""
        if why_no_fuse:
            self.results.skip(why_no_fuse, *LADDER_CHECKS)
            return
        self.results.note(harness.SIMULATED)
        with self.results.attempt(*LADDER_CHECKS):
            with harness.simulated(self.server, harness.INSTANT) as shared:
                self.results.balefs("pack", "pack", shared.path / "images")
            with harness.simulated(self.server) as shared:
                report = self.results.measure(LADDER, "bench ladder", shared.path / "images", "--repeats", repeats,
                                              "--", *JOB, "{}", *(GPU_LADDER_MODEL if self.on_gpu else ()),
                                              extra_seconds=repeats * self.files * LADDER_SECONDS_PER_FILE)
            cases = report["cases"]
            ran = {case["name"] for case in cases if "samples_per_second" in case["figures"]}
            self.results.judge(LADDER, ran == set(RUNGS), f"the job ran on {len(ran)} of {len(RUNGS)} rungs")
            for part in ("recommendation", "reason", "confidence"):
                self.results.note(f"        {part.capitalize()}: {report['summary'][part]}")
            if self.on_gpu:
                least = {rung: least_utilization(cases, rung) for rung in RUNGS}
                self.results.judge(LADDER_GPU, min(least.values()) > NOISE_PERCENT, "NVML's lowest utilization was "
                                   + ", ".join(f"{percent:.0f} % on {rung}" for rung, percent in least.items()))
            else:
                self.results.skip(ON_CPU, LADDER_GPU)


def find_trace_problem(report: Any) -> str | None:
    """The data wait alone gives the verdict `storage`, so that verdict does not show that the kernels were read."""
    for note in report["notes"]:
        if any(words in note for words in TRACE_IS_NOT_UNDERSTOOD):
            return f"the report notes: {note}"
    return None if report.get("compute_percent") else "the report has no time for the trace's kernels"


def least_utilization(cases: list[Any], rung: str) -> float:
    """Returns the lower of a rung's cold and warm utilization. A case in which no GPU worked lacks that figure."""
    return min((float(case["figures"].get("utilization_percent", {"mean": 0})["mean"])
                for case in cases if case["name"] == rung), default=0)


def prepare(results: Results, scratch: Path, files: int | None, checks: Sequence[str]) -> Training | None:
    """Writes the dataset. If this Python cannot use torch, the checks get their results here and None is returned."""
    ask = "import torch; print('torch', torch.__version__, torch.cuda.is_available())"
    try:
        _, log = results.run(PYTORCH_CHECK, [sys.executable, "-c", ask])
    except CommandFailed as failure:
        results.judge(PYTORCH_CHECK, False, str(failure))
        results.skip("PyTorch does not start", *checks)
        return None
    answer = re.search(r"^torch (\S+) (True|False)$", log, re.MULTILINE)
    if not answer:
        results.skip(f"{sys.executable} cannot import torch: {last_line(log)}", PYTORCH_CHECK, *checks)
        return None
    version, on_gpu = answer[1], answer[2] == "True"
    if on_gpu:
        results.judge(PYTORCH_CHECK, True, f"PyTorch {version} has a GPU")
    else:
        results.skip(f"PyTorch {version} has no GPU, so the job runs on the CPU", PYTORCH_CHECK)
    files = files or (GPU_FILES if on_gpu else CPU_FILES)
    write_dataset(scratch / "server/images", files)
    return Training(results, scratch / "server", files, on_gpu)


def write_dataset(root: Path, files: int) -> None:
    generator = random.Random(1)
    for index in range(files):
        folder = root / f"class{index % CLASSES:02}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{index:08}.rgb").write_bytes(generator.randbytes(IMAGE_BYTES))
