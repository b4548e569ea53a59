package io.balefs.cluster.group;

import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Lets one of many nodes that start together go first, by making a directory. That works on every shared filesystem, whereas
 * file locks often do not. The lock only saves work: a node that has waited long enough takes it from a holder that may have
 * died. One thread uses an instance.
 */
final class DirectoryLock {
    private static final long MIN_PAUSE_MILLIS = 40;

    private final Fd parent;
    private final Name name;
    private final long patienceNanos;
    private @Nullable Long firstRefusalNanos;

    DirectoryLock(Fd parent, Name name, Duration patience) {
        this.parent = parent;
        this.name = name;
        patienceNanos = patience.toNanos();
    }

    /** Takes the lock, or pauses for a moment and returns false. */
    boolean tryLockOrPause() throws IOException {
        if (parent.mkdir(name, 0700)) {
            return true;
        }
        long nowNanos = System.nanoTime();
        firstRefusalNanos = firstRefusalNanos == null ? nowNanos : firstRefusalNanos;
        long waitedNanos = nowNanos - firstRefusalNanos;
        // The pauses grow, to spare the server. They are random, so that one node's patience runs out before the
        // others'.
        long pauseMillis = MIN_PAUSE_MILLIS + TimeUnit.NANOSECONDS.toMillis(waitedNanos) / 8;
        if (waitedNanos > patienceNanos) {
            unlock();
            firstRefusalNanos = null;
            return parent.mkdir(name, 0700);
        }
        Threads.sleep(pauseMillis + ThreadLocalRandom.current().nextLong(pauseMillis));
        return false;
    }

    void unlock() throws IOException {
        parent.remove(name);
    }
}
