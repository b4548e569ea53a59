package io.balefs.vfs.fill;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** How far the filling of one directory has got. Only the task that {@link #queued} stands for changes the plain fields. */
final class FillProgress {
    /** A directory's reads are first counted in a table that all directories share, and passed on in steps of this many. */
    static final int READS_PER_STEP = 8;

    /** The job's reads in the directory that have reached the daemon since the directory was last filled. */
    final AtomicInteger reads = new AtomicInteger();

    final AtomicBoolean queued = new AtomicBoolean();
    volatile long readsNeeded = READS_PER_STEP;
    volatile long nextGroup;
    volatile boolean listed;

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
