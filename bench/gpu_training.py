"""The GPU check's part on a real job: `balefs diagnose` and `balefs bench ladder` on the PyTorch job in cuda_job.py.

The images are random, and the shared filesystem is simulated.
"""

from __future__ import annotations

import random
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import harness
from gpu_results import Results, last_line

JOB = (sys.executable, Path(__file__).resolve().with_name("cuda_job.py"))
CLASSES = 50
IMAGE_BYTES = 64 * 64 * 3  # as IMAGE_SHAPE in cuda_job.py
RUNGS = {"raw", "packed", "metadata-cache", "staging"}

# At 10 ms a metadata request, the light model starves even on a machine with few cores for its loaders.
CONGESTED = ("-m10000", "-s4", "-d300", "-b1000")
ON_CPU = "PyTorch has no GPU, so the job ran on the CPU"

PYTORCH_CHECK = "pytorch"
BUSY, STARVED, TRACED = DIAGNOSIS_CHECKS = ("diagnose-busy", "diagnose-starved", "diagnose-trace")
LADDER, LADDER_GPU = LADDER_CHECKS = ("ladder", "ladder gpu")


@dataclass
class Training:
    """`server` is the local directory behind the simulated shared filesystem. Its folder `images` is the dataset."""

    results: Results
    server: Path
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
            found = self.results.measure(name, "diagnose", *arguments)["bound_by"]
            if self.on_gpu:
                self.results.judge(name, found == expected, f"the verdict is {found}, and should be {expected}")
            else:
                self.results.skip(f"{ON_CPU}, where the verdict was {found}", name)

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
                                              "--", *JOB, "{}")
            cases = report["cases"]
            ran = {case["name"] for case in cases if "samples_per_second" in case["figures"]}
            self.results.judge(LADDER, ran == RUNGS, f"the job ran on {len(ran)} of {len(RUNGS)} rungs")
            for line in report["verdict"]:
                self.results.note(f"        {line}")
            if self.on_gpu:
                busiest = max((gpu.get("utilization_percent", 0) for case in cases for gpu in case["gpus"].values()),
                              default=0)
                self.results.judge(LADDER_GPU, busiest > 0, f"NVML saw up to {busiest:.1f} % utilization in a trial")
            else:
                self.results.skip(ON_CPU, LADDER_GPU)


def prepare(results: Results, scratch: Path, files: int | None, checks: Sequence[str]) -> Training | None:
    """Writes the dataset. If this Python cannot import torch, the checks are skipped and the result is None."""
    ask = "import torch; print(torch.__version__, torch.cuda.is_available())"
    done = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        results.skip(f"{sys.executable} cannot import torch: {last_line(done.stderr)}", PYTORCH_CHECK, *checks)
        return None
    version, has_gpu = last_line(done.stdout).split()
    on_gpu = has_gpu == "True"
    if on_gpu:
        results.judge(PYTORCH_CHECK, True, f"PyTorch {version} has a GPU")
    else:
        results.skip(f"PyTorch {version} has no GPU, so the job runs on the CPU", PYTORCH_CHECK)
    write_dataset(scratch / "server/images", files or (40_000 if on_gpu else 2_000))
    return Training(results, scratch / "server", on_gpu)


def write_dataset(root: Path, files: int) -> None:
    generator = random.Random(1)
    for index in range(files):
        folder = root / f"class{index % CLASSES:02}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{index:08}.rgb").write_bytes(generator.randbytes(IMAGE_BYTES))
