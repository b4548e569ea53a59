package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.writable.BufferRange;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * A view of one request from the kernel. Offsets count from the start of the arguments, which follow the header.
 * Reading past the end of the request gives EINVAL.
 *
 * @param memory the native memory that {@code bytes} is a view of, or null for a request on the heap
 * @param memoryOffset where {@code bytes} starts in {@code memory}
 */
record Request(ByteBuffer bytes, int length, @Nullable NativeBuffer memory, int memoryOffset) {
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

    /** Frees a {@link #copy}. Never call this on a view of the journal, which it would unmap. */
    void free() {
        if (memory != null) {
            memory.close();
        }
    }

    Opcode opcode() {
        return Opcode.of(bytes.getInt(Wire.IN_HEADER__OPCODE));
    }

    /** The id that the kernel gave this request, and that its reply must carry. */
    long unique() {
        return bytes.getLong(Wire.IN_HEADER__UNIQUE);
    }

    long node() {
        return bytes.getLong(Wire.IN_HEADER__NODEID);
    }

    /** The id of the caller, which is the application's thread that made the request. */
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

    BufferRange span(int offset, int count) throws ErrnoException {
        if (memory == null) {
            throw new ErrnoException(Errno.EINVAL);
        }
        return new BufferRange(memory, memoryOffset + index(offset, count), count);
    }

    /** Whether this is a READ for the page cache, as opposed to a READ for a caller that uses O_DIRECT. */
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
    interface ForgetVisitor {
        void forget(long node, long lookups);
    }

    /** Visits each node of a FORGET or a BATCH_FORGET. For any other request this does nothing. */
    void forEachForgotten(ForgetVisitor visitor) throws ErrnoException {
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

    /** The mount's max_read keeps reads within a reply; a listing may be shorter than the kernel asked for. */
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
