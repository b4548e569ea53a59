"""Small jobs that are each held back by one thing. usage: jobs.py KIND DIRECTORY SECONDS [STEP_FILE]

The step file gets the job's own timers. A sleep stands for the GPU.
"""

import glob
import hashlib
import itertools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from behaviour import read

CHUNK = 4 << 20


def small_files(paths):
    for path in itertools.cycle(paths):
        with open(path, "rb") as file:
            yield file.read()


def chunks(path):
    while True:
        with open(path, "rb", 0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            yield from iter(lambda: file.read(CHUNK), b"")


def pooled(paths):
    """Threads that fetch a batch when it is wanted, and rest meanwhile."""
    with ThreadPoolExecutor(2) as pool:
        while True:
            yield list(pool.map(read, paths[:16]))


def opened(path):
    os.close(os.open(path, os.O_RDONLY))


def decoded(path):
    with open(path, "rb") as file:
        return hashlib.pbkdf2_hmac("sha256", file.read(), b"", 250_000)


def main(kind, directory, seconds, step_file=os.devnull):
    images = sorted(glob.glob(f"{directory}/images/*/*"))
    samples, batch = {
        "metadata": lambda: (small_files(images), 16),
        "opens": lambda: (map(opened, itertools.cycle(images)), 16),
        "workers": lambda: (multiprocessing.Pool(2).imap(read, images * 100, 4), 16),
        "pool": lambda: (pooled(images), 1),
        "bandwidth": lambda: (chunks(f"{directory}/large"), 1),
        "decode": lambda: (multiprocessing.Pool(2).imap(decoded, images * 10), 2),
    }.get(kind, lambda: (itertools.repeat(b""), 1))()
    start = time.monotonic()
    if kind == "load":
        list(itertools.islice(chunks(f"{directory}/large"), 16))
    end = max(time.monotonic() + float(seconds), start + 3 * (time.monotonic() - start))
    with open(step_file, "w") as timers:
        print("step,data_wait_s,compute_s,checkpoint_s", file=timers)
        for step in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            marks = [time.monotonic()]
            list(itertools.islice(samples, batch))
            marks.append(time.monotonic())
            time.sleep(0.03 if kind == "pool" else 0.01)
            marks.append(time.monotonic())
            if kind == "checkpoint" and step % 20 == 0:
                with open(f"{directory}/saved", "wb") as file:
                    file.write(bytes(3 * CHUNK))
                    os.fsync(file.fileno())
            marks.append(time.monotonic())
            print(step, *(f"{later - earlier:.6f}" for earlier, later in zip(marks, marks[1:])), sep=",", file=timers)


if __name__ == "__main__":
    main(*sys.argv[1:])
