package io.balefs.cluster;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cluster.group.Membership;
import io.balefs.util.Threads;
import java.io.InterruptedIOException;
import java.util.concurrent.TimeUnit;

/**
 * Holds a mount's first reads back until the mount has joined its group, and the job's other nodes have too. A read before
 * that would go to the source, as it would on every node at once. All waiting ends three seconds after a reader first had to
 * wait, so joining delays a job by no more than that. Any thread may call.
 */
final class JoinWait {
    private static final long READER_NANOS = TimeUnit.SECONDS.toNanos(3);

    /** While no reader needs anything, background copies can wait longer. */
    private static final long BACKGROUND_NANOS = TimeUnit.SECONDS.toNanos(10);

    private final int expectedNodes;

    @GuardedBy("this")
    private long deadlineNanos = System.nanoTime() + BACKGROUND_NANOS;

    @GuardedBy("this")
    private boolean hasReaderWaited;

    private volatile boolean isMounted;
    private volatile boolean isOver;

    JoinWait(int jobNodes) {
        int groups = Membership.groupsFor(jobNodes);
        // The nodes of a large job do not fall evenly into its groups.
        expectedNodes = groups == 1 ? jobNodes : jobNodes / groups * 3 / 4;
    }

    /** Until this is called, the only reads are those that open the pack, and those do not wait. */
    void noteMounted() {
        isMounted = true;
    }

    void noteNodes(int count) {
        if (count >= expectedNodes) {
            end();
        }
    }

    /** Ends all waiting, as when joining has failed. */
    synchronized void end() {
        isOver = true;
        notifyAll();
    }

    void await(boolean isReader) throws InterruptedIOException {
        if (!isOver && (isMounted || !isReader)) {
            awaitDeadline(isReader);
        }
    }

    private synchronized void awaitDeadline(boolean isReader) throws InterruptedIOException {
        if (isReader && !hasReaderWaited) {
            hasReaderWaited = true;
            deadlineNanos = System.nanoTime() + READER_NANOS;
        }
        try {
            for (long leftNanos; !isOver && (leftNanos = deadlineNanos - System.nanoTime()) > 0; ) {
                TimeUnit.NANOSECONDS.timedWait(this, leftNanos);
            }
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        if (hasReaderWaited) {
            end();
        }
    }
}
