package io.balefs.sys;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * An open file descriptor, and the calls made on it or, for a directory, relative to it. Any thread may call.
 *
 * <p>The kernel reuses a closed descriptor's number, perhaps for a file of another mount. So a second {@link #close}
 * does nothing, and a call that begins after {@code close} fails with EBADF. Calls take no lock, so a call that races
 * with {@code close} can still reach the reused number. Threads that share a descriptor must therefore finish their
 * calls before it is closed, which {@code FdCache} ensures by counting them.
 */
public final class Fd implements AutoCloseable {
    public static final int O_RDONLY = 0;
    public static final int O_WRONLY = 01;
    public static final int O_RDWR = 02;
    public static final int O_CREAT = 0100;
    public static final int O_EXCL = 0200;
    public static final int O_TRUNC = 01000;
    public static final int O_APPEND = 02000;
    public static final int O_NONBLOCK = 04000;
    public static final int O_SYNC = 04010000;
    public static final int O_ACCMODE = 03;
    public static final int O_DIRECT = Host.ARM ? 0200000 : 040000;
    public static final int O_DIRECTORY = Host.ARM ? 040000 : 0200000;
    public static final int O_NOFOLLOW = Host.ARM ? 0100000 : 0400000;
    public static final int O_PATH = 010000000;
    static final int O_CLOEXEC = 02000000;

    /**
     * This and the next three are flags for {@link #stat(Name, int, int)}: none, AT_SYMLINK_NOFOLLOW,
     * AT_STATX_FORCE_SYNC (ask the server) and AT_STATX_DONT_SYNC (use what the client has cached).
     */
    public static final int FOLLOW = 0;

    public static final int NOFOLLOW = 0x100;
    public static final int FORCE_SYNC = 0x2000;
    public static final int DONT_SYNC = 0x4000;
    static final int AT_EMPTY_PATH = 0x1000;

    /** The working directory; absolute paths can be given to it as names. */
    public static final Fd CWD = new Fd(-100);

    public static final Fd STANDARD_INPUT = new Fd(0);
    public static final Fd STANDARD_OUTPUT = new Fd(1);
    public static final Fd STANDARD_ERROR = new Fd(2);

    /** Given as the name to a call, makes the call act on the descriptor's own file, as AT_EMPTY_PATH does. */
    public static final Name SELF = Name.EMPTY;

    private static final int AT_REMOVEDIR = 0x200;

    private static final int STATX_BASIC_STATS = 0x7FF;
    private static final int STATX_ATIME = 0x20;
    private static final int STATX_BTIME = 0x800;
    private static final int LOCK_SH = 1;
    private static final int LOCK_EX = 2;
    private static final int LOCK_NB = 4;
    private static final int LOCK_UN = 8;
    private static final int F_DUPFD_CLOEXEC = 1030;
    private static final int F_SETFL = 4;
    private static final int POSIX_FADV_RANDOM = 1;
    private static final int POSIX_FADV_DONTNEED = 4;
    private static final int SYNC_FILE_RANGE_WRITE_AND_WAIT = 7;
    private static final int RWF_NOWAIT = 8;
    private static final int RESOLVE_CACHED = 0x20;
    private static final int OPEN_HOW_BYTES = 24;
    private static final int MFD_CLOEXEC = 1;
    private static final int PATH_MAX = 4096;

    private static final int DIRENT_BATCH_BYTES = 256 * 1024;

    /** The kernel refuses this number with EBADF. */
    private static final int CLOSED_NUMBER = -1;

    private final int number;
    private volatile boolean closed;

    /** Takes over an open descriptor. */
    public Fd(int number) {
        this.number = number;
    }

    /** Receives a directory's entries. {@code type} holds the type bits of a mode, or 0 if they are not known. */
    public interface EntryVisitor {
        void visit(Name name, int type, long inode) throws IOException;
    }

    public static Fd open(String path, int flags) throws ErrnoException {
        return CWD.open(Name.of(path), flags, 0600);
    }

    /** An empty file in memory that has no path. {@code name} only labels the descriptor in /proc. */
    public static Fd memoryFile(String name) throws ErrnoException {
        return new Fd((int) Syscall.MEMFD_CREATE.call(CallBuffer.begin().string(name), MFD_CLOEXEC));
    }

