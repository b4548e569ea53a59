"""The GPU check's part on NVIDIA's libraries: what balefs gets from CUDA, NVML and cuFile, against nvidia-smi."""

from __future__ import annotations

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
LEAST_BUSY_PERCENT = 80
METRICS_WAIT_SECONDS = 30

# NVML's readings lag by up to a second, and balefs takes a moment to end, so the ends of the run are not compared.
MARGIN_SECONDS = 3

# With these words balefs says that the driver or the filesystem cannot do GPUDirect Storage, which is no failure.
CUFILE_IS_UNSUPPORTED = ("is not loaded", "is not supported", "with O_DIRECT")
CUFILE_IS_NOT_INSTALLED = "is not installed"
CUFILE_REFUSED_MEMORY = "cuFileBufRegister failed"
IN_USE = "another program is using the GPU"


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
IDLE_GPU_CHECKS = ("kernel time", "kernel load", UTILIZATION.name, MEMORY.name, POWER.name)
WHOLE_GPU_CHECKS = ("uuids", "names", *IDLE_GPU_CHECKS)
TRAINING_CHECKS = ("cuda", *WHOLE_GPU_CHECKS)
LOADING_CHECKS = ("gpu copy", "cufile")
METRICS_CHECK = "gpu metrics"
ALL_CHECKS = (*TRAINING_CHECKS, *LOADING_CHECKS, METRICS_CHECK)


def check(results: Results, scratch: Path, model_parent: Path, why_no_fuse: str | None) -> None:
    try:
        listed = nvidia_smi.read()
    except CommandFailed as failure:
        results.skip(str(failure), *ALL_CHECKS)
        return
    for uuid, gpu in listed.items():
        results.note(f"nvidia-smi lists {gpu.name} as {uuid}.")
    with results.attempt(*ALL_CHECKS), nvidia_smi.driver_kept_started():
        in_use = nvidia_smi.find_busy()
        if why_no_fuse:
            results.skip(why_no_fuse, METRICS_CHECK)
        elif in_use and in_use == listed.keys():
            results.skip(IN_USE, METRICS_CHECK)
        else:
            with results.attempt(METRICS_CHECK):
                check_metrics(results, scratch, in_use)
        with results.attempt(*TRAINING_CHECKS):
            check_training(results, scratch, listed, in_use)
        with results.attempt(*LOADING_CHECKS), tempfile.TemporaryDirectory(dir=model_parent) as directory:
            check_loading(results, Path(directory))


def check_training(results: Results, scratch: Path, listed: dict[str, nvidia_smi.Gpu], in_use: set[str]) -> None:
    """Keeps every visible GPU busy with the timed kernel, while both balefs and nvidia-smi watch."""
    write_images(scratch / "samples", 1000)
    with nvidia_smi.sampling() as samples:
        report = results.measure("train", "bench train", scratch / "samples", "--batch", BATCH, "--workers", 2,
                                 "--compute-time", f"{KERNEL_SECONDS}s", "--duration", f"{TRAIN_SECONDS}s")
        end = time.monotonic()
    if report["simulated"]:
        raise CommandFailed("nvidia-smi works, but CUDA gave balefs no GPU; train.log says why")
    count = int(report["settings"]["accelerators"])
    results.judge("cuda", True, f"the timed kernel ran on {count} of {len(listed)} GPUs")
    case = report["cases"][0]
    ours: dict[str, dict[str, float]] = case["gpus"]
    if any(uuid.startswith("MIG-") for uuid in ours):
        results.skip("the GPU is partitioned with MIG, and nvidia-smi has no figures for a part", *WHOLE_GPU_CHECKS)
        return
    if len(ours) != count or not ours.keys() <= listed.keys():
        raise CommandFailed(f"for {count} GPUs balefs has the UUIDs {sorted(ours)}; train.log has its notes")
    some_are_hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    results.judge("uuids", some_are_hidden or ours.keys() == listed.keys(), ", ".join(sorted(ours)))
    names = sorted(report["environment"]["gpus"])
    results.judge("names", names == sorted(listed[uuid].name for uuid in ours), ", ".join(names))

    middle = [sample for sample in samples
              if MARGIN_SECONDS <= end - sample.at_seconds <= TRAIN_SECONDS - MARGIN_SECONDS]
    if in_use & ours.keys():
        results.skip(IN_USE, *IDLE_GPU_CHECKS)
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
    with_cufile = find_cufile_environment(results)
    report = results.measure("load", "bench load", model, "--loaders", "1,4", "--repeats", 1, environment=with_cufile)
    into = report["settings"]["into"]
    results.judge("gpu copy", into == "GPU memory", f"a model of {MODEL_BYTES >> 20} MiB was loaded into {into}")
    if into == "GPU memory":
        judge_cufile(results, report, python_loaded_it=with_cufile is not None)
    else:
        results.skip(f"GPUDirect Storage is {report['gpudirect_storage']}", "cufile")


def judge_cufile(results: Results, report: Any, python_loaded_it: bool) -> None:
    state = report["gpudirect_storage"]
    refusals = [note for note in report["notes"] if CUFILE_REFUSED_MEMORY in note]
    if state == "available" and refusals:
        results.judge("cufile", False, f"cuFile read the model, but load.json notes: {refusals[0]}")
    elif state == "available":
        results.judge("cufile", True, "cuFile read the model, perhaps through host memory; load.html has the speeds")
    elif CUFILE_IS_NOT_INSTALLED in state and python_loaded_it:
        results.judge("cufile", False, f"Python can load cuFile, but balefs says that GPUDirect Storage is {state}")
    elif any(words in state for words in (CUFILE_IS_NOT_INSTALLED, *CUFILE_IS_UNSUPPORTED)):
        results.skip(f"GPUDirect Storage is {state}", "cufile")
    else:
        results.judge("cufile", False, f"GPUDirect Storage is {state}; cufile.log may say why")


def find_cufile_environment(results: Results) -> dict[str, str] | None:
    """Returns an environment in which Python can load cuFile, if there is one.

    cuFile is no part of the driver, but it comes with the CUDA toolkit and with PyTorch's packages. The environment
    is not for the PyTorch job, whose own libraries would be hidden by those of the toolkit.
    """
    load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcufile.so.0')"]
    if results.run("find-cufile", load)[0] == 0:
        return dict(os.environ)
    places = [(Path("/usr/local/cuda"), "lib64"), *((Path(entry), "nvidia/*/lib") for entry in sys.path)]
    before = os.environ.get("LD_LIBRARY_PATH")
    for folder in (path.parent for top, pattern in places for path in top.glob(f"{pattern}/libcufile.so.0")):
        environment = {**os.environ, "LD_LIBRARY_PATH": f"{before}:{folder}" if before else str(folder)}
        if results.run("find-cufile", load, environment)[0] == 0:
            results.note(f"cuFile is taken from {folder}.")
            return environment
    return None


def check_metrics(results: Results, scratch: Path, in_use: set[str]) -> None:
    """Compares the GPUs that a mount's --gpu-metrics shows, and the memory of those that no other program uses."""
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
             for uuid, gpu in theirs.items() if MEMORY.key in gpu.figures and uuid not in in_use]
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
