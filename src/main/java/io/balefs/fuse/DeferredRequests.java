package io.balefs.fuse;

import io.balefs.source.Patience;
import io.balefs.sys.Errno;
import io.balefs.sys.Warnings;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Runs the requests that have to wait, on lanes. Each stays in the {@link Journal} and in {@link Waiting} until it has
 * been answered. Handing a request over never waits, however many are waiting already.
 */
final class DeferredRequests {
    private static final long FIRST_PAUSE_MILLIS = 2;
    private static final long LONGEST_PAUSE_MILLIS = 100;

    private final Journal journal;
    private final Lanes lanes;
    private final Responder responder;
    private final Waiting waiting;
    private final Warnings warnings;

    DeferredRequests(Journal journal, Lanes lanes, Responder responder, Waiting waiting, Warnings warnings) {
        this.journal = journal;
        this.lanes = lanes;
        this.responder = responder;
        this.waiting = waiting;
        this.warnings = warnings;
    }

    /** Takes over a request from the thread that read it. That thread may reuse its buffer once this returns. */
    void add(Request request, Patience needed) {
        int slot = journal.hold(request.bytes(), request.length());
        if (slot == Journal.NO_SLOT) {
            warnings.warn("kernel", "so many requests are waiting that the latest would not outlast a crash");
        }
        new Deferred(request.copy(), slot, needed).start();
    }

    /** Takes over what a predecessor left. Nobody knows whether it made a change, or counted what the kernel forgot. */
    void resume(Journal.Left left, Reply reply) {
        Request request = left.request();
        if (request.opcode().isChange()) {
            responder.fail(request.unique(), Errno.EIO, reply);
        }
        if (request.opcode().isChange() || request.opcode().isForget()) {
            journal.release(left.slot());
        } else {
            new Deferred(request, left.slot(), Patience.LONG).start();
        }
    }

    /** One request. It is queued on one lane, is running there, or is pausing between two attempts to get a lock. */
    private final class Deferred implements Lane.Task {
        private final Request request;
        private final int slot;
        private final int thread;
        private final boolean closes;
        private final Waiting.Waiter waiter;
        private volatile Lane lane;
        private long pausedMillis;

        Deferred(Request request, int slot, Patience needed) {
            this.request = request;
            this.slot = slot;
            thread = request.thread();
            closes = request.opcode().isClose();
            lane = lanes.forRequest(request, needed);
            waiter = new Waiting.Waiter(request, this::withdraw);
        }

        void start() {
            waiting.add(waiter);
            lane.execute(thread, this);
        }

        @Override
        public void run(Reply reply) {
            // A change whose caller has been let go could undo what others have done since.
            if (waiter.isReleased() && !closes) {
                finish();
                return;
            }
            if (pausedMillis > 0 && waiter.isSignalled()) {
                responder.fail(request.unique(), Errno.EINTR, reply);
                finish();
                return;
            }
            try {
                if (responder.answer(request, reply)) {
                    waiting.noteAnswered(waiter);
                    finish();
                } else {
                    pause();
                }
            } catch (Patience.Exceeded e) {
                lane = lanes.forRequest(request, e.needed());
                lane.execute(thread, this);
            }
        }

        /** A request that waits for a lock occupies no thread between its attempts. */
        private void pause() {
            pausedMillis = Math.max(FIRST_PAUSE_MILLIS, Math.min(LONGEST_PAUSE_MILLIS, pausedMillis * 3 / 2));
            CompletableFuture.delayedExecutor(pausedMillis, TimeUnit.MILLISECONDS, Runnable::run)
                    .execute(() -> lane.execute(thread, this));
        }

        /** Frees a queued request whose caller has been let go, so that a long stall does not collect such requests. */
        private void withdraw() {
            if (!closes && lane.remove(thread, this)) {
                finish();
            }
        }

        private void finish() {
            waiting.remove(waiter);
            journal.release(slot);
            request.free();
        }
    }
}
