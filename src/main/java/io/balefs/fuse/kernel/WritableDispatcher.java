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
import io.balefs.util.MayRestart;
import io.balefs.writable.AttributeOps;
import io.balefs.writable.BufferRange;
import io.balefs.writable.Caller;
import io.balefs.writable.DataOps;
import io.balefs.writable.LockOps;
import io.balefs.writable.OpenOps;
import io.balefs.writable.WritableVfs;
import io.balefs.writable.inode.Handle;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Serves a {@link WritableVfs}. It only decodes arguments and encodes results, and keeps no state of its own. */
final class WritableDispatcher implements Dispatcher {
    /**
     * The source applies the umask and clears set-id bits, as it would for the caller. Without HANDLE_KILLPRIV_V2 the
     * kernel asks for the xattr security.capability before every write. WRITEBACK_CACHE is left out, because it would
     * hold data back and hide other machines' writes.
     */
    private static final int WANTED_FLAGS = Wire.FUSE_POSIX_LOCKS
            | Wire.FUSE_FLOCK_LOCKS
            | Wire.FUSE_BIG_WRITES
            | Wire.FUSE_DONT_MASK
            | Wire.FUSE_HANDLE_KILLPRIV
            | Wire.FUSE_HANDLE_KILLPRIV_V2
            | Wire.FUSE_INIT_EXT;

    private final WritableVfs vfs;
    private final RequestJournal journal;

    /** Whether other users may use the mount, so that each request acts with its caller's credentials. */
    private final boolean shared;

    WritableDispatcher(WritableVfs vfs, RequestJournal journal) {
        this.vfs = vfs;
        this.journal = journal;
        this.shared = vfs.isShared();
    }

