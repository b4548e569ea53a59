package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.IoAction;
import io.balefs.util.MayRestart;
import io.balefs.vfs.ReadOnlyVfs;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Serves a {@link ReadOnlyVfs}. The kernel itself refuses changes, and is told not to send OPEN and OPENDIR. */
final class ReadOnlyDispatcher implements Dispatcher {
    private static final int WANTED_FLAGS =
            Wire.FUSE_ASYNC_DIO | Wire.FUSE_NO_OPEN_SUPPORT | Wire.FUSE_CACHE_SYMLINKS | Wire.FUSE_NO_OPENDIR_SUPPORT;

    private final ReadOnlyVfs vfs;
    private final RequestJournal journal;

    ReadOnlyDispatcher(ReadOnlyVfs vfs, RequestJournal journal) {
        this.vfs = vfs;
        this.journal = journal;
    }

    @Override
    @MayRestart
    public int dispatch(Request request, Reply reply) throws IOException {
        reply.reset();
        long node = request.node();
        Opcode opcode = request.opcode();
        switch (opcode) {
            case LOOKUP -> reply.entry(vfs.lookup(node, request.name(0)));
            case READ ->
                reply.setLength(vfs.read(
                        node, request.readOffset(), reply.buffer, Reply.BODY, request.readSize(), request.thread()));
            case GETATTR -> reply.attributes(vfs.getattr(node));
            case READDIR, READDIRPLUS -> {
                boolean plus = opcode == Opcode.READDIRPLUS;
                vfs.readdir(node, request.readOffset(), plus, reply.listing(request.readSize(), plus));
            }
            case READLINK -> reply.append(vfs.readlink(node));
            case STATFS -> reply.statFs(vfs.statfs());
            case ACCESS -> vfs.access(node, request.u32(Wire.ACCESS_IN__MASK));
            case GETXATTR -> {
                // After one ENOSYS the kernel stops asking (fuse_getxattr). With any other answer, a node that audits
                // system calls would ask for security.capability at every open (audit_copy_inode).
                if (!vfs.servesAcls()) {
                    return -Errno.ENOSYS;
                }
                reply.xattr(
                        vfs.getxattr(node, request.name(Wire.GETXATTR_IN__SIZE)),
                        request.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            }
            case LISTXATTR -> reply.xattr(vfs.listxattr(node), request.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            case OPEN -> {
                return open(reply, Wire.FUSE_NO_OPEN_SUPPORT, Wire.FOPEN_KEEP_CACHE);
            }
            case OPENDIR -> {
                return open(reply, Wire.FUSE_NO_OPENDIR_SUPPORT, 0);
            }
            case INIT -> journal.agree(Handshake.answer(request, WANTED_FLAGS, vfs.servesAcls(), reply));
            case RELEASE, RELEASEDIR, DESTROY -> {}
            case FORGET, BATCH_FORGET, INTERRUPT -> {
                request.forEachForgotten(vfs::forget);
                return NO_REPLY;
            }
            default -> {
                return -Errno.ENOSYS;
            }
        }
        return 0;
    }

    /** Python's open() calls isatty, and the kernel does not remember an ENOSYS for IOCTL (fuse_send_ioctl). */
    @Override
    public boolean isCheap(Request request) {
        return request.opcode() == Opcode.IOCTL;
    }

    @Override
    public @Nullable IoAction undoAction(Request request, Reply reply) {
        List<Long> nodes = reply.nodesLookedUp(request.opcode());
        return nodes.isEmpty() ? null : () -> nodes.forEach(node -> vfs.forget(node, 1));
    }

    /**
     * If the kernel agreed to {@code noOpenFlag}, one ENOSYS stops this kind of open for the whole mount
     * (fuse_file_open).
     */
    private int open(Reply reply, int noOpenFlag, int openFlags) {
        if ((journal.agreedFlags() & noOpenFlag) != 0) {
            return -Errno.ENOSYS;
        }
        reply.opened(0, openFlags);
        return 0;
    }
}
