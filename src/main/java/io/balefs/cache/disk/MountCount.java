package io.balefs.cache.disk;

import io.balefs.sys.ByteLocks;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import java.time.Duration;

/**
 * Counts the running mounts of one source that share a cache directory. Each mount locks one byte of an empty file, and
 * the kernel drops that lock when the mount's daemon ends, however it ends.
 */
public final class MountCount implements AutoCloseable {
    public static final String SUFFIX = ".mounts";

    private static final int MAX_MOUNTS = 256;

    private final Fd file;
    private final ByteLocks locks;

    /** Takes over the file, and adds this mount to the count. */
    public MountCount(Fd file) throws ErrnoException {
        this.file = file;
        locks = new ByteLocks(file);
        int position = 0;
        while (position < MAX_MOUNTS && !locks.lock(position, Duration.ZERO)) {
            position++;
        }
    }

    /** How many there are now, this mount included. */
    public int get() {
        int count = 1;
        try {
            for (int position = 0; position < MAX_MOUNTS; position++) {
                count += locks.isHeldElsewhere(position) ? 1 : 0;
            }
        } catch (ErrnoException e) {
            // The cache disk is failing, which has a warning of its own.
        }
        return count;
    }

    @Override
    public void close() {
        file.close();
    }
}
