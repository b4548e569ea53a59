package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import io.balefs.sys.Syscall;
import io.balefs.util.Installation;
import io.balefs.util.Subprocess;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.KernelCache;
import io.balefs.writable.BufferRange;
import io.balefs.writable.PageCache;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.List;

/**
 * Tells the kernel to drop what it has cached, and stores data in its page cache. Any thread may call. Once the
 * transport has been stopped, every notification is discarded.
 *
 * <p>A thread may be in the middle of building a reply, so notifications have buffers of their own. The buffers belong
 * to the thread and not to a mount, and the garbage collector frees them after the thread has ended.
 */
public final class Notifier implements KernelCache, PageCache {
    /** The offset of the flags in fuse_notify_inval_entry_out. The headers of Linux before 6.2 call the field padding. */
    private static final int INVAL_ENTRY_FLAGS = 12;

    private static final int SEEK_SET = 0;
    private static final ThreadLocal<Reply> MESSAGE = ThreadLocal.withInitial(Reply::new);
    private static final ThreadLocal<Reply> DATA = ThreadLocal.withInitial(Reply::new);

    private final KernelConnection connection;
    private final Warnings warnings;

    public Notifier(KernelConnection connection, Warnings warnings) {
        this.connection = connection;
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

    /** A negative offset drops only the attributes, and a length of 0 reaches to the end (fuse_reverse_inval_inode). */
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
        send(invalidation(directory, name, 0), Wire.FUSE_NOTIFY_INVAL_ENTRY);
    }

    /**
     * Each notification waits, unkillably, for the requests that hold the directory's lock (fuse_reverse_inval_entry). A
     * daemon that crashed in such a wait could neither end nor answer those requests, so a helper process does the waiting.
     */
    @Override
    public void expireNames(List<NameIn> names) throws InterruptedIOException {
        if (!names.isEmpty() && !expireInHelper(names)) {
            names.forEach(entry -> send(expiry(entry), Wire.FUSE_NOTIFY_INVAL_ENTRY));
        }
    }

    /** Returns false if the helper could not be started or did not finish, as under a limit on processes. */
    private boolean expireInHelper(List<NameIn> names) throws InterruptedIOException {
        try (Fd messages = Fd.memoryFile("balefs-notifications")) {
            OutputStream out = new BufferedOutputStream(FdStreams.output(messages));
            for (NameIn entry : names) {
                out.write(expiry(entry).toNotification(Wire.FUSE_NOTIFY_INVAL_ENTRY));
            }
            out.flush();
            Syscall.LSEEK.call(messages.number(), 0, SEEK_SET);
            try (Subprocess helper =
                    connection.lendDevice(device -> Installation.startHelper("notify", messages, device))) {
                return helper.await() == 0;
            }
        } catch (InterruptedIOException e) {
            throw e;
        } catch (IOException e) {
            return false;
        }
    }

    private static Reply expiry(NameIn entry) {
        return invalidation(entry.directory(), entry.name(), KernelFeatures.EXPIRE_ONLY);
    }

    private static Reply invalidation(long directory, Name name, int flags) {
        Reply message = MESSAGE.get();
        message.reset();
        int at = message.append(Wire.NOTIFY_INVAL_ENTRY_OUT__SIZE);
        message.bytes()
                .putLong(at + Wire.NOTIFY_INVAL_ENTRY_OUT__PARENT, directory)
                .putInt(at + Wire.NOTIFY_INVAL_ENTRY_OUT__NAMELEN, name.bytes().length)
                .putInt(at + INVAL_ENTRY_FLAGS, flags);
        message.append(Arrays.copyOf(name.bytes(), name.bytes().length + 1));
        return message;
    }

    @Override
    public boolean canMapUncachedFiles() {
        return Handshake.allowsMappingDirectFiles(connection.journal().agreedFlags());
    }

    @Override
    public boolean canStore() {
        return connection.canStorePages();
    }

    @Override
    public BufferRange storeBuffer() {
        return new BufferRange(DATA.get().buffer, Reply.BODY + Wire.NOTIFY_STORE_OUT__SIZE, MAX_BYTES);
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
            return connection.sendNotification(message, kind);
        } catch (ErrnoException e) {
            // Once the mount is gone the kernel says EINVAL, and has nothing to forget.
            if (!e.is(Errno.EINVAL)) {
                warnings.warn("kernel", "the kernel refused a notification: " + e.getMessage());
            }
            return false;
        }
    }
}
