package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.IoAction;
import io.balefs.vfs.ReadOnlyVfs;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Serves a {@link ReadOnlyVfs}. The kernel itself refuses changes, and is told to do without opens. */
final class ReadOnlyDispatcher implements Dispatcher {
    private static final int WANTED =
            Wire.FUSE_ASYNC_DIO | Wire.FUSE_NO_OPEN_SUPPORT | Wire.FUSE_CACHE_SYMLINKS | Wire.FUSE_NO_OPENDIR_SUPPORT;

    private final ReadOnlyVfs vfs;
    private final RequestJournal journal;

    ReadOnlyDispatcher(ReadOnlyVfs vfs, RequestJournal journal) {
        this.vfs = vfs;
        this.journal = journal;
    }

    @Override
    public int dispatch(Request request, Reply reply) throws IOException {
        reply.reset();
        long node = request.node();
        Opcode opcode = request.opcode();
        switch (opcode) {
            case LOOKUP -> reply.entry(vfs.lookup(node, request.name(0)));
            case READ ->
                reply.setLength(vfs.read(node, request.readOffset(), reply.buffer, Reply.BODY, request.readSize()));
            case GETATTR -> reply.attributes(vfs.getattr(node));
            case READDIR, READDIRPLUS -> {
                boolean plus = opcode == Opcode.READDIRPLUS;
                vfs.readdir(node, request.readOffset(), plus, reply.listing(request.readSize(), plus));
            }
            case READLINK -> reply.append(vfs.readlink(node));
            case STATFS -> reply.usage(vfs.statfs());
            case ACCESS -> vfs.access(node, request.u32(Wire.ACCESS_IN__MASK));
            case GETXATTR -> {
                if (!vfs.servesAcls()) {
                    return -Errno.ENOSYS;
                }
                reply.xattr(
                        vfs.getxattr(node, request.name(Wire.GETXATTR_IN__SIZE)),
                        request.u32(Wire.GETXATTR_IN__SIZE_FIELD));
            }
            case OPEN -> {
                return open(reply, Wire.FUSE_NO_OPEN_SUPPORT, Wire.FOPEN_KEEP_CACHE);
            }
            case OPENDIR -> {
                return open(reply, Wire.FUSE_NO_OPENDIR_SUPPORT, 0);
            }
            case INIT -> journal.agree(Handshake.answer(request, WANTED, vfs.servesAcls(), reply));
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

    @Override
    public boolean isCheap(Request request) {
        return request.opcode() == Opcode.IOCTL;
    }

    @Override
    public @Nullable IoAction undoing(Request request, Reply reply) {
        List<Long> nodes = reply.nodesLookedUp(request.opcode());
        return nodes.isEmpty() ? null : () -> nodes.forEach(node -> vfs.forget(node, 1));
    }

    /** Where the kernel can do without opens, one ENOSYS stops them for good. */
    private int open(Reply reply, int optional, int openFlags) {
        if ((journal.agreedFlags() & optional) != 0) {
            return -Errno.ENOSYS;
        }
        reply.opened(0, openFlags);
        return 0;
    }
}
