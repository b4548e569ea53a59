"""Reads the GPUs through nvidia-smi, which the GPU check takes as the truth."""

from __future__ import annotations

import csv
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from gpu_results import CommandFailed, last_line

FIELDS = "uuid,name,utilization.gpu,power.draw,memory.used"
TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.5
IDLE_READINGS = 6
MOST_IDLE_PERCENT = 20


@dataclass
class Gpu:
    """`figures` has the keys of balefs's reports, and lacks those that nvidia-smi could not read."""

    name: str
    figures: dict[str, float]


@dataclass
class Sample:
    at_seconds: float
    gpus: dict[str, Gpu]


def _command(fields: str) -> list[str]:
    return ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]


def _query(fields: str) -> list[list[str]]:
    try:
        done = subprocess.run(_command(fields), capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandFailed(f"cannot run nvidia-smi: {error}") from error
    if done.returncode != 0:
        raise CommandFailed(f"nvidia-smi exited with {done.returncode}: {last_line(done.stdout + done.stderr)}")
    return [row for row in csv.reader(done.stdout.splitlines(), skipinitialspace=True) if len(row) > 1]


def _number(text: str) -> float | None:
    """In place of a number, nvidia-smi may print a text such as [N/A]."""
    try:
        return float(text)
    except ValueError:
        return None


def _gpu(name: str, utilization: str, power: str, used_mib: str, reserved_mib: str = "0") -> Gpu:
    # balefs counts the memory that the driver reserves as used, and nvidia-smi counts it apart.
    used = _number(used_mib)
    memory = None if used is None else (used + (_number(reserved_mib) or 0)) * (1 << 20)
    figures = {"utilization_percent": _number(utilization), "gpu_power_watts": _number(power),
               "gpu_memory_bytes": memory}
    return Gpu(name, {key: value for key, value in figures.items() if value is not None})


def read() -> dict[str, Gpu]:
    """Returns the GPUs by their UUIDs."""
    try:
        rows = _query(FIELDS + ",memory.reserved")
    except CommandFailed:
        rows = _query(FIELDS)  # an old driver refuses that field, and includes the reserved memory in memory.used
    return {uuid: _gpu(*values) for uuid, *values in rows}


@contextmanager
def driver_kept_started() -> Iterator[None]:
    """Keeps an nvidia-smi running, so that the others find the driver started.

    Without persistence mode, the driver starts anew for a program that finds the GPUs unused. It then scrubs ECC
    memory, which reads as utilization.
    """
    process = subprocess.Popen([*_command("uuid"), "--loop=1"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(TIMEOUT_SECONDS)


def find_busy() -> set[str]:
    """Returns the UUIDs of the GPUs that are at work in each of several readings.

    The list of compute processes would not do, because in a container it can lack the programs outside.
    """
    busy = _read_busy()
    for _ in range(IDLE_READINGS - 1):
        if busy:
            time.sleep(1)  # the longest period over which the driver measures utilization
            busy &= _read_busy()
    return busy


def _read_busy() -> set[str]:
    return {uuid for uuid, gpu in read().items() if gpu.figures.get("utilization_percent", 0) > MOST_IDLE_PERCENT}


@contextmanager
def sampling() -> Iterator[list[Sample]]:
    """Adds to the list until the block ends. The times are those of time.monotonic."""
    samples: list[Sample] = []
    stop = threading.Event()

    def poll() -> None:
        while not stop.wait(POLL_SECONDS):
            with suppress(CommandFailed):
                gpus = read()
                samples.append(Sample(time.monotonic(), gpus))

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def median(samples: list[Sample], uuid: str, key: str) -> float | None:
    gpus = [sample.gpus[uuid] for sample in samples if uuid in sample.gpus]
    values = [gpu.figures[key] for gpu in gpus if key in gpu.figures]
    return statistics.median(values) if values else None