    @Override
    @MayRestart
    public int dispatch(Request request, Reply reply) throws IOException {
        reply.reset();
        long node = request.node();
        Opcode opcode = request.opcode();
        Caller caller = new Caller(shared ? request.user() : Credentials.OWN, request.thread());
        switch (opcode) {
            case OPEN, OPENDIR ->
                opened(
                        vfs.openOps.open(node, request.u32(Wire.OPEN_IN__FLAGS), caller),
                        opcode == Opcode.OPENDIR,
                        reply);
            case RELEASE, RELEASEDIR -> vfs.openOps.release(request.u64(Wire.RELEASE_IN__FH));
            case FLUSH ->
                vfs.openOps.flush(node, request.u64(Wire.FLUSH_IN__FH), request.u64(Wire.FLUSH_IN__LOCK_OWNER), caller);
            case LOOKUP -> reply.entry(vfs.lookupOps.lookup(node, request.name(0), caller));
            case READ ->
                reply.setLength(vfs.dataOps.read(
                        node,
                        request.u64(Wire.READ_IN__FH),
                        request.readOffset(),
                        new BufferRange(reply.buffer, Reply.BODY, request.readSize()),
                        caller));
            case GETATTR ->
                reply.attributes(vfs.attributeOps.get(
                        node,
                        has(request.u32(Wire.GETATTR_IN__GETATTR_FLAGS), Wire.FUSE_GETATTR_FH)
                                ? request.u64(Wire.GETATTR_IN__FH)
                                : Handle.NO_ID,
                        caller));
            case READDIR, READDIRPLUS -> {
                boolean plus = opcode == Opcode.READDIRPLUS;
                vfs.directoryOps.read(
                        node,
                        request.u64(Wire.READ_IN__FH),
                        request.readOffset(),
                        plus,
                        reply.listing(request.readSize(), plus),
                        caller);
            }
            case READLINK -> reply.append(vfs.attributeOps.readlink(node, caller));
            case STATFS -> reply.statFs(vfs.attributeOps.statfs());
            case ACCESS -> vfs.attributeOps.access(node, request.u32(Wire.ACCESS_IN__MASK), caller);
            case GETXATTR ->
                reply.xattr(
                        vfs.attributeOps.getXattr(node, request.name(Wire.GETXATTR_IN__SIZE), caller),
                        request.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            case LISTXATTR ->
                reply.xattr(vfs.attributeOps.listXattrs(node, caller), request.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            case GETLK, SETLK, SETLKW -> {
                return lock(request, caller, reply);
            }
            case FORGET, BATCH_FORGET, INTERRUPT -> {
                request.forEachForgotten(vfs.lookupOps::forget);
                return NO_REPLY;
            }
            case INIT -> journal.agree(Handshake.answer(request, WANTED_FLAGS, shared, reply));
            case DESTROY -> {}
            case IOCTL, OTHER -> {
                return -Errno.ENOSYS;
            }
            default -> change(request, caller, reply);
        }
        return 0;
    }

    /** A change is not safe to make twice, so it moves to a thread that may block before it does anything. */
    private void change(Request request, Caller caller, Reply reply) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        long node = request.node();
        switch (request.opcode()) {
            case WRITE -> write(request, caller, reply);
            case CREATE -> {
                OpenOps.Created created = vfs.openOps.create(
                        node,
                        request.name(Wire.CREATE_IN__SIZE),
                        request.u32(Wire.CREATE_IN__FLAGS),
                        request.u32(Wire.CREATE_IN__MODE),
                        request.u32(Wire.CREATE_IN__UMASK),
                        caller);
                reply.entry(created.entry());
                opened(created.opened(), false, reply);
            }
            case SETATTR ->
                reply.attributes(vfs.attributeOps.set(
                        node,
                        has(request.u32(Wire.SETATTR_IN__VALID), Wire.FATTR_FH)
                                ? request.u64(Wire.SETATTR_IN__FH)
                                : Handle.NO_ID,
                        requestedAttributes(request),
                        caller));
            case FSYNC, FSYNCDIR ->
                vfs.dataOps.sync(
                        node,
                        request.u64(Wire.FSYNC_IN__FH),
                        has(request.u32(Wire.FSYNC_IN__FSYNC_FLAGS), Wire.FUSE_FSYNC_FDATASYNC),
                        caller);
            case FALLOCATE ->
                vfs.dataOps.allocate(
                        node,
                        request.u64(Wire.FALLOCATE_IN__FH),
                        request.u32(Wire.FALLOCATE_IN__MODE),
                        request.u64(Wire.FALLOCATE_IN__OFFSET),
                        request.u64(Wire.FALLOCATE_IN__LENGTH),
                        caller);
            case MKDIR ->
                reply.entry(vfs.namespaceOps.mkdir(
                        node,
                        request.name(Wire.MKDIR_IN__SIZE),
                        request.u32(Wire.MKDIR_IN__MODE),
                        request.u32(Wire.MKDIR_IN__UMASK),
                        caller));
            case MKNOD ->
                reply.entry(vfs.namespaceOps.mknod(
                        node,
                        request.name(Wire.MKNOD_IN__SIZE),
                        request.u32(Wire.MKNOD_IN__MODE),
                        request.u32(Wire.MKNOD_IN__RDEV),
                        request.u32(Wire.MKNOD_IN__UMASK),
                        caller));
            case SYMLINK ->
                reply.entry(vfs.namespaceOps.symlink(
                        node,
                        request.name(0),
                        request.name(offsetAfterName(request, 0)).bytes(),
                        caller));
            case LINK ->
                reply.entry(vfs.namespaceOps.link(
                        request.u64(Wire.LINK_IN__OLDNODEID), node, request.name(Wire.LINK_IN__SIZE), caller));
            case UNLINK, RMDIR ->
                vfs.namespaceOps.remove(node, request.name(0), request.opcode() == Opcode.RMDIR, caller);
            case RENAME -> rename(request, Wire.RENAME_IN__SIZE, 0, caller);
            case RENAME2 -> rename(request, Wire.RENAME2_IN__SIZE, request.u32(Wire.RENAME2_IN__FLAGS), caller);
            case SETXATTR ->
                vfs.attributeOps.setXattr(
                        node,
                        request.name(Wire.FUSE_COMPAT_SETXATTR_IN_SIZE),
                        request.array(
                                offsetAfterName(request, Wire.FUSE_COMPAT_SETXATTR_IN_SIZE),
                                request.u32(Wire.SETXATTR_IN__SIZE_FIELD)),
                        request.u32(Wire.SETXATTR_IN__FLAGS),
                        caller);
            case REMOVEXATTR -> vfs.attributeOps.setXattr(node, request.name(0), null, 0, caller);
            default -> throw new IllegalArgumentException(request.opcode() + " is no change");
        }
    }

    private void write(Request request, Caller caller, Reply reply) throws IOException {
        int flags = request.u32(Wire.WRITE_IN__FLAGS);
        DataOps.Kind kind = request.isWriteback()
                ? DataOps.Kind.WRITEBACK
                : has(flags, Fd.O_APPEND) ? DataOps.Kind.APPEND : DataOps.Kind.AT_OFFSET;
        int count = vfs.dataOps.write(
                request.node(),
                request.u64(Wire.WRITE_IN__FH),
                request.u64(Wire.WRITE_IN__OFFSET),
                request.span(Wire.WRITE_IN__SIZE, request.u32(Wire.WRITE_IN__SIZE_FIELD)),
                kind,
                caller);
        reply.bytes().putInt(reply.append(Wire.WRITE_OUT__SIZE) + Wire.WRITE_OUT__SIZE_FIELD, count);
    }

    private void rename(Request request, int namesOffset, int flags, Caller caller) throws IOException {
        vfs.namespaceOps.rename(
                request.node(),
                request.name(namesOffset),
                request.u64(Wire.RENAME_IN__NEWDIR),
                request.name(offsetAfterName(request, namesOffset)),
                flags,
                caller);
    }

    /** The offset just past the NUL that ends the name at {@code offset}. */
    private static int offsetAfterName(Request request, int offset) throws ErrnoException {
        return offset + request.name(offset).bytes().length + 1;
    }

    private static AttributeOps.SetAttr requestedAttributes(Request request) throws ErrnoException {
        int valid = request.u32(Wire.SETATTR_IN__VALID);
        return new AttributeOps.SetAttr(
                has(valid, Wire.FATTR_SIZE) ? request.u64(Wire.SETATTR_IN__SIZE_FIELD) : AttributeOps.UNCHANGED,
                has(valid, Wire.FATTR_MODE) ? request.u32(Wire.SETATTR_IN__MODE) : AttributeOps.UNCHANGED,
                has(valid, Wire.FATTR_UID) ? request.u32(Wire.SETATTR_IN__UID) : AttributeOps.UNCHANGED,
                has(valid, Wire.FATTR_GID) ? request.u32(Wire.SETATTR_IN__GID) : AttributeOps.UNCHANGED,
                time(
                        has(valid, Wire.FATTR_ATIME),
                        has(valid, Wire.FATTR_ATIME_NOW),
                        request.u64(Wire.SETATTR_IN__ATIME),
                        request.u32(Wire.SETATTR_IN__ATIMENSEC)),
                time(
                        has(valid, Wire.FATTR_MTIME),
                        has(valid, Wire.FATTR_MTIME_NOW),
                        request.u64(Wire.SETATTR_IN__MTIME),
                        request.u32(Wire.SETATTR_IN__MTIMENSEC)));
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

    private int lock(Request request, Caller caller, Reply reply) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        LockOps.LockRequest lockRequest = new LockOps.LockRequest(
                request.node(),
                request.u64(Wire.LK_IN__FH),
                request.u64(Wire.LK_IN__OWNER),
                request.opcode() == Opcode.SETLKW,
                caller);
        long start = request.u64(Wire.LK_IN__LK + Wire.FILE_LOCK__START);
        long last = request.u64(Wire.LK_IN__LK + Wire.FILE_LOCK__END);
        RangeLock wanted = new RangeLock(
                request.u32(Wire.LK_IN__LK + Wire.FILE_LOCK__TYPE),
                start,
                last == Long.MAX_VALUE ? 0 : last - start + 1,
                0);
        try {
            if (request.opcode() == Opcode.GETLK) {
                reply.lock(vfs.lockOps.test(lockRequest, wanted));
                return 0;
            }
            boolean granted = has(request.u32(Wire.LK_IN__LK_FLAGS), Wire.FUSE_LK_FLOCK)
                    ? vfs.lockOps.flock(lockRequest, wanted.type())
                    : vfs.lockOps.lock(lockRequest, wanted);
            return granted ? 0 : lockRequest.blocking() ? RETRY_LOCK : -Errno.EAGAIN;
        } catch (ErrnoException e) {
            // Lustre without its flock option gives ENOSYS, and libraries then fall back on lock files. ErrorBoundary
            // would turn a thrown ENOSYS into EIO.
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
            case OPEN -> !vfs.openOps.isPreloadable(request.node());
            default -> false;
        };
    }

    @Override
    public @Nullable IoAction undoAction(Request request, Reply reply) {
        ByteBuffer bytes = reply.bytes();
        List<Long> nodes = reply.nodesLookedUp(request.opcode());
        long handle =
                switch (request.opcode()) {
                    case OPEN, OPENDIR -> bytes.getLong(Reply.BODY + Wire.OPEN_OUT__FH);
                    case CREATE -> bytes.getLong(Reply.BODY + Wire.ENTRY_OUT__SIZE + Wire.OPEN_OUT__FH);
                    default -> Handle.NO_ID;
                };
        if (handle == Handle.NO_ID && nodes.isEmpty()) {
            return null;
        }
        return () -> {
            try {
                if (handle != Handle.NO_ID) {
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
