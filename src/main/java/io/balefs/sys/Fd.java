package io.balefs.sys;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** An open file descriptor, and the calls made on it or, for a directory, relative to it. */
public final class Fd implements AutoCloseable {
    public static final int O_RDONLY = 0;
    public static final int O_WRONLY = 01;
    public static final int O_RDWR = 02;
    public static final int O_CREAT = 0100;
    public static final int O_EXCL = 0200;
    public static final int O_TRUNC = 01000;
    public static final int O_APPEND = 02000;
    public static final int O_NONBLOCK = 04000;
    public static final int O_DIRECT = Host.ARM ? 0200000 : 040000;
    public static final int O_DIRECTORY = Host.ARM ? 040000 : 0200000;
    public static final int O_NOFOLLOW = Host.ARM ? 0100000 : 0400000;
    public static final int O_PATH = 010000000;
    static final int O_CLOEXEC = 02000000;

    /** Flags for {@link #stat(Name, int, int)}. */
    public static final int FOLLOW = 0;

    public static final int NOFOLLOW = 0x100;
    public static final int FORCE_SYNC = 0x2000;

    /** The working directory; absolute paths can be given to it as names. */
    public static final Fd CWD = new Fd(-100);

    public static final Fd STANDARD_OUTPUT = new Fd(1);
    public static final Fd STANDARD_ERROR = new Fd(2);

    /** The name under which a descriptor finds its own file. */
    public static final Name SELF = new Name(new byte[0]);

    private static final int AT_REMOVEDIR = 0x200;
    private static final int AT_EMPTY_PATH = 0x1000;
    private static final int STATX_BASIC_STATS = 0x7FF;
    private static final int STATX_ATIME = 0x20;
    private static final int LOCK_EX_NB = 2 | 4;
    private static final int F_SETFL = 4;
    private static final int POSIX_FADV_RANDOM = 1;
    private static final int POSIX_FADV_DONTNEED = 4;
    private static final int PATH_MAX = 4096;
    private static final int XATTR_BYTES = 65_536;
    private static final int DIRENT_BATCH_BYTES = 256 * 1024;

    private final int number;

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

    public Fd open(Name name, int flags, int mode) throws ErrnoException {
        long path = Scratch.begin().string(name.bytes());
        int opened;
        do {
            opened = Libc.C.openat(number, path, flags | O_CLOEXEC, mode);
        } while (Errno.interrupted(opened));
        return new Fd(opened);
    }

    public Fd openDirectory(Name name) throws ErrnoException {
        return open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
    }

    public int number() {
        return number;
    }

    /** A path to this file for libraries that take only paths, and only in ASCII. */
    public String procPath() {
        return "/proc/self/fd/" + number;
    }

    /** Reads what is available; 0 means the end. */
    public int read(NativeBuffer into, int at, int length) throws ErrnoException {
        long count;
        do {
            count = Libc.C.read(number, into.address(at, length), length);
        } while (Errno.interrupted(count));
        return (int) count;
    }

    /** Writes the whole range. */
    public void write(NativeBuffer from, int at, int length) throws ErrnoException {
        for (int done = 0; done < length; ) {
            long count = Libc.C.write(number, from.address(at + done, length - done), (long) length - done);
            done += Errno.interrupted(count) ? 0 : (int) count;
        }
    }

    /** One {@code pread}, which may be short. */
    public int readAt(long offset, NativeBuffer into, int at, int length) throws ErrnoException {
        long count;
        do {
            count = Libc.C.pread(number, into.address(at, length), length, offset);
        } while (Errno.interrupted(count));
        return (int) count;
    }

    /** Writes the whole range. */
    public void writeAt(long offset, NativeBuffer from, int at, int length) throws ErrnoException {
        for (int done = 0; done < length; ) {
            long count =
                    Libc.C.pwrite(number, from.address(at + done, length - done), (long) length - done, offset + done);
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

    /** This file's attributes without atime. A network client refetches that after every read. */
    public Attributes version(int flags) throws ErrnoException {
        return statx(SELF, flags, STATX_BASIC_STATS & ~STATX_ATIME, 0);
    }

    private Attributes statx(Name name, int flags, int mask, int homeDevice) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        int result = scratch.reserve(Attributes.STATX_BYTES);
        Syscall.STATX.call(number, scratch.string(name.bytes()), flags | AT_EMPTY_PATH, mask, scratch.address(result));
        return Attributes.fromStatx(scratch.bytes(), result, homeDevice);
    }

    public Usage usage() throws ErrnoException {
        Scratch scratch = Scratch.begin();
        int result = scratch.reserve(Usage.STATFS_BYTES);
        Syscall.FSTATFS.call(number, scratch.address(result));
        return Usage.fromStatfs(scratch.bytes(), result);
    }

    public byte[] readlink(Name name) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        int result = scratch.reserve(PATH_MAX);
        long length = Syscall.READLINKAT.call(number, scratch.string(name.bytes()), scratch.address(result), PATH_MAX);
        return scratch.toArray(result, (int) length);
    }

