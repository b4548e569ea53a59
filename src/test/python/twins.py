"""Random changes, made through mounts and to a plain twin of their source. Results and trees must agree.

`make SOURCE TWIN` builds both trees. `run SEED STEPS SOURCE TWIN FIRST SECOND [SIMFS_STATE]` changes data/ through the
first mount and shared/ through both. Given the state file of the simulated filesystem, it makes some requests fail.
"""

import errno
import os
import random
import shutil
import stat
import struct
import sys

from behaviour import read, write

NAMES = "abc"
FAULT_OFFSET = 32


def make(root):
    os.makedirs(f"{root}/shared")
    for path in ("data/a/a/a", "data/a/a/b", "data/a/b", "data/b/a", "data/b/b/c", "data/c"):
        os.makedirs(os.path.dirname(f"{root}/{path}"), exist_ok=True)
        write(f"{root}/{path}", path.encode() * 900)
    os.link(f"{root}/data/c", f"{root}/data/b/c")


def describe(path):
    s = os.lstat(path)
    if stat.S_ISDIR(s.st_mode):
        return s.st_mode, {name: describe(f"{path}/{name}") for name in os.listdir(path)}
    return s.st_mode, s.st_nlink, s.st_size, os.readlink(path) if stat.S_ISLNK(s.st_mode) else hash(read(path))


def attempt(operation, root):
    try:
        return operation(root)
    except OSError as error:
        return errno.errorcode[error.errno]


class Run:
    def __init__(self, seed, source, twin, mounts, simfs_state):
        self.rng = random.Random(seed)
        self.source, self.twin, self.mounts, self.simfs_state = source, twin, mounts, simfs_state
        self.open_files = {}
        self.faults = 0

    def path(self, area):
        return "/".join([area] + self.rng.choices(NAMES, k=self.rng.choice((1, 1, 2, 2, 3))))

    def operation(self, area):
        path, other = self.path(area), self.path(area)
        data, offset = self.rng.randbytes(self.rng.randrange(9000)), self.rng.randrange(9000)
        mode = self.rng.choice((0o700, 0o755, 0o777))

        def write_with(flags):
            def operation(root):
                fd = os.open(f"{root}/{path}", os.O_WRONLY | flags)
                try:
                    return os.pwrite(fd, data, offset)
                finally:
                    os.close(fd)
            return operation

        choices = {
            "create": write_with(os.O_CREAT | os.O_EXCL),
            "replace": write_with(os.O_CREAT | os.O_TRUNC),
            "append": write_with(os.O_APPEND),
            "edit": write_with(0),
            "truncate": lambda root: os.truncate(f"{root}/{path}", offset),
            "chmod": lambda root: os.chmod(f"{root}/{path}", mode),
            "mkdir": lambda root: os.mkdir(f"{root}/{path}"),
            "rmdir": lambda root: os.rmdir(f"{root}/{path}"),
            "unlink": lambda root: os.unlink(f"{root}/{path}"),
            "rename": lambda root: os.rename(f"{root}/{path}", f"{root}/{other}"),
            "symlink": lambda root: os.symlink("no/where", f"{root}/{path}"),
            "look": lambda root: describe(f"{root}/{path}"),
        }
        # The simulated filesystem has no hard links, and keeps open files under hidden names.
        if not self.simfs_state:
            choices["link"] = lambda root: os.link(f"{root}/{path}", f"{root}/{other}", follow_symlinks=False)
            choices["hold"] = lambda root: self.hold(area, root, path)
        name = self.rng.choice(sorted(choices))
        return f"{name} {path} {other}", choices[name]

    def hold(self, area, root, path):
        """Reads the file that was held until now, whatever has become of it, and holds another."""
        key = (area, root == self.twin)
        file = open(f"{root}/{path}", "rb", 0)
        before, self.open_files[key] = self.open_files.get(key), file
        if before:
            with before:
                return hash(before.read()), os.fstat(before.fileno()).st_nlink

    def inject(self, number):
        with open(self.simfs_state, "r+b", 0) as state:
            os.pwrite(state.fileno(), struct.pack("qq", number, 1), FAULT_OFFSET)

    def step(self, number):
        area = self.rng.choice(("data", "shared"))
        mounts = self.mounts if area == "shared" else self.mounts[:1]
        label, operation = self.operation(area)
        fault = self.rng.choice((errno.ENOSPC, errno.EDQUOT)) if self.simfs_state and number % 5 == 0 else 0
        if fault:
            self.inject(fault)
        got = attempt(operation, self.rng.choice(mounts))
        if fault:
            self.inject(0)
        if fault and got == errno.errorcode[fault]:
            # Part of the operation may have been done. The mounts must show exactly that part.
            self.faults += 1
            shutil.rmtree(f"{self.twin}/{area}")
            shutil.copytree(f"{self.source}/{area}", f"{self.twin}/{area}", symlinks=True)
        elif got != (expected := attempt(operation, self.twin)):
            sys.exit(f"step {number}, {label}: {got} instead of {expected}")
        if area == "shared" and label.startswith("mkdir") and got is None:
            for mount in mounts:
                os.utime(f"{mount}/{label.split()[1]}")  # a mount follows others in the directories that it writes
        if fault or number % 10 == 0:
            for root in mounts + [self.source]:
                if (got := describe(f"{root}/{area}")) != (expected := describe(f"{self.twin}/{area}")):
                    sys.exit(f"after step {number}, {label}, {root} has\n{got}\ninstead of\n{expected}")


def main(seed, steps, source, twin, first, second, simfs_state=None):
    run = Run(seed, source, twin, [first, second], simfs_state)
    describe(f"{first}/data")
    for mount in run.mounts:
        os.utime(f"{mount}/shared")
    for number in range(int(steps)):
        run.step(number)
    print(run.faults)


if __name__ == "__main__":
    if sys.argv[1] == "make":
        for tree in sys.argv[2:]:
            make(tree)
    else:
        main(*sys.argv[2:])
