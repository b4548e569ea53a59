package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.writable.DataOps;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * A view of one request from the kernel. Offsets count from its arguments, and one beyond its end gives EINVAL.
 *
 * @param memory what {@code bytes} is a view of, from {@code at} on; null for a copy on the heap
 */
record Request(ByteBuffer bytes, int length, @Nullable NativeBuffer memory, int at) {
    private static final int ARGUMENTS = Wire.IN_HEADER__SIZE;

    static Request of(ByteBuffer whole) {
        return new Request(whole.order(ByteOrder.LITTLE_ENDIAN), whole.capacity(), null, 0);
    }

    /** A copy that outlasts the reader's slot. A write's data has to stay in native memory. */
    Request copy() {
        NativeBuffer own = opcode() == Opcode.WRITE ? NativeBuffer.allocate(length) : null;
        ByteBuffer target =
                own != null ? own.bytes() : ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
        return new Request(target.put(0, bytes, 0, length), length, own, 0);
    }

    /** Only for a copy. */
    void free() {
        if (memory != null) {
            memory.close();
        }
    }

    Opcode opcode() {
        return Opcode.of(bytes.getInt(Wire.IN_HEADER__OPCODE));
    }

    long unique() {
        return bytes.getLong(Wire.IN_HEADER__UNIQUE);
    }

    long node() {
        return bytes.getLong(Wire.IN_HEADER__NODEID);
    }

    int thread() {
        return bytes.getInt(Wire.IN_HEADER__PID);
    }

    Credentials user() {
        int uid = bytes.getInt(Wire.IN_HEADER__UID);
        int gid = bytes.getInt(Wire.IN_HEADER__GID);
        return uid == Credentials.OWN.uid() && gid == Credentials.OWN.gid()
                ? Credentials.OWN
                : new Credentials(uid, gid, thread());
    }

    int u32(int offset) throws ErrnoException {
        return bytes.getInt(index(offset, Integer.BYTES));
    }

    long u64(int offset) throws ErrnoException {
        return bytes.getLong(index(offset, Long.BYTES));
    }

    byte[] array(int offset, int count) throws ErrnoException {
        int from = index(offset, count);
        byte[] copy = new byte[count];
        bytes.get(from, copy);
        return copy;
    }

    /** The text up to the next NUL. */
    Name name(int offset) throws ErrnoException {
        int count = 0;
        while (bytes.get(index(offset + count, 1)) != 0) {
            count++;
        }
        return new Name(array(offset, count));
    }

    DataOps.Span span(int offset, int count) throws ErrnoException {
        if (memory == null) {
            throw new ErrnoException(Errno.EINVAL);
        }
        return new DataOps.Span(memory, at + index(offset, count), count);
    }

    /** Whether this is a READ for the page cache, as opposed to one for a caller that uses O_DIRECT. */
    boolean fillsPageCache() {
        return opcode() == Opcode.READ && !hasFlag(Wire.READ_IN__FLAGS, Fd.O_DIRECT);
    }

    /** For a WRITE, whether the kernel is writing back the pages of a shared mapping. */
    boolean isWriteback() {
        return hasFlag(Wire.WRITE_IN__WRITE_FLAGS, Wire.FUSE_WRITE_CACHE);
    }

    private boolean hasFlag(int offset, int flag) {
        return ARGUMENTS + offset + Integer.BYTES <= length && (bytes.getInt(ARGUMENTS + offset) & flag) != 0;
    }

    /** Receives a node, and how many of its lookups the kernel has forgotten. */
    interface Forgetter {
        void forget(long node, long lookups);
    }

    /** Visits what a FORGET or a BATCH_FORGET names. Any other request names nothing. */
    void forEachForgotten(Forgetter visitor) throws ErrnoException {
        if (opcode() == Opcode.FORGET) {
            visitor.forget(node(), u64(Wire.FORGET_IN__NLOOKUP));
        } else if (opcode() == Opcode.BATCH_FORGET) {
            for (int i = 0; i < u32(Wire.BATCH_FORGET_IN__COUNT); i++) {
                int at = Wire.BATCH_FORGET_IN__SIZE + i * Wire.FORGET_ONE__SIZE;
                visitor.forget(u64(at + Wire.FORGET_ONE__NODEID), u64(at + Wire.FORGET_ONE__NLOOKUP));
            }
        }
    }

    long readOffset() throws ErrnoException {
        return u64(Wire.READ_IN__OFFSET);
    }

    /** The mount's max_read keeps reads within a reply; a larger listing can simply be short. */
    int readSize() throws ErrnoException {
        return (int) Math.min(Reply.MAX_BODY_BYTES, Integer.toUnsignedLong(u32(Wire.READ_IN__SIZE_FIELD)));
    }

    private int index(int offset, int count) throws ErrnoException {
        if (count < 0 || count > length - ARGUMENTS - offset) {
            throw new ErrnoException(Errno.EINVAL);
        }
        return ARGUMENTS + offset;
    }
}