    public Fd open(Name name, int flags, int mode) throws ErrnoException {
        long path = CallBuffer.begin().string(name.bytes());
        int opened;
        do {
            opened = Libc.C.openat(number(), path, flags | O_CLOEXEC, mode);
        } while (Errno.interrupted(opened));
        return new Fd(opened);
    }

    public Fd openDirectory(Name name) throws ErrnoException {
        return open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
    }

    /**
     * Whether the kernel says that it cannot resolve a name in this directory from its cache alone. The answer is always
     * false before Linux 5.12, which added RESOLVE_CACHED.
     */
    public boolean isUncached(Name name) {
        CallBuffer scratch = CallBuffer.begin();
        // struct open_how: u64 flags, u64 mode, u64 resolve
        int how = scratch.reserve(OPEN_HOW_BYTES);
        scratch.bytes().putLong(how, O_PATH | O_NOFOLLOW | O_CLOEXEC).putLong(how + 16, RESOLVE_CACHED);
        try {
            Libc.C.close((int)
                    Syscall.OPENAT2.call(number(), scratch.string(name.bytes()), scratch.address(how), OPEN_HOW_BYTES));
            return false;
        } catch (ErrnoException e) {
            return e.is(Errno.EAGAIN);
        }
    }

    /** The number to give to a system call. After {@link #close} it is -1, which makes the call fail with EBADF. */
    public int number() {
        return closed ? CLOSED_NUMBER : number;
    }

    /** A path to this file for libraries that take only paths, and only in ASCII. */
    public String procPath() {
        return "/proc/self/fd/" + number();
    }

    /** Reads what is available, and returns the number of bytes. A count of 0 means the end of the file. */
    public int read(NativeBuffer into, int at, int length) throws ErrnoException {
        long count;
        do {
            count = Libc.C.read(number(), into.address(at, length), length);
        } while (Errno.interrupted(count));
        return (int) count;
    }

    /** Writes the whole range. */
    public void write(NativeBuffer from, int at, int length) throws ErrnoException {
        for (int done = 0; done < length; ) {
            long count = Libc.C.write(number(), from.address(at + done, length - done), (long) length - done);
            done += Errno.interrupted(count) ? 0 : (int) count;
        }
    }

    /** One {@code pread}, which may be short. */
    public int readAt(long offset, NativeBuffer into, int at, int length) throws ErrnoException {
        long count;
        do {
            count = Libc.C.pread(number(), into.address(at, length), length, offset);
        } while (Errno.interrupted(count));
        return (int) count;
    }

    /** Writes the whole range. */
    public void writeAt(long offset, NativeBuffer from, int at, int length) throws ErrnoException {
        for (int done = 0; done < length; ) {
            long count = Libc.C.pwrite(
                    number(), from.address(at + done, length - done), (long) length - done, offset + done);
            done += Errno.interrupted(count) ? 0 : (int) count;
        }
    }

    public Attributes stat() throws ErrnoException {
        return stat(SELF, NOFOLLOW, 0);
    }

    /** The device in the result is 0 for files on {@code homeDevice}. */
    public Attributes stat(Name name, int flags, int homeDevice) throws ErrnoException {
        return statx(name, flags, STATX_BASIC_STATS, homeDevice);
    }

    /**
     * This file's attributes without atime. Asking for atime would make a network client go to its server after every
     * read.
     */
    public Attributes version(int flags, int homeDevice) throws ErrnoException {
        return statx(SELF, flags, STATX_BASIC_STATS & ~STATX_ATIME, homeDevice);
    }

