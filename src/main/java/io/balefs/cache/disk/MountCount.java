package io.balefs.cache.disk;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.ByteLocks;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import java.time.Duration;

/**
 * Counts the running mounts of one source that share a cache directory. Each mount locks one byte of an empty file, and
 * the kernel drops that lock when the mount's daemon ends, however it ends. Any thread may call.
 */
public final class MountCount implements AutoCloseable {
    public static final String SUFFIX = ".mounts";

    private static final int MAX_MOUNTS = 256;

    private final Fd file;
    private final ByteLocks locks;

    @GuardedBy("this")
    private boolean closed;

    /** Takes over the file, and adds this mount to the count. */
    public MountCount(Fd file) throws ErrnoException {
        this.file = file;
        locks = new ByteLocks(file);
        int position = 0;
        while (position < MAX_MOUNTS && !locks.lock(position, Duration.ZERO)) {
            position++;
        }
    }

    /** How many mounts are running, this mount included. After {@link #close} the answer is 1. */
    public synchronized int get() {
        int count = 1;
        try {
            for (int position = 0; !closed && position < MAX_MOUNTS; position++) {
                count += locks.isHeldElsewhere(position) ? 1 : 0;
            }
        } catch (ErrnoException e) {
            // The cache disk is failing, which has a warning of its own.
        }
        return count;
    }

    @Override
    public synchronized void close() {
        if (!closed) {
            closed = true;
            file.close();
        }
    }
}
