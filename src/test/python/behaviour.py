"""What any view of a directory must do. `make SOURCE` builds the tree; `check SOURCE VIEW` compares a view with it."""

import ctypes
import errno
import fcntl
import mmap
import os
import random
import socket
import stat
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

SIZES = [0, 1, 4095, 4096, 4097, 65536, 131073, (2 << 20) + 1, 4 << 20, (4 << 20) + 1, (9 << 20) + 77]
ODD_NAMES = [b"caf\xe9", "café".encode(), "cafe\u0301".encode(), "猫🐈".encode(), b"new\nline", b" space ", b"-rf",
             b"back\\slash", b"\xff\xfe\x80", b"...", b".hidden", b"x" * 255, b"*", b"%s%n", b"\xed\xa0\x80"]
DEEP = b"/".join([b"d" * 200] * 15)
MANY = 3000
TIMESTAMP_NS = 1_234_567_890_123_456_789


def write(path, data):
    with open(path, "wb") as file:
        file.write(data)


def read(path):
    with open(path, "rb") as file:
        return file.read()


def make(root):
    os.chdir(root)
    rng = random.Random(1)
    for directory in (b"sizes", b"names", b"links", b"special", b"many", b"empty", b"names/dir\xff", DEEP):
        os.makedirs(directory)
    for size in SIZES:
        write(f"sizes/{size}", rng.randbytes(size))
    for name in ODD_NAMES:
        write(b"names/" + name, name)
    write(b"names/dir\xff/inside", b"inside")
    write(DEEP + b"/leaf", b"leaf")
    for number in range(MANY):
        write(f"many/{number}-{'n' * (number % 40)}", str(number).encode())
    write("links/first", b"shared")
    os.link("links/first", "links/second")
    os.symlink("first", "links/relative")
    os.symlink("../sizes", "links/directory")
    os.symlink("/dev/null", "links/absolute")
    os.symlink(b"nowhere\xff" + b"/x" * 1000, b"links/dangling")
    os.symlink("loop", "links/loop")
    os.mkfifo("special/fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("special/socket")
    if os.getuid() == 0:
        os.mknod("special/device", stat.S_IFCHR | 0o644, os.makedev(259, 300_000))
    write("script", b"#!/bin/sh\necho ran\n")
    os.chmod("script", 0o755)
    os.utime("script", ns=(TIMESTAMP_NS, TIMESTAMP_NS))
    write("old", b"from before 1970")
    os.utime("old", ns=(-TIMESTAMP_NS, -TIMESTAMP_NS))


def describe(root):
    """Everything that stat says of each path, apart from the device and the access time."""
    found = {}
    for directory, directories, files in os.walk(root):
        for name in [b"."] + directories + files:
            path = os.path.join(directory, name)
            s = os.lstat(path)
            found[os.path.relpath(path, root)] = (s.st_mode, s.st_ino, s.st_nlink, s.st_uid, s.st_gid, s.st_size,
                                                  s.st_rdev, s.st_mtime_ns, s.st_ctime_ns)
    return found


class Dirent(ctypes.Structure):
    _fields_ = [("inode", ctypes.c_uint64), ("offset", ctypes.c_int64), ("length", ctypes.c_ushort),
                ("type", ctypes.c_ubyte), ("name", ctypes.c_char * 256)]


libc = ctypes.CDLL(None)
libc.opendir.restype = ctypes.c_void_p
libc.readdir.restype = ctypes.POINTER(Dirent)
libc.telldir.restype = ctypes.c_long


def rest_of(stream):
    """The remaining names, each with the position that it was read from."""
    entries = []
    while True:
        position = libc.telldir(stream)
        entry = libc.readdir(stream)
        if not entry:
            return entries
        entries.append((position, entry.contents.name))


class Behaviour(unittest.TestCase):
    """The working directory is the view."""

    source = b""

    def original(self, path):
        return read(os.path.join(self.source, os.fsencode(path)))

    def assert_fails(self, number, action, *arguments):
        with self.assertRaises(OSError) as caught:
            action(*arguments)
        self.assertEqual(errno.errorcode[caught.exception.errno], errno.errorcode[number])

    def test_the_tree_has_the_same_names_and_attributes(self):
        self.assertEqual(describe(b"."), describe(self.source))

    def test_times_keep_their_nanoseconds(self):
        self.assertEqual(os.stat("script").st_mtime_ns, TIMESTAMP_NS)
        self.assertEqual(os.stat("old").st_mtime_ns, -TIMESTAMP_NS)

    def test_any_range_reads_the_same(self):
        rng = random.Random(2)
        for size in SIZES:
            expected = self.original(f"sizes/{size}")
            with open(f"sizes/{size}", "rb") as file:
                for _ in range(20):
                    start, length = rng.randrange(size + 10), rng.randrange(300_000)
                    self.assertTrue(os.pread(file.fileno(), length, start) == expected[start:start + length], size)
                self.assertTrue(file.read() == expected, size)

    def test_direct_reads_get_the_same(self):
        for size in SIZES:
            descriptor = os.open(f"sizes/{size}", os.O_RDONLY | os.O_DIRECT)
            with mmap.mmap(-1, 16 << 20) as aligned:
                count = os.preadv(descriptor, [aligned], 0)
                self.assertTrue(aligned[:count] == self.original(f"sizes/{size}"), size)
            os.close(descriptor)

    def test_any_name_opens(self):
        for name in ODD_NAMES:
            self.assertEqual(read(b"names/" + name), name)
        self.assertEqual(read(b"names/dir\xff/inside"), b"inside")
        self.assertEqual(read(DEEP + b"/leaf"), b"leaf")

    def test_many_readers_get_their_own_files(self):
        names = os.listdir("many")
        with ThreadPoolExecutor(16) as readers:
            contents = list(readers.map(lambda name: read(f"many/{name}").decode(), names))
        self.assertEqual(contents, [name.split("-")[0] for name in names])

    def test_shared_and_private_mappings(self):
        for size in SIZES[1:]:
            expected = self.original(f"sizes/{size}")
            with open(f"sizes/{size}", "rb") as file:
                with mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED, mmap.PROT_READ) as shared:
                    with mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as private:
                        private[0] ^= 0xFF
                        self.assertTrue(private[1:] == expected[1:], size)
                    self.assertTrue(shared[:] == expected, size)

    def test_symlinks(self):
        self.assertEqual(read("links/relative"), b"shared")
        self.assertEqual(read("links/directory/1"), self.original("sizes/1"))
        self.assertEqual(read("links/absolute"), b"")
        self.assertEqual(os.readlink(b"links/dangling"), b"nowhere\xff" + b"/x" * 1000)
        self.assert_fails(errno.ENOENT, read, "links/dangling")
        self.assert_fails(errno.ELOOP, read, "links/loop")

    def test_hard_links_are_one_file(self):
        self.assertTrue(os.path.samefile("links/first", "links/second"))
        self.assertEqual(read("links/second"), b"shared")

    def test_a_listing_gives_types_and_inodes(self):
        for directory in (b"links", b"special", b"."):
            listed = [{(entry.name, entry.inode(), entry.is_dir(follow_symlinks=False), entry.is_symlink())
                       for entry in os.scandir(path)} for path in (directory, os.path.join(self.source, directory))]
            self.assertEqual(*listed)

    def test_seekdir_and_rewinddir(self):
        stream = ctypes.c_void_p(libc.opendir(b"many"))
        entries = rest_of(stream)
        self.assertEqual(len({name for _, name in entries}), MANY + 2)
        for index in (0, 1, 2, 777, MANY + 1):
            libc.seekdir(stream, ctypes.c_long(entries[index][0]))
            self.assertEqual(rest_of(stream), entries[index:])
        libc.rewinddir(stream)
        self.assertEqual(rest_of(stream), entries)
        libc.closedir(stream)

    def test_errors(self):
        self.assert_fails(errno.ENOENT, os.stat, "missing")
        self.assert_fails(errno.ENOTDIR, os.stat, "script/below")
        self.assert_fails(errno.ENOTDIR, os.listdir, "script")
        self.assert_fails(errno.EISDIR, read, "sizes")
        self.assert_fails(errno.EINVAL, os.readlink, "script")
        self.assert_fails(errno.ENAMETOOLONG, os.stat, "x" * 256)

    def test_statfs_is_the_sources(self):
        view, source = os.statvfs("."), os.statvfs(self.source)
        for field in ("f_bsize", "f_frsize", "f_blocks", "f_files", "f_namemax"):
            self.assertEqual(getattr(view, field), getattr(source, field), field)

    def test_programs_run_and_locks_work(self):
        self.assertEqual(subprocess.check_output(["./script"]), b"ran\n")
        self.assertFalse(os.access("old", os.X_OK))
        with open("old") as first, open("old") as second:
            self.assertFalse(first.isatty())
            fcntl.flock(first, fcntl.LOCK_EX)
            self.assert_fails(errno.EAGAIN, fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB)


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2])
    else:
        Behaviour.source = os.fsencode(os.path.abspath(sys.argv[2]))
        os.chdir(sys.argv[3])
        unittest.main(argv=sys.argv[:1])