    private Attributes statx(Name name, int flags, int mask, int homeDevice) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int result = scratch.reserve(Attributes.STATX_BYTES);
        try {
            Syscall.STATX.call(
                    number(), scratch.string(name.bytes()), flags | AT_EMPTY_PATH, mask, scratch.address(result));
        } catch (ErrnoException e) {
            // Even an empty path is walked, and NFS fails that walk for a file that another node has removed
            // (nfs_weak_revalidate). The file can still be read while it is open, and fstat walks no path.
            if (!e.is(Errno.ESTALE) || name.bytes().length > 0) {
                throw e;
            }
            Attributes removed = fstat(homeDevice);
            if (removed.links() > 0 || !removed.isRegular()) {
                throw e;
            }
            return removed;
        }
        return Attributes.fromStatx(scratch.bytes(), result, homeDevice);
    }

    Attributes fstat(int homeDevice) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int result = scratch.reserve(Attributes.STATX_BYTES);
        Syscall.FSTAT.call(number(), scratch.address(result));
        return Attributes.fromStat(scratch.bytes(), result, homeDevice);
    }

    /**
     * When the file was made, in nanoseconds since the epoch, if the client knows that without asking its server;
     * otherwise 0.
     */
    public long birthNanos() {
        CallBuffer scratch = CallBuffer.begin();
        int at = scratch.reserve(Attributes.STATX_BYTES);
        try {
            Syscall.STATX.call(
                    number(), scratch.string(""), DONT_SYNC | AT_EMPTY_PATH, STATX_BTIME, scratch.address(at));
        } catch (ErrnoException e) {
            return 0;
        }
        ByteBuffer in = scratch.bytes();
        return (in.getInt(at) & STATX_BTIME) == 0 ? 0 : in.getLong(at + 80) * 1_000_000_000 + in.getInt(at + 88);
    }

    public StatFs statFs() throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int result = scratch.reserve(StatFs.STATFS_BYTES);
        Syscall.FSTATFS.call(number(), scratch.address(result));
        return StatFs.fromStatfs(scratch.bytes(), result);
    }

    public byte[] readlink(Name name) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int result = scratch.reserve(PATH_MAX);
        long length =
                Syscall.READLINKAT.call(number(), scratch.string(name.bytes()), scratch.address(result), PATH_MAX);
        return scratch.toArray(result, (int) length);
    }

    public void access(Name name, int mask) throws ErrnoException {
        Syscall.FACCESSAT.call(number(), CallBuffer.begin().string(name.bytes()), mask);
    }

    /** Visits every entry but "." and "..", from the descriptor's current position. */
    public void list(EntryVisitor visitor) throws IOException {
        try (Dirents entries = new Dirents(DIRENT_BATCH_BYTES)) {
            for (; entries.fill(this); entries.advance()) {
                Dirents.Dirent entry = entries.peek();
                if (entry.name().isValid()) {
                    visitor.visit(entry.name(), entry.type(), entry.inode());
                }
            }
        }
    }

    /** The names in a directory that is known to be small. */
    public List<Name> names() throws IOException {
        List<Name> names = new ArrayList<>();
        try (Fd directory = openDirectory(Name.of("."))) {
            directory.list((name, type, inode) -> names.add(name));
        }
        return names;
    }

    /** Creates a directory; returns false if the name is taken. */
    public boolean mkdir(Name name, int mode) throws ErrnoException {
        try {
            EntryCalls.mkdir(this, name, mode);
            return true;
        } catch (ErrnoException e) {
            if (e.is(Errno.EEXIST)) {
                return false;
            }
            throw e;
        }
    }

    /** Removes a file or a whole tree, without following links. A missing one is no error. */
    public void remove(Name name) throws IOException {
        try {
            boolean directory = stat(name, NOFOLLOW, 0).isDirectory();
            if (directory) {
                try (Fd inside = openDirectory(name)) {
                    for (Name child : inside.names()) {
                        inside.remove(child);
                    }
                }
            }
            unlink(name, directory);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOENT)) {
                throw e;
            }
        }
    }

    public void unlink(Name name, boolean directory) throws ErrnoException {
        Syscall.UNLINKAT.call(number(), CallBuffer.begin().string(name.bytes()), directory ? AT_REMOVEDIR : 0);
    }

    public void rename(Name from, Name to) throws ErrnoException {
        EntryCalls.rename(this, from, this, to, 0);
    }

    /** An extended attribute; empty if the file has none by that name. */
    public byte[] xattr(String name) throws ErrnoException {
        try {
            return XattrCalls.get(this, Name.of(name));
        } catch (ErrnoException e) {
            if (e.is(Errno.ENODATA) || e.is(Errno.EOPNOTSUPP)) {
                return new byte[0];
            }
            throw e;
        }
    }

    /** Sets an extended attribute; an empty value removes it. */
    public void setXattr(String name, byte[] value) throws ErrnoException {
        if (value.length > 0) {
            XattrCalls.set(this, Name.of(name), value, 0);
        } else if (xattr(name).length > 0) {
            XattrCalls.remove(this, Name.of(name));
        }
    }

    public void chmod(int mode) throws ErrnoException {
        Syscall.FCHMOD.call(number(), mode);
    }

    /** An id of -1 leaves that id unchanged. */
    public void chown(int uid, int gid) throws ErrnoException {
        Syscall.FCHOWN.call(number(), uid, gid);
    }

    public void truncate(long length) throws ErrnoException {
        Syscall.FTRUNCATE.call(number(), length);
    }

    public void sync() throws ErrnoException {
        Syscall.FSYNC.call(number());
    }

    /** Sets the file's times to now. */
    public void touch() throws ErrnoException {
        Syscall.UTIMENSAT.call(number());
    }

    /** Turns the kernel's readahead off for this descriptor. */
    public void adviseRandom() throws ErrnoException {
        Syscall.FADVISE64.call(number(), 0, 0, POSIX_FADV_RANDOM);
    }

    /** Drops the file's clean pages from this node's memory. */
    public void dropPages() throws ErrnoException {
        Syscall.FADVISE64.call(number(), 0, 0, POSIX_FADV_DONTNEED);
    }

    /** Whether the kernel says that the byte at an offset is not in memory. Not every filesystem can say. */
    public boolean isOnlyOnDisk(long offset) {
        CallBuffer scratch = CallBuffer.begin();
        int vector = scratch.reserve(16);
        scratch.bytes().putLong(vector, scratch.address(scratch.reserve(1))).putLong(vector + 8, 1);
        try {
            Syscall.PREADV2.call(number(), scratch.address(vector), 1, offset, 0, RWF_NOWAIT);
            return false;
        } catch (ErrnoException e) {
            return e.is(Errno.EAGAIN);
        }
    }

    /** Drops the pages of a range from this node's memory. Dirty pages cannot be dropped, so they are written first. */
    public void writeAndDropPages(long offset, long length) throws ErrnoException {
        Syscall.SYNC_FILE_RANGE.call(number(), offset, length, SYNC_FILE_RANGE_WRITE_AND_WAIT);
        Syscall.FADVISE64.call(number(), offset, length, POSIX_FADV_DONTNEED);
    }

    /** Writes back everything on this file's filesystem. */
    public void syncFilesystem() throws ErrnoException {
        Syscall.SYNCFS.call(number());
    }

    /** Sets O_APPEND, O_DIRECT and the other status flags. */
    public void setStatusFlags(int flags) throws ErrnoException {
        Syscall.FCNTL.call(number(), F_SETFL, flags);
    }

    /** Takes an exclusive {@code flock} that lasts until close; returns false if someone else has it. */
    public boolean tryLock() throws ErrnoException {
        return tryLock(RangeLock.EXCLUSIVE);
    }

    /** As {@link #tryLock()}, with any of {@link RangeLock}'s types. */
    public boolean tryLock(int type) throws ErrnoException {
        int operation = type == RangeLock.SHARED ? LOCK_SH : type == RangeLock.EXCLUSIVE ? LOCK_EX : LOCK_UN;
        try {
            Syscall.FLOCK.call(number(), operation | LOCK_NB);
            return true;
        } catch (ErrnoException e) {
            if (e.is(Errno.EAGAIN)) {
                return false;
            }
            throw e;
        }
    }

    /** Another descriptor of the same open file. */
    public Fd duplicate() throws ErrnoException {
        return new Fd((int) Syscall.FCNTL.call(number(), F_DUPFD_CLOEXEC, 0));
    }

    /** Makes another descriptor number refer to this file. */
    public void duplicateTo(int target) throws ErrnoException {
        Syscall.DUP3.call(number(), target, 0);
    }

    /** Ignores errors. Call {@link WriteCalls#commit} first on a file whose contents someone will rely on. */
    @Override
    public void close() {
        if (markClosed()) {
            Libc.C.close(number);
        }
    }

    private synchronized boolean markClosed() {
        boolean wasOpen = !closed;
        closed = true;
        return wasOpen;
    }
}
