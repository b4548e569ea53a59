"""What any writable view of a directory must do.

`make SOURCE` builds the tree. `check SOURCE VIEW OTHER` changes it through VIEW; OTHER is another node's view.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import re
import signal
import socket
import stat
import struct
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from behaviour import ODD_NAMES, TIMESTAMP_NS, read, write

OLD = b"old bytes " * 1000
LIBC = ctypes.CDLL(None, use_errno=True)
KERNEL = tuple(int(number) for number in re.findall(r"\d+", os.uname().release)[:2])
# Before Linux 6.6 an append through O_RDWR passes through the page cache, which cuts it at page boundaries.
RDWR_APPENDS_STAY_WHOLE = KERNEL >= (6, 6) and "balefs.test.initFlags" not in os.environ.get("BALEFS_JAVA_OPTS", "")
NOREPLACE, EXCHANGE, PUNCH_HOLE = 1, 2, 3


def make(root):
    """Each test gets a directory of its own, with files that a mount can pack and cache."""
    for name in unittest.TestLoader().getTestCaseNames(Writes):
        os.makedirs(f"{root}/{name}/sub/deep")
        for file in ("old", "linked", "sub/file", "sub/deep/file"):
            write(f"{root}/{name}/{file}", OLD)
        os.link(f"{root}/{name}/linked", f"{root}/{name}/sub/link")


@contextmanager
def opened(path, flags, mode=0o666):
    fd = os.open(path, flags, mode)
    try:
        yield fd
    finally:
        os.close(fd)


def call(function, *arguments):
    if function(*arguments) != 0:
        raise OSError(ctypes.get_errno(), "")


def in_child(work):
    """Starts another process, which is another owner of locks. Its exit status is the errno of its failure."""
    pid = os.fork()
    if pid == 0:
        status = 255
        try:
            os.closerange(3, 1024)
            work()
            status = 0
        except OSError as error:
            status = error.errno
        finally:
            os._exit(status)
    return pid


def outcome(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def try_range(path, start):
    return outcome(in_child(lambda: fcntl.lockf(os.open(path, os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB, 10, start)))


class Writes(unittest.TestCase):
    roots = None

    def setUp(self):
        self.source, view, self.other = (f"{root}/{self._testMethodName}" for root in self.roots)
        os.chdir(view)
        self.assertEqual(self.tree("."), self.tree(self.source))  # which fills every cache

    def tearDown(self):
        self.assertEqual(self.tree("."), self.tree(self.source))

    @staticmethod
    def tree(root):
        found = {}
        for directory, directories, files in os.walk(root):
            for path in (f"{directory}/{name}" for name in directories + files):
                s = os.lstat(path)
                found[os.path.relpath(path, root)] = (
                    s.st_mode, s.st_ino, s.st_nlink, s.st_uid, s.st_gid, s.st_size, s.st_mtime_ns, s.st_ctime_ns,
                    hash(read(path)) if stat.S_ISREG(s.st_mode) else os.path.islink(path) and os.readlink(path))
        return found

    def assert_fails(self, number, function, *arguments):
        with self.assertRaises(OSError) as caught:
            function(*arguments)
        self.assertEqual(errno.errorcode[caught.exception.errno], errno.errorcode[number])

    def test_a_write_is_on_the_source_when_it_returns(self):
        for name in map(os.fsdecode, ODD_NAMES):
            with opened(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
                os.write(fd, b"first")
                self.assertEqual(read(f"{self.source}/{name}"), b"first")
                os.fsync(fd)
                os.fdatasync(fd)
        with opened(".", os.O_RDONLY) as fd:
            os.fsync(fd)

    def test_a_packed_file_changes_under_every_name_and_handle(self):
        with opened("sub/link", os.O_RDONLY) as reader, opened("linked", os.O_WRONLY) as writer:
            os.pwrite(writer, b"NEW", 0)
            self.assertEqual(os.pread(reader, 9, 0), b"NEW bytes")
            os.pwrite(writer, b"end", len(OLD))
            self.assertEqual(read("sub/link"), b"NEW" + OLD[3:] + b"end")

    def test_truncation(self):
        write("old", b"short")
        os.truncate("linked", 3)
        with opened("sub/file", os.O_RDWR) as fd:
            os.fchmod(fd, 0o444)
            os.ftruncate(fd, 1)
            os.ftruncate(fd, 5)
        self.assertEqual([read("old"), read("sub/link"), read("sub/file")], [b"short", b"old", b"o\0\0\0\0"])

    def test_appends_from_two_nodes_lose_nothing(self):
        flags = os.O_WRONLY | os.O_APPEND
        with opened("old", flags) as ours, opened(f"{self.other}/old", flags) as theirs, open("old", "rb") as reader:
            for _ in range(50):
                os.write(ours, b"ours\n")
                os.write(theirs, b"theirs\n")
            self.assertEqual(reader.read(), OLD + b"ours\ntheirs\n" * 50)
            fcntl.fcntl(ours, fcntl.F_SETFL, 0)
            os.pwrite(ours, b"NEW", 0)
            self.assertEqual(os.pread(reader.fileno(), 4, 0), b"NEW ")

    def test_racing_appends_stay_whole(self):
        def append(root, letter):
            with open(f"{root}/log", "a+b" if RDWR_APPENDS_STAY_WHOLE else "ab", 0) as file:
                for _ in range(200):
                    file.write(letter * 999 + b"\n")

        with ThreadPoolExecutor() as pool:
            list(pool.map(append, (".", self.other), (b"a", b"b")))
        self.assertEqual(sorted(read("log").split()), [b"a" * 999] * 200 + [b"b" * 999] * 200)

    def test_processes_share_a_log_that_they_also_read(self):
        def append(letter):
            with open("old", "a+b", 0) as file:
                for _ in range(50):
                    file.write(letter * 99 + b"\n")

        with open("old", "rb", 0) as reader:
            pids = [in_child(lambda: append(letter)) for letter in (b"a", b"b")]
            self.assertEqual([outcome(pid) for pid in pids], [0, 0])
            self.assertEqual(sorted(reader.read()[len(OLD):].split()), [b"a" * 99] * 50 + [b"b" * 99] * 50)

    def test_an_append_that_lands_after_another_nodes_is_read_back_from_there(self):
        with open("old", "a+b", 0) as ours, open(f"{self.other}/old", "a+b", 0) as theirs, open("old", "rb") as reader:
            self.assertEqual(reader.read(), OLD)
            for _ in range(3):
                theirs.write(b"theirs\n")
                ours.write(b"ours\n")
            self.assertEqual(os.pread(ours.fileno(), 100, len(OLD)), b"theirs\nours\n" * 3)
            self.assertEqual(reader.read(), b"theirs\nours\n" * 3)

    def test_unlocking_hands_over_what_was_stored_in_a_mapping(self):
        with open("old", "r+b") as ours, open(f"{self.other}/old", "rb") as theirs, mmap.mmap(ours.fileno(), 0) as view:
            fcntl.flock(ours, fcntl.LOCK_EX)
            view[:3] = b"NEW"
            fcntl.flock(ours, fcntl.LOCK_UN)
            fcntl.flock(theirs, fcntl.LOCK_SH)
            self.assertEqual(theirs.read(9), b"NEW bytes")

    def test_allocation_and_holes(self):
        with opened("old", os.O_RDWR) as fd:
            os.posix_fallocate(fd, 0, 1 << 20)
            call(LIBC.fallocate, fd, PUNCH_HOLE, ctypes.c_long(2), ctypes.c_long(5))
        self.assertEqual(read("old"), (b"ol\0\0\0\0\0" + OLD[7:]).ljust(1 << 20, b"\0"))

    def test_a_shared_mapping_outlives_its_descriptor(self):
        with opened("old", os.O_RDWR | os.O_APPEND) as fd:
            mapping = mmap.mmap(fd, 0)
        with mapping:
            mapping[5000:5003] = b"NEW"
            mapping.flush()
            self.assertEqual(read(f"{self.source}/old"), OLD[:5000] + b"NEW" + OLD[5003:])
            mapping[0:3] = b"TOO"
        self.assertEqual(read(f"{self.source}/old")[:3], b"TOO")

    def test_open_files_outlast_unlink_and_rename(self):
        with open("old", "rb") as gone, open("sub/file", "rb") as replaced, open("new", "w+b", 0) as moved:
            for file in (gone, replaced):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.unlink("old")
            os.rename("new", "sub/file")
            moved.write(b"after the rename")
            self.assertEqual((gone.read(), replaced.read(), read("sub/file")), (OLD, OLD, b"after the rename"))
            self.assertEqual((os.fstat(gone.fileno()).st_nlink, os.fstat(replaced.fileno()).st_nlink), (0, 0))
            os.unlink("sub/file")
            os.fchmod(moved.fileno(), 0o600)
            self.assertEqual(read(f"/proc/self/fd/{moved.fileno()}"), b"after the rename")

    def test_a_directory_moves_with_those_inside_it(self):
        with opened("sub/deep", os.O_RDONLY) as inside, open("sub/file", "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.rename("sub", "moved")
            os.makedirs("sub/deep")
            self.assertEqual((os.listdir(inside), os.listdir("sub/deep"), file.read()), (["file"], [], OLD))
            os.mkdir("made", dir_fd=inside)
        self.assertEqual(sorted(os.listdir("moved/deep")), ["file", "made"])

    def test_rename_flags(self):
        self.assert_fails(errno.EEXIST, call, LIBC.renameat2, -100, b"old", -100, b"linked", NOREPLACE)
        call(LIBC.renameat2, -100, b"old", -100, b"sub", EXCHANGE)
        self.assertEqual((read("sub"), read("old/deep/file")), (OLD, OLD))

    def test_links_and_special_files(self):
        os.link("old", "sub/deep/second")
        os.unlink("linked")
        self.assertEqual((os.stat("old").st_nlink, os.stat("sub/link").st_nlink), (2, 1))
        os.symlink(b"../old\xff" + b"/x" * 1000, "sub/dangling")
        os.link("sub/dangling", "same", follow_symlinks=False)
        os.mkfifo("fifo")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("socket")
        self.assertTrue(stat.S_ISFIFO(os.stat("fifo").st_mode) and stat.S_ISSOCK(os.stat("socket").st_mode))

    def test_modes_owners_and_times(self):
        before = os.umask(0o027)
        os.mkdir("directory")
        write("file", b"")
        os.umask(before)
        self.assertEqual([stat.S_IMODE(os.stat(name).st_mode) for name in ("directory", "file")], [0o750, 0o640])
        os.symlink("old", "symlink")
        for name in ("linked", "sub", "symlink"):
            os.utime(name, ns=(1, TIMESTAMP_NS), follow_symlinks=False)
            self.assertEqual(os.lstat(name).st_mtime_ns, TIMESTAMP_NS)
            if os.getuid() == 0:
                os.lchown(name, 1234, -1)
        os.chmod("linked", 0o1604)
        os.utime("old")
        self.assertEqual(stat.S_IMODE(os.stat("sub/link").st_mode), 0o1604)

    def test_extended_attributes(self):
        for name in ("old", "sub"):
            os.setxattr(name, "user.label", b"\0cat\xff" * 500)
            os.setxattr(name, "user.empty", b"")
            self.assertEqual(os.getxattr(f"{self.source}/{name}", "user.label"), os.getxattr(name, "user.label"))
            self.assert_fails(errno.EEXIST, os.setxattr, name, "user.label", b"", os.XATTR_CREATE)
            os.removexattr(name, "user.label")
            self.assertEqual(os.listxattr(name), ["user.empty"])
            self.assert_fails(errno.ENODATA, os.getxattr, name, "user.label")

    def test_errors(self):
        self.assert_fails(errno.ENOTEMPTY, os.rmdir, "sub")
        self.assert_fails(errno.ENOTEMPTY, os.rename, "sub/deep", "sub")
        self.assert_fails(errno.ENAMETOOLONG, os.mkdir, "x" * 256)
        self.assert_fails(errno.ENOENT, os.unlink, "missing")

    def test_a_name_that_another_node_has_just_taken(self):
        for name in ("sub/won", "sub/deep/won"):
            self.assertFalse(os.path.exists(name))
        os.mkdir(f"{self.other}/sub/won")
        write(f"{self.other}/sub/deep/won", b"theirs")
        self.assert_fails(errno.EEXIST, os.mkdir, "sub/won")
        with opened("sub/deep/won", os.O_RDWR | os.O_CREAT) as fd:
            self.assertEqual(os.read(fd, 100), b"theirs")

    def test_a_checkpoint_that_another_rank_renames_is_seen_at_once(self):
        for rank, root in enumerate((".", self.other)):
            os.makedirs(f"{root}/sub/tmp-checkpoint", exist_ok=True)
            write(f"{root}/sub/tmp-checkpoint/{rank}", b"%d" % rank)
        self.assertFalse(os.path.exists("sub/checkpoint") or "checkpoint" in os.listdir("sub"))
        os.rename(f"{self.other}/sub/tmp-checkpoint", f"{self.other}/sub/checkpoint")
        self.assertFalse(os.path.exists("sub/tmp-checkpoint"))
        self.assertIn("checkpoint", os.listdir("sub"))
        self.assertEqual({read(entry.path) for entry in os.scandir("sub/checkpoint")}, {b"0", b"1"})

    def test_a_file_that_is_replaced_all_the_time_opens_whole(self):
        write("latest", b"0" * 5000)

        def replace():
            for number in range(300):
                write(f"{self.other}/next", b"%d" % (number % 10) * (5000 + number % 10))
                os.rename(f"{self.other}/next", f"{self.other}/latest")

        with ThreadPoolExecutor() as pool:
            writer = pool.submit(replace)
            while not writer.done():
                data = read("latest")
                self.assertEqual(data, data[:1] * (5000 + int(data[:1])))
            writer.result()

    def test_a_large_directory_is_emptied_while_it_is_read(self):
        for number in range(700):
            write(f"sub/deep/{number:0100}", b"")
        for entry in os.scandir("sub/deep"):
            os.unlink(entry.path)
        os.rmdir("sub/deep")

    def test_flock_excludes_other_nodes(self):
        with open("old") as ours, open(f"{self.other}/old") as theirs:
            fcntl.flock(ours, fcntl.LOCK_SH)
            fcntl.flock(theirs, fcntl.LOCK_SH)
            self.assert_fails(errno.EAGAIN, fcntl.flock, theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(ours, fcntl.LOCK_UN)
            fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for _ in range(50):
            with open("lock", "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def test_range_locks_belong_to_a_process(self):
        with open("old", "r+") as first, open("old", "r+") as second:
            fcntl.lockf(first, fcntl.LOCK_EX, 10, 0)
            fcntl.lockf(second, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, 5)
            for root in (".", self.other, self.source):
                self.assertEqual([try_range(f"{root}/old", start) for start in (14, 15)], [errno.EAGAIN, 0])

            def obstacle():
                query = struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 0, 0, 0)
                found = fcntl.fcntl(os.open(f"{self.other}/old", os.O_RDONLY), fcntl.F_GETLK, query)
                self.assertEqual(struct.unpack("hhqqi4x", found)[:4], (fcntl.F_WRLCK, 0, 0, 15))

            self.assertEqual(outcome(in_child(obstacle)), 0)
            second.close()
            self.assertEqual(try_range(f"{self.other}/old", 0), 0)

    def test_a_counter_under_a_lock_misses_no_count(self):
        def count(path):
            with open(path, "r+b", 0) as file:
                for _ in range(25):
                    fcntl.lockf(file, fcntl.LOCK_EX)
                    os.pwrite(file.fileno(), b"%03d" % (int(os.pread(file.fileno(), 3, 0)) + 1), 0)
                    fcntl.lockf(file, fcntl.LOCK_UN)

        write("count", b"000")
        pids = [in_child(lambda: count(f"{root}/count")) for root in (".", self.other) * 2]
        self.assertEqual(([outcome(pid) for pid in pids], read("count")), ([0] * 4, b"100"))

    def test_waiting_for_a_lock_holds_up_nobody_and_ends_with_a_signal(self):
        def wait():
            with open("old") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                return file.read() == OLD.decode()

        def give_up():
            signal.signal(signal.SIGALRM, lambda *_: os._exit(errno.EINTR))
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            wait()

        with ThreadPoolExecutor(100) as pool:
            with open(f"{self.other}/old") as holder:
                fcntl.flock(holder, fcntl.LOCK_EX)
                self.assertEqual(outcome(in_child(give_up)), errno.EINTR)
                waiters = [pool.submit(wait) for _ in range(100)]
                time.sleep(0.3)
                write("meanwhile", b"written")
                self.assertFalse(any(waiter.done() for waiter in waiters))
            self.assertEqual([waiter.result() for waiter in waiters], [True] * 100)

    def test_a_program_runs_as_soon_as_it_is_written(self):
        subprocess.check_call("cp /bin/true program && ./program && cp /bin/false program && ! ./program", shell=True)


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2])
    else:
        Writes.roots = [os.path.abspath(root) for root in sys.argv[2:5]]
        unittest.main(argv=sys.argv[:1] + sys.argv[5:])
