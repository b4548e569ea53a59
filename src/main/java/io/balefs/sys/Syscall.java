package io.balefs.sys;

import java.util.Arrays;

/**
 * System calls made by number. Older C libraries lack wrappers for some, and every function bound by name adds to the
 * time a mount takes to start.
 */
public enum Syscall {
    ACCEPT4(288, 242),
    BIND(49, 200),
    CHDIR(80, 49),
    CONNECT(42, 203),
    DUP3(292, 24),
    EXIT_GROUP(231, 94),
    FACCESSAT(269, 48),
    FADVISE64(221, 223),
    FALLOCATE(285, 47),
    FCHMOD(91, 52),
    FCHMODAT(268, 53),
    FCHOWN(93, 55),
    FCHOWNAT(260, 54),
    FCNTL(72, 25),
    FDATASYNC(75, 83),
    FLOCK(73, 32),
    FSTAT(5, 80),
    FSTATFS(138, 44),
    FSYNC(74, 82),
    FTRUNCATE(77, 46),
    GETDENTS64(217, 61),
    GETEGID(108, 177),
    GETEUID(107, 175),
    GETGROUPS(115, 158),
    GETRUSAGE(98, 165),
    GETSOCKOPT(55, 209),
    GETXATTR(191, 8),
    INOTIFY_ADD_WATCH(254, 27),
    INOTIFY_INIT1(294, 26),
    INOTIFY_RM_WATCH(255, 28),
    IOCTL(16, 29),
    LINKAT(265, 37),
    LISTEN(50, 201),
    LISTXATTR(194, 11),
    LSEEK(8, 62),
    MEMFD_CREATE(319, 279),
    MKDIRAT(258, 34),
    MKNODAT(259, 33),
    MOUNT(165, 40),
    MUNMAP(11, 215),
    OPENAT2(437, 437),
    PREADV2(327, 286),
    PRLIMIT64(302, 261),
    READLINKAT(267, 78),
    RECVMSG(47, 212),
    REMOVEXATTR(197, 14),
    RENAMEAT(264, 38),
    RENAMEAT2(316, 276),
    RT_SIGACTION(13, 134),
    RT_SIGPROCMASK(14, 135),
    SENDMSG(46, 211),
    SETGROUPS(116, 159),
    SETRESGID(119, 149),
    SETRESUID(117, 147),
    SETXATTR(188, 5),
    SHUTDOWN(48, 210),
    SOCKET(41, 198),
    SOCKETPAIR(53, 199),
    STATX(332, 291),
    SYMLINKAT(266, 36),
    SYNC_FILE_RANGE(277, 84),
    SYNCFS(306, 267),
    UMASK(95, 166),
    UMOUNT2(166, 39),
    UNLINKAT(263, 35),
    UNSHARE(272, 97),
    UTIMENSAT(280, 88),
    WAIT4(61, 260);

    // The call's number on x86-64 and on AArch64.
    private final int x86;
    private final int arm;

    Syscall(int x86, int arm) {
        this.x86 = x86;
        this.arm = arm;
    }

    /** Makes the call with up to six arguments, again if a signal interrupts it. */
    public long call(long... arguments) throws ErrnoException {
        long[] a = Arrays.copyOf(arguments, 6);
        long result;
        do {
            result = Libc.C.syscall(Host.ARM ? arm : x86, a[0], a[1], a[2], a[3], a[4], a[5]);
        } while (Errno.interrupted(result));
        return result;
    }
}
