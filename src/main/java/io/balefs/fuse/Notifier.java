package io.balefs.fuse;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.Warnings;
import io.balefs.vfs.KernelCache;
import java.util.Arrays;

/** Sends the kernel invalidations. Each thread has a buffer for these alone, since it may be building a reply. */
final class Notifier implements KernelCache {
    private static final ThreadLocal<Reply> MESSAGE = ThreadLocal.withInitial(Reply::new);

    private final Fd device;
    private final Warnings warnings;

    Notifier(Fd device, Warnings warnings) {
        this.device = device;
        this.warnings = warnings;
    }

    @Override
    public boolean dropNode(long id, boolean withPages) {
        Reply message = MESSAGE.get();
        message.reset();
        int at = message.append(Wire.NOTIFY_INVAL_INODE_OUT__SIZE);
        message.bytes()
                .putLong(at + Wire.NOTIFY_INVAL_INODE_OUT__INO, id)
                .putLong(at + Wire.NOTIFY_INVAL_INODE_OUT__OFF, withPages ? 0 : -1);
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

    private boolean send(Reply message, int kind) {
        try {
            return message.send(device, 0, kind);
        } catch (ErrnoException e) {
            // Once the mount is gone the kernel says EINVAL, and has nothing to forget.
            if (!e.is(Errno.EINVAL)) {
                warnings.warn("kernel", "the kernel refused an invalidation: " + e.getMessage());
            }
            return false;
        }
    }
}
