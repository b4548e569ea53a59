package io.balefs.fuse.kernel;

import io.balefs.fuse.KernelMountOptions;
import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.RangeLock;
import io.balefs.sys.StatFs;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One thread's buffer for messages to the kernel. A message is built with {@link #reset}, calls that append to the
 * body, and {@link #send}. The body starts on a page boundary, so that an O_DIRECT read of the source can land in it.
 * The header is written just before the body, so that one {@code write} sends both.
 */
final class Reply implements DirectorySink, AutoCloseable {
    static final int MAX_BODY_BYTES = KernelMountOptions.MAX_READ_BYTES;
    static final int BODY = NativeBuffer.SYSTEM_PAGE_BYTES;

    private static final int HEADER = BODY - Wire.OUT_HEADER__SIZE;
    private static final long NANOS_PER_SECOND = 1_000_000_000;

    final NativeBuffer buffer = NativeBuffer.allocate(BODY + MAX_BODY_BYTES + 2 * Vfs.READ_SLACK_BYTES);
    private final ByteBuffer out = buffer.bytes();
    private int length;
    private int listingLimitBytes;

    /** The bytes before each directory entry: a fuse_entry_out for READDIRPLUS, and none for READDIR. */
    private int listingPrefixBytes;

    void reset() {
        length = 0;
    }

    /** Takes this many bytes already written at {@link #BODY} as the body. */
    void setLength(int bytes) {
        length = bytes;
    }

    /** Appends zeroed space, whose size must be a multiple of 8, and returns its index in {@link #bytes}. */
    int append(int bytes) {
        int at = BODY + length;
        for (int i = 0; i < bytes; i += Long.BYTES) {
            out.putLong(at + i, 0);
        }
        length += bytes;
        return at;
    }

    void append(byte[] bytes) {
        out.put(BODY + length, bytes);
        length += bytes.length;
    }

    ByteBuffer bytes() {
        return out;
    }

    void entry(Entry entry) {
        int at = append(Wire.ENTRY_OUT__SIZE);
        out.putLong(at + Wire.ENTRY_OUT__NODEID, entry.id());
        timeout(at + Wire.ENTRY_OUT__ENTRY_VALID, at + Wire.ENTRY_OUT__ENTRY_VALID_NSEC, entry.nameTtlNanos());
        timeout(at + Wire.ENTRY_OUT__ATTR_VALID, at + Wire.ENTRY_OUT__ATTR_VALID_NSEC, entry.attributesTtlNanos());
        putAttributes(at + Wire.ENTRY_OUT__ATTR, entry);
    }

    void attributes(Entry entry) {
        int at = append(Wire.ATTR_OUT__SIZE);
        timeout(at + Wire.ATTR_OUT__ATTR_VALID, at + Wire.ATTR_OUT__ATTR_VALID_NSEC, entry.attributesTtlNanos());
        putAttributes(at + Wire.ATTR_OUT__ATTR, entry);
    }

    private void timeout(int secondsAt, int nanosAt, long nanos) {
        out.putLong(secondsAt, nanos / NANOS_PER_SECOND).putInt(nanosAt, (int) (nanos % NANOS_PER_SECOND));
    }

    private void putAttributes(int at, Entry entry) {
        Attributes file = entry.attributes();
        out.putLong(at + Wire.ATTR__INO, entry.inode());
        out.putLong(at + Wire.ATTR__SIZE_FIELD, entry.size());
        out.putLong(at + Wire.ATTR__BLOCKS, file.blocks());
        out.putLong(at + Wire.ATTR__ATIME, file.atime()).putInt(at + Wire.ATTR__ATIMENSEC, file.atimeNsec());
        out.putLong(at + Wire.ATTR__MTIME, file.mtime()).putInt(at + Wire.ATTR__MTIMENSEC, file.mtimeNsec());
        out.putLong(at + Wire.ATTR__CTIME, file.ctime()).putInt(at + Wire.ATTR__CTIMENSEC, file.ctimeNsec());
        out.putInt(at + Wire.ATTR__MODE, file.mode());
        out.putInt(at + Wire.ATTR__NLINK, file.links());
        out.putInt(at + Wire.ATTR__UID, file.uid());
        out.putInt(at + Wire.ATTR__GID, file.gid());
        out.putInt(at + Wire.ATTR__RDEV, file.rdev());
        out.putInt(at + Wire.ATTR__BLKSIZE, file.blockSize());
    }

    void opened(long handle, int flags) {
        int at = append(Wire.OPEN_OUT__SIZE);
        out.putLong(at + Wire.OPEN_OUT__FH, handle)
                .putInt(at + Wire.OPEN_OUT__OPEN_FLAGS, flags & KernelFeatures.OPEN_FLAGS);
    }

    /** A caller that gives a size of 0 is asking how large the value is. */
    void xattr(byte[] value, int maxBytes) throws ErrnoException {
        if (maxBytes == 0) {
            out.putInt(append(Wire.GETXATTR_OUT__SIZE) + Wire.GETXATTR_OUT__SIZE_FIELD, value.length);
        } else if (value.length > maxBytes) {
            throw new ErrnoException(Errno.ERANGE);
        } else {
            append(value);
        }
    }

    void lock(RangeLock lock) {
        int at = append(Wire.FILE_LOCK__SIZE);
        out.putLong(at + Wire.FILE_LOCK__START, lock.start()).putInt(at + Wire.FILE_LOCK__TYPE, lock.type());
        out.putLong(at + Wire.FILE_LOCK__END, lock.length() == 0 ? Long.MAX_VALUE : lock.start() + lock.length() - 1);
    }

    void statFs(StatFs stats) {
        int at = append(Wire.KSTATFS__SIZE);
        out.putLong(at + Wire.KSTATFS__BLOCKS, stats.blocks());
        out.putLong(at + Wire.KSTATFS__BFREE, stats.freeBlocks());
        out.putLong(at + Wire.KSTATFS__BAVAIL, stats.availableBlocks());
        out.putLong(at + Wire.KSTATFS__FILES, stats.files());
        out.putLong(at + Wire.KSTATFS__FFREE, stats.freeFiles());
        out.putInt(at + Wire.KSTATFS__BSIZE, (int) stats.blockBytes());
        out.putInt(at + Wire.KSTATFS__NAMELEN, (int) stats.nameBytes());
        out.putInt(at + Wire.KSTATFS__FRSIZE, (int) stats.fragmentBytes());
    }

    /** Prepares to receive directory entries, each after its attributes if {@code plus}. */
    DirectorySink listing(int limitBytes, boolean plus) {
        listingLimitBytes = limitBytes;
        listingPrefixBytes = plus ? Wire.ENTRY_OUT__SIZE : 0;
        return this;
    }

    @Override
    public boolean fits(Name name) {
        return length + listingPrefixBytes + direntBytes(name) <= listingLimitBytes;
    }

    @Override
    public void add(Name name, long cookie, int type, long inode, @Nullable Entry entry) {
        if (entry != null && listingPrefixBytes > 0) {
            entry(entry);
        } else {
            append(listingPrefixBytes); // The zeroed node id tells the kernel that this entry has no attributes.
        }
        int at = append(direntBytes(name));
        // readdir(3) skips entries with inode 0 in older C libraries.
        out.putLong(at + Wire.DIRENT__INO, inode == 0 ? cookie : inode).putLong(at + Wire.DIRENT__OFF, cookie);
        out.putInt(at + Wire.DIRENT__NAMELEN, name.bytes().length).putInt(at + Wire.DIRENT__TYPE, type >> 12);
        out.put(at + Wire.DIRENT__NAME, name.bytes());
    }

    /**
     * The node id of each entry for which the kernel counts a lookup when it takes this reply. An id of 0 stands for no
     * entry.
     */
    List<Long> nodesLookedUp(Opcode request) {
        return switch (request) {
            case LOOKUP, CREATE, MKDIR, MKNOD, SYMLINK, LINK -> List.of(out.getLong(BODY + Wire.ENTRY_OUT__NODEID));
            case READDIRPLUS -> listedNodes();
            default -> List.of();
        };
    }

    private List<Long> listedNodes() {
        List<Long> nodes = new ArrayList<>();
        for (int at = BODY; at < BODY + length; ) {
            nodes.add(out.getLong(at + Wire.ENTRY_OUT__NODEID));
            at += Wire.ENTRY_OUT__SIZE;
            at += direntBytes(out.getInt(at + Wire.DIRENT__NAMELEN));
        }
        return nodes;
    }

    private static int direntBytes(Name name) {
        return direntBytes(name.bytes().length);
    }

    private static int direntBytes(int nameBytes) {
        return (Wire.DIRENT__NAME + nameBytes + 7) & ~7;
    }

    /**
     * Sends the message. Returns false if the kernel has no use for it: the request was withdrawn, the node is not
     * cached, or the mount is gone.
     *
     * @param code 0, a negated errno, or with {@code unique} 0 the kind of notification
     */
    boolean send(Fd device, long unique, int code) throws ErrnoException {
        int total = writeHeader(unique, code);
        try {
            device.write(buffer, HEADER, total);
            return true;
        } catch (ErrnoException e) {
            if (e.isAbsent() || e.is(Errno.ENODEV)) {
                return false;
            }
            throw e;
        }
    }

    /** The message as the bytes of a notification, for another process to send. */
    byte[] toNotification(int kind) {
        return buffer.toArray(HEADER, writeHeader(0, kind));
    }

    /** Returns the length of the message with its header. */
    private int writeHeader(long unique, int code) {
        int total = Wire.OUT_HEADER__SIZE + (code < 0 ? 0 : length);
        out.putInt(HEADER + Wire.OUT_HEADER__LEN, total);
        out.putInt(HEADER + Wire.OUT_HEADER__ERROR, code);
        out.putLong(HEADER + Wire.OUT_HEADER__UNIQUE, unique);
        return total;
    }

    @Override
    public void close() {
        buffer.close();
    }
}
