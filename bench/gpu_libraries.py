"""The GPU check's part on NVIDIA's libraries: what balefs gets from CUDA, NVML and cuFile, against nvidia-smi."""

from __future__ import annotations

import ctypes
import http.client
import json
import os
import re
import socket
import struct
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nvidia_smi
from gpu_results import CommandFailed, Results
from harness import write_images

BATCH = 8
KERNEL_SECONDS = 0.2
TRAIN_SECONDS = 12
MODEL_BYTES = 256 << 20
MOST_IDLE_PERCENT = 20
LEAST_BUSY_PERCENT = 80
METRICS_WAIT_SECONDS = 30

# NVML's readings lag by up to a second, and balefs takes a moment to end, so the ends of the run are not compared.
MARGIN_SECONDS = 3

# With these words balefs says that the machine lacks what cuFile needs. Any other error of cuFile is a failure.
CUFILE_IS_MISSING = ("is not installed", "is not loaded", "is not supported", "with O_DIRECT")


@dataclass
class Comparison:
    """The two sides read the GPU at different moments, so they may differ by `slack` plus `share` of the value."""

    name: str
    key: str
    unit: str
    unit_size: int
    slack: float
    share: float

    def agrees(self, ours: float | None, theirs: float) -> bool:
        return ours is not None and abs(ours - theirs) <= self.slack * self.unit_size + self.share * theirs

    def describe(self, ours: float | None, theirs: float) -> str:
        first = "nothing" if ours is None else f"{ours / self.unit_size:.0f}"
        return f"{first} against {theirs / self.unit_size:.0f} {self.unit}"


UTILIZATION = Comparison("utilization", "utilization_percent", "%", 1, slack=15, share=0)
MEMORY = Comparison("memory", "gpu_memory_bytes", "MiB", 1 << 20, slack=32, share=0.02)
POWER = Comparison("power", "gpu_power_watts", "W", 1, slack=10, share=0.15)
TRAINING_CHECKS = ("cuda", "uuids", "names", "kernel time", "kernel load", UTILIZATION.name, MEMORY.name, POWER.name)
LOADING_CHECKS = ("gpu copy", "cufile")
METRICS_CHECK = "gpu metrics"


def check(results: Results, scratch: Path, model_parent: Path, why_no_fuse: str | None) -> None:
    try:
        idle = nvidia_smi.read()
    except CommandFailed as failure:
        results.skip(str(failure), *TRAINING_CHECKS, *LOADING_CHECKS, METRICS_CHECK)
        return
    for uuid, gpu in idle.items():
        results.note(f"nvidia-smi lists {gpu.name} as {uuid}.")
    if why_no_fuse:
        results.skip(why_no_fuse, METRICS_CHECK)
    else:
        with results.attempt(METRICS_CHECK):
            check_metrics(results, scratch)
    with results.attempt(*TRAINING_CHECKS):
        check_training(results, scratch, idle)
    with results.attempt(*LOADING_CHECKS), tempfile.TemporaryDirectory(dir=model_parent) as directory:
        check_loading(results, Path(directory))


def check_training(results: Results, scratch: Path, idle: dict[str, nvidia_smi.Gpu]) -> None:
    """Keeps every visible GPU busy with the timed kernel, while both balefs and nvidia-smi watch."""
    write_images(scratch / "samples", 1000)
    with nvidia_smi.sampling() as samples:
        report = results.measure("train", "bench train", scratch / "samples", "--batch", BATCH, "--workers", 2,
                                 "--compute-time", f"{KERNEL_SECONDS}s", "--duration", f"{TRAIN_SECONDS}s")
        end = time.monotonic()
    if report["simulated"]:
        raise CommandFailed("nvidia-smi works, but CUDA gave balefs no GPU; train.log says why")
    count = int(report["settings"]["accelerators"])
    results.judge("cuda", True, f"the timed kernel ran on {count} of {len(idle)} GPUs")
    case = report["cases"][0]
    ours: dict[str, dict[str, float]] = case["gpus"]
    if any(uuid.startswith("MIG-") for uuid in ours):
        results.skip("the GPU is partitioned with MIG, and nvidia-smi has no figures for a part", *TRAINING_CHECKS[1:])
        return
    if len(ours) != count or not ours.keys() <= idle.keys():
        raise CommandFailed(f"for {count} GPUs balefs has the UUIDs {sorted(ours)}; train.log has its notes")
    some_are_hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    results.judge("uuids", some_are_hidden or ours.keys() == idle.keys(), ", ".join(sorted(ours)))
    names = sorted(report["environment"]["gpus"])
    results.judge("names", names == sorted(idle[uuid].name for uuid in ours), ", ".join(names))

    middle = [sample for sample in samples
              if MARGIN_SECONDS <= end - sample.at_seconds <= TRAIN_SECONDS - MARGIN_SECONDS]
    if any(idle[uuid].figures.get(UTILIZATION.key, 0) > MOST_IDLE_PERCENT for uuid in ours):
        results.skip("another program is using the GPU", *TRAINING_CHECKS[3:])
        return
    check_kernel(results, case, middle)
    for comparison in (UTILIZATION, MEMORY, POWER):
        compare(results, comparison, ours, middle)


