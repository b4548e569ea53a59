package io.balefs.fuse.kernel;

import io.balefs.sys.Errno;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Warnings;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Runs the requests that have to wait, on the {@link WorkerPools}. Each request stays in the {@link RequestJournal} and
 * in the {@link InterruptTracker} until it has been answered. Handing a request over never waits, however many are
 * waiting already. Once the pools have been stopped, requests are dropped without a reply, because the kernel has
 * failed them.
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

    /**
     * Takes over a request that a predecessor left. Nobody knows whether the predecessor carried it out, so a change
     * fails with EIO and a FORGET is dropped. Any other request is safe to repeat.
     */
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

    /**
     * One request. It is queued in one pool, is running there, or is pausing between two attempts to get a file lock.
     */
    private final class Deferred implements WorkerPool.Task {
        private final Request request;
        private final int slot;
        private final int thread;
        private final boolean closes;
        private final InterruptTracker.Waiter waiter;
        private volatile WorkerPool pool;
        private long pauseMillis;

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
            enqueue();
        }

        private void enqueue() {
            if (!pool.execute(thread, this)) {
                finish();
            }
        }

        @Override
        public void run(Reply reply) {
            // A change whose caller has already been given an error could overwrite what other callers have done since.
            if ((waiter.isReleased() || pool.isStopped()) && !closes) {
                finish();
                return;
            }
            // Any signal ends a wait for a file lock, as it does on a local filesystem.
            if (pauseMillis > 0 && waiter.isSignalled()) {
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
                enqueue();
            }
        }

        /** A request that waits for a lock occupies no thread between its attempts. */
        private void pause() {
            pauseMillis = Math.max(FIRST_PAUSE_MILLIS, Math.min(MAX_PAUSE_MILLIS, pauseMillis * 3 / 2));
            CompletableFuture.delayedExecutor(pauseMillis, TimeUnit.MILLISECONDS, Runnable::run)
                    .execute(this::enqueue);
        }

        /**
         * Frees a queued request that has been answered with EINTR, so that a long stall does not collect such
         * requests.
         */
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
