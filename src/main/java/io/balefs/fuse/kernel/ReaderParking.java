package io.balefs.fuse.kernel;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Decides how many threads listen for the kernel's requests. The kernel wakes one listening thread for each request, and
 * that costs more than answering a cheap request such as an open or a close. So a thread that sees only cheap requests
 * rests, and the threads that remain find the next request already there. A resting thread is called back when the last
 * listener starts on a request that takes longer.
 */
final class ReaderParking {
    static final int TRIFLES_BEFORE_RESTING = 16;

    private final int minListening;
    private final AtomicInteger awake = new AtomicInteger();
    private final AtomicInteger occupied = new AtomicInteger();
    private final Semaphore calls = new Semaphore(0);
    private final List<ReaderState> shifts = new CopyOnWriteArrayList<>();

    /** No thread rests unless {@code minListening} others are free. */
    ReaderParking(int minListening) {
        this.minListening = minListening;
    }

    /** One thread's part. Only that thread calls these methods, around each request. */
    final class ReaderState {
        /** Goes up at each beginning and end, so it is even exactly while the thread listens. */
        private final AtomicLong steps = new AtomicLong();

        private long stepsAtLastPoll;
        private int trifles;

        private ReaderState() {}

        void begin(boolean trifle) {
            step();
            if (trifle) {
                trifles++;
                return;
            }
            trifles = 0;
            if (occupied.incrementAndGet() >= awake.get()) {
                call();
            }
        }

        void end() {
            if (trifles == 0) {
                occupied.decrementAndGet();
            } else if (trifles >= TRIFLES_BEFORE_RESTING) {
                trifles = 0;
                rest();
            }
            step();
        }

        /** With a single writer, a plain store is enough. */
        private void step() {
            steps.setOpaque(steps.getPlain() + 1);
        }
    }

    /** An extra thread waits here until it is first called. */
    ReaderState join(boolean extra) {
        if (extra) {
            calls.acquireUninterruptibly();
        }
        awake.incrementAndGet();
        ReaderState state = new ReaderState();
        shifts.add(state);
        return state;
    }

    /**
     * Returns whether some thread is listening, or has taken a request since the last poll. If none has, a resting thread
     * is called, because even a cheap request can be held up. Only one thread may poll.
     */
    boolean poll() {
        boolean taking = false;
        for (ReaderState state : shifts) {
            long steps = state.steps.get();
            taking |= steps % 2 == 0 || steps != state.stepsAtLastPoll;
            state.stepsAtLastPoll = steps;
        }
        if (!taking) {
            call();
        }
        return taking;
    }

    private void call() {
        if (calls.availablePermits() == 0) {
            calls.release();
        }
    }

    private void rest() {
        if (awake.decrementAndGet() - occupied.get() >= minListening) {
            calls.acquireUninterruptibly();
        }
        awake.incrementAndGet();
    }
}
