"""Fills a mount's queues with reads of a stalled source, and checks that cached files can still be read.

`make DIRECTORY` writes the files. `check SOURCE VIEW SIMFS_STATE` reads them through VIEW, and stalls the simulated
filesystem through its state file. A check that fails ends with an exception, or never ends.
"""

import mmap
import os
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from behaviour import read, write

# More than the number of background requests that any mount allows.
PREFETCHED_PAGES = 17000
READERS = 300
FAULT_OFFSET = 32
STALL = -1


def make(root):
    os.makedirs(root)
    with open(f"{root}/large", "wb") as file:
        file.truncate(PREFETCHED_PAGES * mmap.PAGESIZE)
    for name in ["cached", *range(READERS)]:
        write(f"{root}/{name}", os.urandom(20000))


def set_fault(simfs_state, number):
    with open(simfs_state, "r+b", 0) as file:
        os.pwrite(file.fileno(), struct.pack("qq", number, 0), FAULT_OFFSET)


def read_open_file(number, fd):
    if number % 2:
        return os.read(fd, 30000)
    # A page fault inside os.write, unlike one in Python code, does not hold the interpreter's lock.
    with mmap.mmap(fd, 0, prot=mmap.PROT_READ) as mapping, open(os.memfd_create("copy"), "r+b", 0) as copy:
        copy.write(mapping)
        return os.pread(copy.fileno(), 30000, 0)


def check(source, view, simfs_state):
    read(f"{view}/cached")
    files = [os.open(f"{view}/{name}", os.O_RDONLY) for name in ["cached", "large", *range(READERS)]]
    for fd in files:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.fstat(fd)
    with ThreadPoolExecutor(READERS) as pool:
        set_fault(simfs_state, STALL)
        try:
            for page in range(PREFETCHED_PAGES):
                os.posix_fadvise(files[1], page * mmap.PAGESIZE, 1, os.POSIX_FADV_WILLNEED)
            readers = [pool.submit(read_open_file, number, fd) for number, fd in enumerate(files[2:])]
            time.sleep(0.5)
            assert read(f"{view}/cached") == read(f"{source}/cached")
            assert not any(reader.done() for reader in readers)
        finally:
            set_fault(simfs_state, 0)
    for number, reader in enumerate(readers):
        assert reader.result() == read(f"{source}/{number}"), number
    assert os.pread(files[1], 10, 5000 * mmap.PAGESIZE) == bytes(10)


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2])
    else:
        check(*sys.argv[2:])
