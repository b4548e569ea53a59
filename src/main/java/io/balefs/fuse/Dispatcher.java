package io.balefs.fuse;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.vfs.Vfs;
import java.io.IOException;
import java.nio.ByteBuffer;

/** Translates the kernel's requests into calls on the {@link Vfs}, and their results into replies. */
final class Dispatcher {
    /** The result of a request that the kernel expects no answer to. */
    static final int NO_REPLY = 1;

    private static final int ARGUMENTS = Wire.IN_HEADER__SIZE;
    private static final short MAX_BACKGROUND = 256;
    private static final short MAX_PAGES = 256;

    /** AUTO_INVAL_DATA is what makes the kernel look at a directory's age before it reuses a cached listing. */
    private static final int WANTED = Wire.FUSE_ASYNC_READ
            | Wire.FUSE_AUTO_INVAL_DATA
            | Wire.FUSE_DO_READDIRPLUS
            | Wire.FUSE_ASYNC_DIO
            | Wire.FUSE_NO_OPEN_SUPPORT
            | Wire.FUSE_PARALLEL_DIROPS
            | Wire.FUSE_MAX_PAGES
            | Wire.FUSE_CACHE_SYMLINKS
            | Wire.FUSE_NO_OPENDIR_SUPPORT;

    private final Vfs vfs;
    private final Journal journal;

    Dispatcher(Vfs vfs, Journal journal) {
        this.vfs = vfs;
        this.journal = journal;
    }

    /** Builds the reply to the request in the first {@code length} bytes. Returns 0, a negated errno or NO_REPLY. */
    int dispatch(Opcode opcode, ByteBuffer request, int length, Reply reply) throws IOException {
        reply.reset();
        if (length < ARGUMENTS + leastArgumentBytes(opcode)) {
            throw new ErrnoException(Errno.EINVAL);
        }
        long node = request.getLong(Wire.IN_HEADER__NODEID);
        switch (opcode) {
            case LOOKUP -> reply.entry(vfs.lookup(node, name(request, ARGUMENTS, length)));
            case READ -> reply.setLength(vfs.read(node, offset(request), reply.buffer, Reply.BODY, size(request)));
            case GETATTR -> reply.attributes(vfs.getattr(node));
            case READDIR, READDIRPLUS ->
                vfs.readdir(node, offset(request), reply.listing(size(request), opcode == Opcode.READDIRPLUS));
            case READLINK -> reply.append(vfs.readlink(node));
            case STATFS -> reply.usage(vfs.statfs());
            case ACCESS -> vfs.access(node, request.getInt(ARGUMENTS + Wire.ACCESS_IN__MASK));
            case GETXATTR -> {
                if (!vfs.servesAcls()) {
                    return -Errno.ENOSYS;
                }
                attribute(
                        vfs.getxattr(node, name(request, ARGUMENTS + Wire.GETXATTR_IN__SIZE, length)),
                        request.getInt(ARGUMENTS + Wire.GETXATTR_IN__SIZE_FIELD),
                        reply);
            }
            case OPEN -> {
                return open(reply, Wire.FUSE_NO_OPEN_SUPPORT, Wire.FOPEN_KEEP_CACHE);
            }
            case OPENDIR -> {
                return open(reply, Wire.FUSE_NO_OPENDIR_SUPPORT, 0);
            }
            case INIT -> init(request, reply);
            case RELEASE, RELEASEDIR, DESTROY -> {}
            // Ids resolve from durable state, so there are no lookup counts to keep.
            case FORGET, BATCH_FORGET, INTERRUPT -> {
                return NO_REPLY;
            }
            case IOCTL, OTHER -> {
                return -Errno.ENOSYS;
            }
        }
        return 0;
    }

    private static int leastArgumentBytes(Opcode opcode) {
        return switch (opcode) {
            case READ, READDIR, READDIRPLUS -> Wire.READ_IN__SIZE_FIELD + Integer.BYTES;
            case INIT -> Wire.INIT_IN__FLAGS + Integer.BYTES;
            case ACCESS -> Integer.BYTES;
            case GETXATTR -> Wire.GETXATTR_IN__SIZE;
            default -> 0;
        };
    }

    /** Where the kernel can do without opens, one ENOSYS stops them for good. */
    private int open(Reply reply, int optional, int openFlags) {
        if ((journal.agreedFlags() & optional) != 0) {
            return -Errno.ENOSYS;
        }
        reply.bytes().putInt(reply.append(Wire.OPEN_OUT__SIZE) + Wire.OPEN_OUT__OPEN_FLAGS, openFlags);
        return 0;
    }

    private void init(ByteBuffer request, Reply reply) throws ErrnoException {
        if (request.getInt(ARGUMENTS + Wire.INIT_IN__MAJOR) < Wire.MAJOR) {
            throw new ErrnoException(Errno.EPROTO);
        }
        int agreed = request.getInt(ARGUMENTS + Wire.INIT_IN__FLAGS)
                & (WANTED | (vfs.servesAcls() ? Wire.FUSE_POSIX_ACL : 0));
        if (vfs.servesAcls() && (agreed & Wire.FUSE_POSIX_ACL) == 0) {
            throw new ErrnoException(Errno.EPROTO);
        }
        journal.agree(agreed);
        int at = reply.append(Wire.INIT_OUT__SIZE);
        reply.bytes()
                .putInt(at + Wire.INIT_OUT__MAJOR, Wire.MAJOR)
                .putInt(at + Wire.INIT_OUT__MINOR, Wire.MINOR)
                .putInt(at + Wire.INIT_OUT__MAX_READAHEAD, request.getInt(ARGUMENTS + Wire.INIT_IN__MAX_READAHEAD))
                .putInt(at + Wire.INIT_OUT__FLAGS, agreed)
                .putShort(at + Wire.INIT_OUT__MAX_BACKGROUND, MAX_BACKGROUND)
                .putShort(at + Wire.INIT_OUT__CONGESTION_THRESHOLD, MAX_BACKGROUND)
                .putInt(at + Wire.INIT_OUT__MAX_WRITE, NativeBuffer.PAGE_BYTES)
                .putInt(at + Wire.INIT_OUT__TIME_GRAN, 1)
                .putShort(at + Wire.INIT_OUT__MAX_PAGES, MAX_PAGES);
    }

    /** A caller that gives no room is asking how much it needs. */
    private static void attribute(byte[] value, int room, Reply reply) throws ErrnoException {
        if (room == 0) {
            reply.bytes().putInt(reply.append(Wire.GETXATTR_OUT__SIZE) + Wire.GETXATTR_OUT__SIZE_FIELD, value.length);
        } else if (value.length > room) {
            throw new ErrnoException(Errno.ERANGE);
        } else {
            reply.append(value);
        }
    }

    /** The name that ends a request. */
    private static Name name(ByteBuffer request, int at, int length) {
        byte[] bytes = new byte[Math.max(0, length - at - 1)];
        request.get(at, bytes);
        return new Name(bytes);
    }

    private static long offset(ByteBuffer request) {
        return request.getLong(ARGUMENTS + Wire.READ_IN__OFFSET);
    }

    /** The mount's max_read keeps reads within the buffer; a larger listing can simply be short. */
    private static int size(ByteBuffer request) {
        return (int) Math.min(
                Reply.MOST_BODY_BYTES, Integer.toUnsignedLong(request.getInt(ARGUMENTS + Wire.READ_IN__SIZE_FIELD)));
    }
}
