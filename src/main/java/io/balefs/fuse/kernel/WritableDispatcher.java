package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.IoAction;
import io.balefs.sys.RangeLock;
import io.balefs.util.BlockingPolicy;
import io.balefs.writable.AttributeOps;
import io.balefs.writable.Caller;
import io.balefs.writable.DataOps;
import io.balefs.writable.LockOps;
import io.balefs.writable.OpenOps;
import io.balefs.writable.WritableVfs;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Serves a {@link WritableVfs}. */
final class WritableDispatcher implements Dispatcher {
    /**
     * The source applies the umask and clears set-id bits, as it would for the caller. Without HANDLE_KILLPRIV_V2 the
     * kernel asks for an attribute before every write. WRITEBACK_CACHE would hold data back, and hide other nodes' writes.
     */
    private static final int WANTED = Wire.FUSE_POSIX_LOCKS
            | Wire.FUSE_FLOCK_LOCKS
            | Wire.FUSE_BIG_WRITES
            | Wire.FUSE_DONT_MASK
            | Wire.FUSE_HANDLE_KILLPRIV
            | Wire.FUSE_HANDLE_KILLPRIV_V2
            | Wire.FUSE_INIT_EXT;

    private final WritableVfs vfs;
    private final RequestJournal journal;
    private final boolean shared;

    WritableDispatcher(WritableVfs vfs, RequestJournal journal) {
        this.vfs = vfs;
        this.journal = journal;
        this.shared = vfs.isShared();
    }

