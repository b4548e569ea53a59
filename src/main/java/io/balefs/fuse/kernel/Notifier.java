package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Reply;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Warnings;
import io.balefs.vfs.KernelCache;
import io.balefs.writable.DataOps;
import io.balefs.writable.PageCache;
import java.util.Arrays;

/** Sends the kernel invalidations and data. Each thread has a buffer for these alone, since it may be building a reply. */
public final class Notifier implements KernelCache, PageCache {
    private static final ThreadLocal<Reply> MESSAGE = ThreadLocal.withInitial(Reply::new);
    private static final ThreadLocal<Reply> DATA = ThreadLocal.withInitial(Reply::new);

    private final Fd device;
    private final RequestJournal journal;
    private final Warnings warnings;

    public Notifier(KernelTransport.Connection connection, Warnings warnings) {
        this.device = connection.device();
        this.journal = connection.journal();
        this.warnings = warnings;
    }

    @Override
    public boolean dropNode(long id, boolean withPages) {
        return invalidate(id, withPages ? 0 : -1, 0);
    }

    @Override
    public void drop(long node, long offset, long length) {
        invalidate(node, offset, length);
    }

    /** A negative offset spares the pages, and length 0 reaches to the end. */
    private boolean invalidate(long id, long offset, long length) {
        Reply message = MESSAGE.get();
        message.reset();
        int at = message.append(Wire.NOTIFY_INVAL_INODE_OUT__SIZE);
        message.bytes()
                .putLong(at + Wire.NOTIFY_INVAL_INODE_OUT__INO, id)
                .putLong(at + Wire.NOTIFY_INVAL_INODE_OUT__OFF, offset)
                .putLong(at + Wire.NOTIFY_INVAL_INODE_OUT__LEN, length);
        return send(message, Wire.FUSE_NOTIFY_INVAL_INODE);
    }

    @Override
    public void dropName(long directory, Name name) {
        Reply message = MESSAGE.get();
        message.reset();
        int at = message.append(Wire.NOTIFY_INVAL_ENTRY_OUT__SIZE);
        message.bytes()
                .putLong(at + Wire.NOTIFY_INVAL_ENTRY_OUT__PARENT, directory)
                .putInt(at + Wire.NOTIFY_INVAL_ENTRY_OUT__NAMELEN, name.bytes().length);
        message.append(Arrays.copyOf(name.bytes(), name.bytes().length + 1));
        send(message, Wire.FUSE_NOTIFY_INVAL_ENTRY);
    }

    @Override
    public boolean canMapUncachedFiles() {
        return Handshake.allowsMappingDirectFiles(journal.agreedFlags());
    }

    @Override
    public boolean canStore() {
        return KernelFeatures.STORES_SAFELY;
    }

    @Override
    public DataOps.Span room() {
        return new DataOps.Span(DATA.get().buffer, Reply.BODY + Wire.NOTIFY_STORE_OUT__SIZE, MAX_BYTES);
    }

    @Override
    public void store(long node, int count) {
        Reply message = DATA.get();
        message.reset();
        int at = message.append(Wire.NOTIFY_STORE_OUT__SIZE);
        message.bytes()
                .putLong(at + Wire.NOTIFY_STORE_OUT__NODEID, node)
                .putInt(at + Wire.NOTIFY_STORE_OUT__SIZE_FIELD, count);
        message.setLength(Wire.NOTIFY_STORE_OUT__SIZE + count);
        send(message, Wire.FUSE_NOTIFY_STORE);
    }

    private boolean send(Reply message, int kind) {
        try {
            return message.send(device, 0, kind);
        } catch (ErrnoException e) {
            // Once the mount is gone the kernel says EINVAL, and has nothing to forget.
            if (!e.is(Errno.EINVAL)) {
                warnings.warn("kernel", "the kernel refused a notification: " + e.getMessage());
            }
            return false;
        }
    }
}