def check_kernel(results: Results, case: Any, samples: list[nvidia_smi.Sample]) -> None:
    step_seconds = BATCH * len(case["gpus"]) / case["figures"]["samples_per_second"]["mean"]
    results.judge("kernel time", 0.95 <= step_seconds / KERNEL_SECONDS <= 1.15,
                  f"a step with a kernel of {KERNEL_SECONDS * 1000:.0f} ms took {step_seconds * 1000:.0f} ms")
    if busy := medians(results, "kernel load", UTILIZATION.key, case["gpus"], samples):
        results.judge("kernel load", min(busy) >= LEAST_BUSY_PERCENT,
                      f"nvidia-smi saw the least busy GPU at {min(busy):.0f} % while the kernel ran")


def compare(results: Results, comparison: Comparison, ours: dict[str, dict[str, float]],
            samples: list[nvidia_smi.Sample]) -> None:
    if theirs := medians(results, comparison.name, comparison.key, ours, samples):
        pairs = list(zip((figures.get(comparison.key) for figures in ours.values()), theirs))
        results.judge(comparison.name, all(comparison.agrees(*pair) for pair in pairs),
                      "balefs against nvidia-smi: " + ", ".join(comparison.describe(*pair) for pair in pairs))


def medians(results: Results, name: str, key: str, gpus: dict[str, Any],
            samples: list[nvidia_smi.Sample]) -> list[float]:
    """Returns nvidia-smi's figure for each GPU. If it lacks any, the named check is skipped and the list is empty."""
    values = [value for uuid in gpus if (value := nvidia_smi.median(samples, uuid, key)) is not None]
    if len(values) == len(gpus):
        return values
    results.skip("nvidia-smi did not give this figure while the kernel ran", name)
    return []


def check_loading(results: Results, directory: Path) -> None:
    model = directory / "model.safetensors"
    header = json.dumps({"w": {"dtype": "U8", "shape": [MODEL_BYTES], "data_offsets": [0, MODEL_BYTES]}}).encode()
    model.write_bytes(struct.pack("<Q", len(header)) + header + os.urandom(MODEL_BYTES))
    add_cufile_to_library_path(results)
    report = results.measure("load", "bench load", model, "--loaders", "1,4", "--repeats", 1)
    into = report["settings"]["into"]
    results.judge("gpu copy", into == "GPU memory", f"a model of {MODEL_BYTES >> 20} MiB was loaded into {into}")
    state = report["gpudirect_storage"]
    if state == "available":
        results.judge("cufile", True, "cuFile read the model, perhaps through host memory; load.html has the speeds")
    elif into != "GPU memory" or any(words in state for words in CUFILE_IS_MISSING):
        results.skip(f"GPUDirect Storage is {state}", "cufile")
    else:
        results.judge("cufile", False, f"GPUDirect Storage is {state}; cufile.log may say why")


def add_cufile_to_library_path(results: Results) -> None:
    """cuFile is no part of the driver, but it comes with the CUDA toolkit and with PyTorch's packages."""
    try:
        ctypes.CDLL("libcufile.so.0")
    except OSError:
        places = [(Path("/usr/local/cuda"), "lib64"), *((Path(entry), "nvidia/*/lib") for entry in sys.path)]
        found = [path.parent for top, pattern in places for path in top.glob(f"{pattern}/libcufile.so.0")]
        if found:
            results.note(f"cuFile is taken from {found[0]}.")
            before = os.environ.get("LD_LIBRARY_PATH")
            os.environ["LD_LIBRARY_PATH"] = f"{before}:{found[0]}" if before else str(found[0])


def check_metrics(results: Results, scratch: Path) -> None:
    """Compares the GPUs that a mount's --gpu-metrics shows, and their memory."""
    source, mount = scratch / "empty", scratch / "mount"
    source.mkdir()
    mount.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    results.balefs("metrics", "mount", source, mount, "--cache-dir", scratch / "cache", "--metrics", port,
                   "--gpu-metrics")
    try:
        deadline = time.monotonic() + METRICS_WAIT_SECONDS
        while "balefs_gpu_" not in scrape(port) and time.monotonic() < deadline:
            time.sleep(0.5)
        time.sleep(2)  # SM activity takes two readings
        page, theirs = scrape(port), nvidia_smi.read()
        results.balefs("metrics", "status", mount)
    finally:
        results.balefs("metrics", "unmount", mount)
    (results.folder / "metrics.txt").write_text(page, encoding="utf-8")
    ours = dict(re.findall(r'^balefs_gpu_memory_used_bytes\{.*uuid="([^"]*)".*\} (\S+)$', page, re.MULTILINE))
    pairs = [(float(ours[uuid]) if uuid in ours else None, gpu.figures[MEMORY.key])
             for uuid, gpu in theirs.items() if MEMORY.key in gpu.figures]
    if not pairs:
        results.skip("nvidia-smi did not give the GPUs' memory", METRICS_CHECK)
        return
    results.judge(METRICS_CHECK, ours.keys() <= theirs.keys() and all(MEMORY.agrees(*pair) for pair in pairs),
                  "a mount's memory gauges against nvidia-smi: " + ", ".join(MEMORY.describe(*pair) for pair in pairs))


def scrape(port: int) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=METRICS_WAIT_SECONDS)
    try:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()
    except OSError as error:
        raise CommandFailed(f"cannot read the mount's metrics: {error}") from error
    finally:
        connection.close()
