package io.balefs.cache.disk;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Counts the calls that are using some descriptors, so that the descriptors are never closed under a call. Entering
 * takes no lock and allocates nothing. A call must not wait for the source between {@link #enter} and {@link #leave}.
 */
final class CloseGuard {
    private static final long POLL_NANOS = 1_000_000;

    private final AtomicInteger calls = new AtomicInteger();
    private volatile boolean closed;

    /** Returns false once closing has begun. After true, the caller must call {@link #leave}. */
    boolean enter() {
        calls.incrementAndGet();
        if (closed) {
            leave();
            return false;
        }
        return true;
    }

    void leave() {
        calls.decrementAndGet();
    }

    /** Refuses new calls and waits for the running calls. Returns true to the first caller, which closes the descriptors. */
    synchronized boolean close() {
        boolean first = !closed;
        closed = true;
        while (calls.get() > 0) {
            LockSupport.parkNanos(POLL_NANOS);
        }
        return first;
    }
}
