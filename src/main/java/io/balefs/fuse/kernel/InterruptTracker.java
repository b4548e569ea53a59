package io.balefs.fuse.kernel;

import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntFunction;
import java.util.function.LongConsumer;

/**
 * Follows the requests that are waiting for the source or for a file lock. Two kinds are <em>released</em>, which means
 * answered with EINTR before they have been carried out.
 *
 * <p>The first is a request whose caller is being killed, because the kernel holds a caller until the reply, even
 * through SIGKILL. A caller with any other signal is left to wait, as on a hard NFS mount: an EINTR would surprise most
 * callers of {@code stat}.
 *
 * <p>The second is readahead during a stall. The kernel sends readahead as background requests and limits their number,
 * so enough stalled readahead would hold up the reads of cached files. Failed readahead costs the caller nothing but
 * time. The caller asks for its page again (filemap_read_folio) in a foreground request, which has no limit. A READ
 * does not say whether it is in the background or the foreground, but its caller's state does: see
 * {@link CallerState#NOT_AWAITING_A_REPLY}.
 *
 * <p>One thread calls {@link #poll}, about ten times a second. Any thread may call the other methods.
 */
final class InterruptTracker {
    /**
     * This many reads are never released during a stall. That is half of the lowest limit on background requests that a
     * mount may have.
     */
    static final int READS_LEFT_WAITING = 128;

    /** The source counts as stalled once reads have waited for this many polls and none has been answered. */
    static final int POLLS_UNTIL_STALLED = 20;

    /**
     * Another reader may deliver an INTERRUPT before its request has been deferred, so an INTERRUPT that matches no
     * waiter is kept for this many polls.
     */
    static final int POLLS_TO_KEEP_INTERRUPT = 50;

    /** The waiting requests by their {@link Request#unique} ids. */
    private final Map<Long, Waiter> waiters = new ConcurrentHashMap<>();

    /**
     * The requests that the kernel has sent INTERRUPT for, each with the number of polls that found no waiter for it.
     */
    private final Map<Long, Integer> interrupted = new ConcurrentHashMap<>();

    private final LongConsumer answerWithEintr;
    private final IntFunction<CallerState> callerStates;
    private final AtomicInteger waitingReads = new AtomicInteger();
    private volatile boolean readAnswered;
    private volatile boolean anyRemoved;
    private int pollsWithoutAnswer;

    /** One waiting request. */
    static final class Waiter {
        private final long unique;
        private final int thread;
        private final boolean fillsPageCache;
        private final Runnable afterRelease;
        private volatile boolean signalled;
        private volatile boolean released;

        Waiter(Request request, Runnable afterRelease) {
            unique = request.unique();
            thread = request.thread();
            fillsPageCache = request.fillsPageCache();
            this.afterRelease = afterRelease;
        }

        /** Whether the caller has received any signal. */
        boolean isSignalled() {
            return signalled;
        }

        /** Whether the request has been answered with EINTR. */
        boolean isReleased() {
            return released;
        }
    }

    InterruptTracker(LongConsumer answerWithEintr, IntFunction<CallerState> callerStates) {
        this.answerWithEintr = answerWithEintr;
        this.callerStates = callerStates;
    }

    void add(Waiter waiter) {
        waiters.put(waiter.unique, waiter);
        if (waiter.fillsPageCache) {
            waitingReads.incrementAndGet();
        }
    }

    /** Records that a request was carried out. An answered read shows that the source has not stalled. */
    void noteAnswered(Waiter waiter) {
        if (waiter.fillsPageCache) {
            readAnswered = true;
        }
    }

    /** Whether no request is waiting, or a request has stopped waiting since the last call. */
    boolean hasProgressed() {
        boolean moved = anyRemoved || waiters.isEmpty();
        anyRemoved = false;
        return moved;
    }

    void remove(Waiter waiter) {
        anyRemoved = true;
        if (waiters.remove(waiter.unique) != null && waiter.fillsPageCache) {
            waitingReads.decrementAndGet();
        }
    }

    void interrupt(long unique) {
        interrupted.put(unique, 0);
        Waiter waiter = waiters.get(unique);
        if (waiter != null) {
            waiter.signalled = true;
        }
    }

    void poll() {
        interrupted.forEach(this::releaseIfKilled);
        pollsWithoutAnswer = readAnswered || waitingReads.get() == 0 ? 0 : pollsWithoutAnswer + 1;
        readAnswered = false;
        if (pollsWithoutAnswer >= POLLS_UNTIL_STALLED && waitingReads.get() > READS_LEFT_WAITING) {
            releaseReadahead();
        }
    }

    private void releaseIfKilled(long unique, int misses) {
        Waiter waiter = waiters.get(unique);
        if (waiter != null) {
            waiter.signalled = true;
            if (callerStates.apply(waiter.thread) == CallerState.BEING_KILLED) {
                release(waiter);
                interrupted.remove(unique);
            }
        } else if (misses < POLLS_TO_KEEP_INTERRUPT) {
            interrupted.put(unique, misses + 1);
        } else {
            interrupted.remove(unique);
        }
    }

    /** Spares the oldest reads, because those are already at the source or next in the queue. */
    private void releaseReadahead() {
        // The list is complete before any state is read, so a caller's state cannot date from before its request was
        // made.
        List<Waiter> surplus = waiters.values().stream()
                .filter(waiter -> waiter.fillsPageCache)
                .sorted(Comparator.comparingLong(waiter -> waiter.unique))
                .skip(READS_LEFT_WAITING)
                .toList();
        Map<Integer, CallerState> states = new HashMap<>();
        for (Waiter waiter : surplus) {
            if (states.computeIfAbsent(waiter.thread, callerStates::apply) == CallerState.NOT_AWAITING_A_REPLY
                    && !waiter.signalled) {
                release(waiter);
            }
        }
    }

    private void release(Waiter waiter) {
        waiter.released = true;
        remove(waiter);
        answerWithEintr.accept(waiter.unique);
        waiter.afterRelease.run();
    }
}
