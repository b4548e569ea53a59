"""Random reads, writes, truncations and mappings of one file, checked against a plain one.

usage: exercise.py SEED STEPS PLAIN VIEW SOURCE
"""

import ctypes
import mmap
import os
import random
import sys

from behaviour import read

MOST_BYTES = 3 << 20
PUNCH_HOLE = 3
LIBC = ctypes.CDLL(None)


class File:
    def __init__(self, path):
        self.path = path
        self.fd = os.open(path, os.O_RDWR)

    def size(self):
        return os.fstat(self.fd).st_size

    def read(self, offset, data):
        return os.pread(self.fd, len(data), offset)

    def write(self, offset, data):
        return os.pwrite(self.fd, data, offset)

    def append(self, offset, data):
        with open(self.path, "ab", 0) as file:
            return file.write(data)

    def truncate(self, offset, data):
        os.ftruncate(self.fd, offset)

    def allocate(self, offset, data):
        os.posix_fallocate(self.fd, offset, len(data))

    def punch(self, offset, data):
        return LIBC.fallocate(self.fd, PUNCH_HOLE, ctypes.c_long(offset), ctypes.c_long(len(data)))

    def read_mapped(self, offset, data):
        if self.size() > 0:
            with mmap.mmap(self.fd, 0, prot=mmap.PROT_READ) as mapping:
                return mapping[offset:offset + len(data)]

    def write_mapped(self, offset, data):
        if self.size() < offset + len(data):
            os.ftruncate(self.fd, offset + len(data))
        with mmap.mmap(self.fd, 0) as mapping:
            mapping[offset:offset + len(data)] = data
            if offset % 2:
                mapping.flush()

    def reopen(self, offset, data):
        os.close(self.fd)
        self.fd = os.open(self.path, os.O_RDWR)


def main(seed, steps, plain, view, source):
    rng = random.Random(seed)
    files = File(plain), File(view)
    operations = [File.read, File.read, File.write, File.write, File.append, File.truncate, File.allocate, File.punch,
                  File.read_mapped, File.write_mapped, File.reopen]
    for step in range(int(steps)):
        operation = rng.choice(operations)
        offset = rng.randrange(rng.choice((20_000, MOST_BYTES))) & rng.choice((-1, -4096))
        data = rng.randbytes(1 + rng.randrange(rng.choice((100, 10_000, 10_000, 1_500_000))))
        expected, got = ((operation(file, offset, data), file.size()) for file in files)
        if got != expected or (step % 20 == 0 and read(source) != read(plain)):
            sys.exit(f"step {step}: {operation.__name__} of {len(data)} bytes at {offset} went wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
