package io.balefs.fuse.kernel;

import io.balefs.fuse.ErrorBoundary;
import io.balefs.fuse.wire.Opcode;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoAction;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;

/** Has a request dispatched and sends its reply. Any thread may call, each with a {@link Reply} of its own. */
final class Responder {
    /** Completes with whether INIT succeeded. */
    final CompletableFuture<Boolean> initialized = new CompletableFuture<>();

    private final Fd device;
    private final Dispatcher dispatcher;
    private final WorkerPool undoPool;
    private final Warnings warnings;

    /**
     * Undoing a request whose reply the kernel refused can wait for the source, so that is done on {@code undoPool}.
     */
    Responder(Fd device, Dispatcher dispatcher, WorkerPool undoPool, Warnings warnings) {
        this.device = device;
        this.dispatcher = dispatcher;
        this.undoPool = undoPool;
        this.warnings = warnings;
    }

    /**
     * Returns false, without a reply, if the request waits for a file lock. The only exception that this throws is
     * {@link BlockingPolicy.WouldBlockException}.
     */
    boolean answer(Request request, Reply reply) {
        int result;
        try {
            result = dispatcher.dispatch(request, reply);
        } catch (BlockingPolicy.WouldBlockException e) {
            throw e;
        } catch (Throwable e) {
            result = -ErrorBoundary.errnoOf(e, warnings);
        }
        if (result <= 0 && !send(reply, request.unique(), result) && result == 0) {
            IoAction undo = dispatcher.undoAction(request, reply);
            if (undo != null) {
                undoPool.execute(request.thread(), unused -> run(undo));
            }
        }
        if (request.opcode() == Opcode.INIT) {
            initialized.complete(result == 0);
        }
        return result != Dispatcher.RETRY_LOCK;
    }

    /** Answers with an error. This is harmless if the request has been answered already. */
    void fail(long unique, int errno, Reply reply) {
        send(reply, unique, -errno);
    }

    private void run(IoAction undo) {
        try {
            undo.run();
        } catch (IOException | RuntimeException e) {
            warnings.warn("request_failed", "cannot close what a caller has left: " + e);
        }
    }

    /** Returns whether the kernel took the reply. */
    private boolean send(Reply reply, long unique, int result) {
        try {
            return reply.send(device, unique, result);
        } catch (ErrnoException e) {
            warnings.warn("kernel", "the kernel refused a reply: " + e.getMessage());
            return false;
        }
    }
}
