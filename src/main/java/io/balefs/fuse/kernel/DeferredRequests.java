package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Reply;
import io.balefs.fuse.wire.Request;
import io.balefs.sys.Errno;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Warnings;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Runs the requests that have to wait, on lanes. Each stays in the {@link RequestJournal} and in {@link InterruptTracker} until it has
 * been answered. Handing a request over never waits, however many are waiting already.
 */
final class DeferredRequests {
    private static final long FIRST_PAUSE_MILLIS = 2;
    private static final long MAX_PAUSE_MILLIS = 100;

    private final RequestJournal journal;
    private final WorkerPools pools;
    private final Responder responder;
    private final InterruptTracker interrupts;
    private final Warnings warnings;

    DeferredRequests(
            RequestJournal journal,
            WorkerPools pools,
            Responder responder,
            InterruptTracker interrupts,
            Warnings warnings) {
        this.journal = journal;
        this.pools = pools;
        this.responder = responder;
        this.interrupts = interrupts;
        this.warnings = warnings;
    }

    /** Takes over a request from the thread that read it. That thread may reuse its buffer once this returns. */
    void add(Request request, BlockingPolicy needed) {
        int slot = journal.hold(request.bytes(), request.length());
        if (slot == RequestJournal.NO_SLOT) {
            warnings.warn("kernel", "so many requests are waiting that the latest would not outlast a crash");
        }
        new Deferred(request.copy(), slot, needed).start();
    }

    /** Takes over what a predecessor left. Nobody knows whether it made a change, or counted what the kernel forgot. */
    void resume(RequestJournal.Unanswered unanswered, Reply reply) {
        Request request = unanswered.request();
        if (request.opcode().isChange()) {
            responder.fail(request.unique(), Errno.EIO, reply);
        }
        if (request.opcode().isChange() || request.opcode().isForget()) {
            journal.release(unanswered.slot());
        } else {
            new Deferred(request, unanswered.slot(), BlockingPolicy.UNBOUNDED).start();
        }
    }

    /** One request. It is queued on one lane, is running there, or is pausing between two attempts to get a lock. */
    private final class Deferred implements WorkerPool.Task {
        private final Request request;
        private final int slot;
        private final int thread;
        private final boolean closes;
        private final InterruptTracker.Waiter waiter;
        private volatile WorkerPool pool;
        private long pausedMillis;

        Deferred(Request request, int slot, BlockingPolicy needed) {
            this.request = request;
            this.slot = slot;
            thread = request.thread();
            closes = request.opcode().isClose();
            pool = pools.forRequest(request, needed);
            waiter = new InterruptTracker.Waiter(request, this::withdraw);
        }

        void start() {
            interrupts.add(waiter);
            pool.execute(thread, this);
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
                    interrupts.noteAnswered(waiter);
                    finish();
                } else {
                    pause();
                }
            } catch (BlockingPolicy.WouldBlockException e) {
                pool = pools.forRequest(request, e.needed());
                pool.execute(thread, this);
            }
        }

        /** A request that waits for a lock occupies no thread between its attempts. */
        private void pause() {
            pausedMillis = Math.max(FIRST_PAUSE_MILLIS, Math.min(MAX_PAUSE_MILLIS, pausedMillis * 3 / 2));
            CompletableFuture.delayedExecutor(pausedMillis, TimeUnit.MILLISECONDS, Runnable::run)
                    .execute(() -> pool.execute(thread, this));
        }

        /** Frees a queued request whose caller has been let go, so that a long stall does not collect such requests. */
        private void withdraw() {
            if (!closes && pool.remove(thread, this)) {
                finish();
            }
        }

        private void finish() {
            interrupts.remove(waiter);
            journal.release(slot);
            request.free();
        }
    }
}
