package io.balefs.fuse.kernel;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Decides how many reader threads wait in {@code read} on /dev/fuse. The kernel wakes one waiting reader for each
 * request (fuse_dev_do_read waits exclusively), and that wake-up costs more than answering a cheap request such as an
 * open or a close. So a reader that sees only cheap requests <em>parks</em>: it sleeps here instead of in the kernel.
 * The remaining readers then find the next request already queued, and need no wake-up.
 *
 * <p>A reader is <em>busy</em> while it handles a request that is not cheap. A parked reader is unparked when every
 * other reader is busy, or when {@link #poll} finds that no reader is making progress.
 */
final class ReaderParking {
    static final int CHEAP_REQUESTS_BEFORE_PARKING = 16;

    private final int minFreeReaders;
    private final AtomicInteger unparkedReaders = new AtomicInteger();
    private final AtomicInteger busyReaders = new AtomicInteger();
    private final Semaphore unparkPermits = new Semaphore(0);
    private final List<ReaderState> readers = new CopyOnWriteArrayList<>();

    /** A reader parks only if {@code minFreeReaders} other readers are neither parked nor busy. */
    ReaderParking(int minFreeReaders) {
        this.minFreeReaders = minFreeReaders;
    }

    /** The state of one reader. Only that reader calls these methods, before and after each request. */
    final class ReaderState {
        /**
         * Goes up in {@link #begin} and in {@link #end}, so it is even exactly while the reader waits for a request.
         */
        private final AtomicLong steps = new AtomicLong();

        private long stepsAtLastPoll;
        private int cheapRequestsInARow;

        private ReaderState() {}

        void begin(boolean cheap) {
            step();
            if (cheap) {
                cheapRequestsInARow++;
                return;
            }
            cheapRequestsInARow = 0;
            if (busyReaders.incrementAndGet() >= unparkedReaders.get()) {
                unparkOne();
            }
        }

        /** May park the reader. */
        void end() {
            if (cheapRequestsInARow == 0) {
                busyReaders.decrementAndGet();
            } else if (cheapRequestsInARow >= CHEAP_REQUESTS_BEFORE_PARKING) {
                cheapRequestsInARow = 0;
                parkUnlessNeeded();
            }
            step();
        }

        /** Only one thread writes {@link #steps}, so no atomic increment is needed. */
        private void step() {
            steps.setOpaque(steps.getPlain() + 1);
        }
    }

    /**
     * Registers the calling thread as a reader. With {@code startParked}, this waits until the reader is first needed.
     */
    ReaderState register(boolean startParked) {
        if (startParked) {
            unparkPermits.acquireUninterruptibly();
        }
        unparkedReaders.incrementAndGet();
        ReaderState state = new ReaderState();
        readers.add(state);
        return state;
    }

    /**
     * Returns whether some reader is waiting for a request, or has taken one since the last poll. If not, a parked
     * reader is unparked, because even a cheap request can be held up. Only one thread may poll.
     */
    boolean poll() {
        boolean taking = false;
        for (ReaderState state : readers) {
            long steps = state.steps.get();
            taking |= steps % 2 == 0 || steps != state.stepsAtLastPoll;
            state.stepsAtLastPoll = steps;
        }
        if (!taking) {
            unparkOne();
        }
        return taking;
    }

    /**
     * Unparks every reader, and leaves so many permits that no reader parks again. Call this once, when the mount has
     * gone.
     */
    void stop() {
        unparkPermits.release(Integer.MAX_VALUE / 2);
    }

    private void unparkOne() {
        if (unparkPermits.availablePermits() == 0) {
            unparkPermits.release();
        }
    }

    private void parkUnlessNeeded() {
        if (unparkedReaders.decrementAndGet() - busyReaders.get() >= minFreeReaders) {
            unparkPermits.acquireUninterruptibly();
        }
        unparkedReaders.incrementAndGet();
    }
}