    public void access(Name name, int mask) throws ErrnoException {
        Syscall.FACCESSAT.call(number, Scratch.begin().string(name.bytes()), mask);
    }

    /** Visits every entry but "." and "..", from the descriptor's current position. */
    public void list(EntryVisitor visitor) throws IOException {
        try (NativeBuffer batch = NativeBuffer.allocate(DIRENT_BATCH_BYTES)) {
            ByteBuffer in = batch.bytes();
            long filled;
            while ((filled = Syscall.GETDENTS64.call(number, batch.address(0), batch.capacity())) > 0) {
                // linux_dirent64: u64 inode @0, u16 record length @16, u8 type @18, name @19
                for (int at = 0; at < filled; at += Short.toUnsignedInt(in.getShort(at + 16))) {
                    int length = 0;
                    while (in.get(at + 19 + length) != 0) {
                        length++;
                    }
                    Name name = new Name(batch.toArray(at + 19, length));
                    if (name.isValid()) {
                        visitor.visit(name, in.get(at + 18) << 12, in.getLong(at));
                    }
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
            Syscall.MKDIRAT.call(number, Scratch.begin().string(name.bytes()), mode);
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
        Syscall.UNLINKAT.call(number, Scratch.begin().string(name.bytes()), directory ? AT_REMOVEDIR : 0);
    }

    public void rename(Name from, Name to) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        Syscall.RENAMEAT.call(number, scratch.string(from.bytes()), number, scratch.string(to.bytes()));
    }

    /** An extended attribute; empty if the file has none by that name. It goes by path, which works for O_PATH too. */
    public byte[] xattr(String name) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        long key = scratch.string(name);
        long path = scratch.string(procPath());
        int result = scratch.reserve(0);
        try {
            return scratch.toArray(
                    result, (int) Syscall.GETXATTR.call(path, key, scratch.address(result), XATTR_BYTES));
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
            Scratch scratch = Scratch.begin();
            Syscall.FSETXATTR.call(number, scratch.string(name), scratch.string(value), value.length, 0);
        } else if (xattr(name).length > 0) {
            Syscall.FREMOVEXATTR.call(number, Scratch.begin().string(name));
        }
    }

    public void chmod(int mode) throws ErrnoException {
        Syscall.FCHMOD.call(number, mode);
    }

    /** -1 leaves an id as it is. */
    public void chown(int uid, int gid) throws ErrnoException {
        Syscall.FCHOWN.call(number, uid, gid);
    }

    public void truncate(long length) throws ErrnoException {
        Syscall.FTRUNCATE.call(number, length);
    }

    public void sync() throws ErrnoException {
        Syscall.FSYNC.call(number);
    }

    /** Sets the file's times to now. */
    public void touch() throws ErrnoException {
        Syscall.UTIMENSAT.call(number);
    }

    /** Turns the kernel's readahead off for this descriptor. */
    public void adviseRandom() throws ErrnoException {
        Syscall.FADVISE64.call(number, 0, 0, POSIX_FADV_RANDOM);
    }

    /** Drops the file's clean pages from this node's memory. */
    public void dropPages() throws ErrnoException {
        Syscall.FADVISE64.call(number, 0, 0, POSIX_FADV_DONTNEED);
    }

    /** Writes back everything on this file's filesystem. */
    public void syncFilesystem() throws ErrnoException {
        Syscall.SYNCFS.call(number);
    }

    /** Clears O_DIRECT and the other status flags. */
    public void clearStatusFlags() throws ErrnoException {
        Syscall.FCNTL.call(number, F_SETFL, 0);
    }

    /** Takes an exclusive {@code flock} that lasts until close; returns false if someone else has it. */
    public boolean tryLock() throws ErrnoException {
        try {
            Syscall.FLOCK.call(number, LOCK_EX_NB);
            return true;
        } catch (ErrnoException e) {
            if (e.is(Errno.EAGAIN)) {
                return false;
            }
            throw e;
        }
    }

    /** Makes another descriptor number refer to this file. */
    public void duplicateTo(int target) throws ErrnoException {
        Syscall.DUP3.call(number, target, 0);
    }

    @Override
    public void close() {
        Libc.C.close(number);
    }
}
