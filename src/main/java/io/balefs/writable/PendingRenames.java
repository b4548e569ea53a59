package io.balefs.writable;

import io.balefs.sys.IoAction;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The renames that are under way. After the source has done a rename, and until the inode table has recorded it, the
 * table's paths lead nowhere. A thread that misses a file asks here whether a rename may be the reason.
 */
final class PendingRenames {
    private final Map<Thread, CompletableFuture<Boolean>> underWay = new ConcurrentHashMap<>();
    private final AtomicLong finished = new AtomicLong();

    /** Runs a rename, which must include the update of the inode table. */
    void run(IoAction rename) throws IOException {
        CompletableFuture<Boolean> done = new CompletableFuture<>();
        underWay.put(Thread.currentThread(), done);
        try {
            rename.run();
        } finally {
            finished.incrementAndGet();
            underWay.remove(Thread.currentThread());
            done.complete(true);
        }
    }

    /** How many renames have finished, whether they succeeded or not. */
    long finishedCount() {
        return finished.get();
    }

    /** Whether any rename has been under way since {@link #finishedCount} returned this value. */
    boolean anySince(long finishedBefore) {
        return !underWay.isEmpty() || finished.get() != finishedBefore;
    }

    /** Waits for the renames that are under way at the moment. */
    void await() throws IOException {
        for (CompletableFuture<Boolean> rename : List.copyOf(underWay.values())) {
            Threads.await(rename);
        }
    }
}
