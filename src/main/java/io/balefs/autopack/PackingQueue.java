package io.balefs.autopack;

import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.util.Threads;
import java.io.InterruptedIOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * What the mounts of one daemon share for automatic packing: only one of them packs at a time, and it yields to the readers
 * of them all. Any thread may call.
 */
public final class PackingQueue {
    /** A mount makes up to 50 stats a second without any reader, so a stat says less than any other call. */
    private static final int STATS_PER_CALL = 5;

    private static final List<Call> READERS_CALLS = List.of(Call.OPEN, Call.LIST, Call.READ, Call.WRITE, Call.CHANGE);

    private final Semaphore packing = new Semaphore(1, true);
    private final List<SourceMetrics> mounts = new CopyOnWriteArrayList<>();

    /** Makes the packer yield to a mount's readers, until the returned action is run. */
    public Runnable yieldTo(SourceMetrics mount) {
        mounts.add(mount);
        return () -> mounts.remove(mount);
    }

    /** A weighted count of the calls that the mounts have made to their sources. */
    long sourceCalls() {
        long calls = 0;
        for (SourceMetrics mount : mounts) {
            calls += mount.calls(Call.STAT) / STATS_PER_CALL
                    + READERS_CALLS.stream().mapToLong(mount::calls).sum();
        }
        return calls;
    }

    /** Returns whether the caller may now pack, in which case it must call {@link #leave}. */
    boolean tryEnter(long waitMillis) throws InterruptedIOException {
        try {
            return packing.tryAcquire(waitMillis, TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }

    void leave() {
        packing.release();
    }
}
