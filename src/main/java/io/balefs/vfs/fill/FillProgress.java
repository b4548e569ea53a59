package io.balefs.vfs.fill;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * How far the filling of one directory has got. Readers count their reads and set {@link #queued}. Only the queued task
 * changes the other fields.
 */
final class FillProgress {
    /** A directory's reads are first counted in a table that all directories share, and passed on in steps of this many. */
    static final int READS_PER_STEP = 8;

    /** The job's reads in the directory that have reached the daemon since the directory was last filled. */
    final AtomicInteger reads = new AtomicInteger();

    final AtomicBoolean queued = new AtomicBoolean();
    volatile long readsNeeded = READS_PER_STEP;

    /** How many of the job's reads it takes to start or to resume the filling. This grows with the directory's size. */
    volatile long readsPerAttempt = READS_PER_STEP;

    volatile long nextGroup;
    volatile boolean listed;

    /** Waits for some more reads, because each attempt begins by going through all of the directory's entries. */
    void pause() {
        readsNeeded = reads.get() + readsPerAttempt;
    }

    /** Waits for as many reads again as the directory has had. */
    void postpone() {
        readsNeeded = 2L * reads.get();
    }

    /** Starts again from the first file, because the kernel may evict the directory's files later. */
    void finish(boolean wasNeeded) {
        nextGroup = 0;
        listed = false;
        if (wasNeeded) {
            reads.set(0);
            readsNeeded = READS_PER_STEP;
        } else {
            postpone();
        }
    }
}