    @Override
    public int dispatch(Request in, Reply reply) throws IOException {
        reply.reset();
        long node = in.node();
        Opcode opcode = in.opcode();
        Caller caller = new Caller(shared ? in.user() : Credentials.OWN, in.thread());
        switch (opcode) {
            case OPEN, OPENDIR ->
                opened(vfs.openOps.open(node, in.u32(Wire.OPEN_IN__FLAGS), caller), opcode == Opcode.OPENDIR, reply);
            case RELEASE, RELEASEDIR -> vfs.openOps.release(in.u64(Wire.RELEASE_IN__FH));
            case FLUSH -> vfs.openOps.flush(node, in.u64(Wire.FLUSH_IN__FH), in.u64(Wire.FLUSH_IN__LOCK_OWNER), caller);
            case LOOKUP -> reply.entry(vfs.lookupOps.lookup(node, in.name(0), caller));
            case READ ->
                reply.setLength(vfs.dataOps.read(
                        node,
                        in.u64(Wire.READ_IN__FH),
                        in.readOffset(),
                        new DataOps.Span(reply.buffer, Reply.BODY, in.readSize()),
                        caller));
            case GETATTR ->
                reply.attributes(vfs.attributeOps.get(
                        node,
                        has(in.u32(Wire.GETATTR_IN__GETATTR_FLAGS), Wire.FUSE_GETATTR_FH)
                                ? in.u64(Wire.GETATTR_IN__FH)
                                : 0,
                        caller));
            case READDIR, READDIRPLUS -> {
                boolean plus = opcode == Opcode.READDIRPLUS;
                vfs.directoryOps.read(
                        node,
                        in.u64(Wire.READ_IN__FH),
                        in.readOffset(),
                        plus,
                        reply.listing(in.readSize(), plus),
                        caller);
            }
            case READLINK -> reply.append(vfs.attributeOps.readlink(node, caller));
            case STATFS -> reply.usage(vfs.attributeOps.statfs());
            case ACCESS -> vfs.attributeOps.access(node, in.u32(Wire.ACCESS_IN__MASK), caller);
            case GETXATTR ->
                reply.xattr(
                        vfs.attributeOps.getXattr(node, in.name(Wire.GETXATTR_IN__SIZE), caller),
                        in.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            case LISTXATTR ->
                reply.xattr(vfs.attributeOps.listXattrs(node, caller), in.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            case GETLK, SETLK, SETLKW -> {
                return lock(in, caller, reply);
            }
            case FORGET, BATCH_FORGET, INTERRUPT -> {
                in.forEachForgotten(vfs.lookupOps::forget);
                return NO_REPLY;
            }
            case INIT -> journal.agree(Handshake.answer(in, WANTED, shared, reply));
            case DESTROY -> {}
            case IOCTL, OTHER -> {
                return -Errno.ENOSYS;
            }
            default -> change(in, caller, reply);
        }
        return 0;
    }

    private void change(Request in, Caller caller, Reply reply) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        long node = in.node();
        switch (in.opcode()) {
            case WRITE -> write(in, caller, reply);
            case CREATE -> {
                OpenOps.Created created = vfs.openOps.create(
                        node,
                        in.name(Wire.CREATE_IN__SIZE),
                        in.u32(Wire.CREATE_IN__FLAGS),
                        in.u32(Wire.CREATE_IN__MODE),
                        in.u32(Wire.CREATE_IN__UMASK),
                        caller);
                reply.entry(created.entry());
                opened(created.opened(), false, reply);
            }
            case SETATTR ->
                reply.attributes(vfs.attributeOps.set(
                        node,
                        has(in.u32(Wire.SETATTR_IN__VALID), Wire.FATTR_FH) ? in.u64(Wire.SETATTR_IN__FH) : 0,
                        wish(in),
                        caller));
            case FSYNC, FSYNCDIR ->
                vfs.dataOps.sync(
                        node,
                        in.u64(Wire.FSYNC_IN__FH),
                        has(in.u32(Wire.FSYNC_IN__FSYNC_FLAGS), Wire.FUSE_FSYNC_FDATASYNC),
                        caller);
            case FALLOCATE ->
                vfs.dataOps.allocate(
                        node,
                        in.u64(Wire.FALLOCATE_IN__FH),
                        in.u32(Wire.FALLOCATE_IN__MODE),
                        in.u64(Wire.FALLOCATE_IN__OFFSET),
                        in.u64(Wire.FALLOCATE_IN__LENGTH),
                        caller);
            case MKDIR ->
                reply.entry(vfs.namespaceOps.mkdir(
                        node,
                        in.name(Wire.MKDIR_IN__SIZE),
                        in.u32(Wire.MKDIR_IN__MODE),
                        in.u32(Wire.MKDIR_IN__UMASK),
                        caller));
            case MKNOD ->
                reply.entry(vfs.namespaceOps.mknod(
                        node,
                        in.name(Wire.MKNOD_IN__SIZE),
                        in.u32(Wire.MKNOD_IN__MODE),
                        in.u32(Wire.MKNOD_IN__RDEV),
                        in.u32(Wire.MKNOD_IN__UMASK),
                        caller));
            case SYMLINK ->
                reply.entry(vfs.namespaceOps.symlink(
                        node, in.name(0), in.name(after(in, 0)).bytes(), caller));
            case LINK ->
                reply.entry(vfs.namespaceOps.link(
                        in.u64(Wire.LINK_IN__OLDNODEID), node, in.name(Wire.LINK_IN__SIZE), caller));
            case UNLINK, RMDIR -> vfs.namespaceOps.remove(node, in.name(0), in.opcode() == Opcode.RMDIR, caller);
            case RENAME -> rename(in, Wire.RENAME_IN__SIZE, 0, caller);
            case RENAME2 -> rename(in, Wire.RENAME2_IN__SIZE, in.u32(Wire.RENAME2_IN__FLAGS), caller);
            case SETXATTR ->
                vfs.attributeOps.setXattr(
                        node,
                        in.name(Wire.FUSE_COMPAT_SETXATTR_IN_SIZE),
                        in.array(after(in, Wire.FUSE_COMPAT_SETXATTR_IN_SIZE), in.u32(Wire.SETXATTR_IN__SIZE_FIELD)),
                        in.u32(Wire.SETXATTR_IN__FLAGS),
                        caller);
            case REMOVEXATTR -> vfs.attributeOps.setXattr(node, in.name(0), null, 0, caller);
            default -> throw new IllegalArgumentException(in.opcode() + " is no change");
        }
    }

    private void write(Request in, Caller caller, Reply reply) throws IOException {
        int flags = in.u32(Wire.WRITE_IN__FLAGS);
        DataOps.Kind kind = in.isWriteback()
                ? DataOps.Kind.WRITEBACK
                : has(flags, Fd.O_APPEND) ? DataOps.Kind.APPEND : DataOps.Kind.AT_OFFSET;
        int count = vfs.dataOps.write(
                in.node(),
                in.u64(Wire.WRITE_IN__FH),
                in.u64(Wire.WRITE_IN__OFFSET),
                in.span(Wire.WRITE_IN__SIZE, in.u32(Wire.WRITE_IN__SIZE_FIELD)),
                kind,
                caller);
        reply.bytes().putInt(reply.append(Wire.WRITE_OUT__SIZE) + Wire.WRITE_OUT__SIZE_FIELD, count);
    }

    private void rename(Request in, int names, int flags, Caller caller) throws IOException {
        vfs.namespaceOps.rename(
                in.node(), in.name(names), in.u64(Wire.RENAME_IN__NEWDIR), in.name(after(in, names)), flags, caller);
    }

    /** Where the name at an offset ends. */
    private static int after(Request in, int offset) throws ErrnoException {
        return offset + in.name(offset).bytes().length + 1;
    }

    private static AttributeOps.SetAttr wish(Request in) throws ErrnoException {
        int valid = in.u32(Wire.SETATTR_IN__VALID);
        return new AttributeOps.SetAttr(
                has(valid, Wire.FATTR_SIZE) ? in.u64(Wire.SETATTR_IN__SIZE_FIELD) : AttributeOps.UNCHANGED,
                has(valid, Wire.FATTR_MODE) ? in.u32(Wire.SETATTR_IN__MODE) : AttributeOps.UNCHANGED,
                has(valid, Wire.FATTR_UID) ? in.u32(Wire.SETATTR_IN__UID) : AttributeOps.UNCHANGED,
                has(valid, Wire.FATTR_GID) ? in.u32(Wire.SETATTR_IN__GID) : AttributeOps.UNCHANGED,
                time(
                        has(valid, Wire.FATTR_ATIME),
                        has(valid, Wire.FATTR_ATIME_NOW),
                        in.u64(Wire.SETATTR_IN__ATIME),
                        in.u32(Wire.SETATTR_IN__ATIMENSEC)),
                time(
                        has(valid, Wire.FATTR_MTIME),
                        has(valid, Wire.FATTR_MTIME_NOW),
                        in.u64(Wire.SETATTR_IN__MTIME),
                        in.u32(Wire.SETATTR_IN__MTIMENSEC)));
    }

    private static AttributeOps.Time time(boolean set, boolean now, long seconds, int nanos) {
        return new AttributeOps.Time(seconds, now ? InodeCalls.NOW : set ? nanos : InodeCalls.KEEP);
    }

    private void opened(OpenOps.Opened opened, boolean directory, Reply reply) {
        reply.opened(
                opened.handle(),
                switch (opened.caching()) {
                    case KEEP -> Wire.FOPEN_KEEP_CACHE | (directory ? Wire.FOPEN_CACHE_DIR : Wire.FOPEN_NOFLUSH);
                    case RENEW -> 0;
                    case NONE -> Wire.FOPEN_DIRECT_IO;
                });
    }

    private int lock(Request in, Caller caller, Reply reply) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        LockOps.Claim claim = new LockOps.Claim(
                in.node(), in.u64(Wire.LK_IN__FH), in.u64(Wire.LK_IN__OWNER), in.opcode() == Opcode.SETLKW, caller);
        long start = in.u64(Wire.LK_IN__LK + Wire.FILE_LOCK__START);
        long last = in.u64(Wire.LK_IN__LK + Wire.FILE_LOCK__END);
        RangeLock wanted = new RangeLock(
                in.u32(Wire.LK_IN__LK + Wire.FILE_LOCK__TYPE), start, last == Long.MAX_VALUE ? 0 : last - start + 1, 0);
        try {
            if (in.opcode() == Opcode.GETLK) {
                reply.lock(vfs.lockOps.test(claim, wanted));
                return 0;
            }
            boolean granted = has(in.u32(Wire.LK_IN__LK_FLAGS), Wire.FUSE_LK_FLOCK)
                    ? vfs.lockOps.flock(claim, wanted.type())
                    : vfs.lockOps.lock(claim, wanted);
            return granted ? 0 : claim.patient() ? AGAIN : -Errno.EAGAIN;
        } catch (ErrnoException e) {
            // Lustre without its flock option says this, and libraries then fall back on lock files.
            if (e.is(Errno.ENOSYS)) {
                return -Errno.ENOSYS;
            }
            throw e;
        }
    }

    @Override
    public boolean isCheap(Request request) {
        return switch (request.opcode()) {
            case RELEASE, IOCTL, GETATTR -> true;
            case OPEN -> !vfs.openOps.isUnread(request.node());
            default -> false;
        };
    }

    @Override
    public @Nullable IoAction undoing(Request request, Reply reply) {
        ByteBuffer bytes = reply.bytes();
        List<Long> nodes = reply.nodesLookedUp(request.opcode());
        long handle =
                switch (request.opcode()) {
                    case OPEN, OPENDIR -> bytes.getLong(Reply.BODY + Wire.OPEN_OUT__FH);
                    case CREATE -> bytes.getLong(Reply.BODY + Wire.ENTRY_OUT__SIZE + Wire.OPEN_OUT__FH);
                    default -> 0;
                };
        if (handle == 0 && nodes.isEmpty()) {
            return null;
        }
        return () -> {
            try {
                if (handle != 0) {
                    vfs.openOps.release(handle);
                }
            } finally {
                nodes.forEach(node -> vfs.lookupOps.forget(node, 1));
            }
        };
    }

    private static boolean has(int flags, int flag) {
        return (flags & flag) != 0;
    }
}
