package io.balefs.source;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.MayRestart;
import io.balefs.util.SingleFlight;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Holds the {@link SourceRoot} that a source uses at present, and replaces it when the source's path comes to lead to
 * another directory. Any thread may call. Each operation holds a reference to the root that it began with, so neither
 * {@link #close} nor a replacement closes a descriptor under a running operation.
 */
final class CurrentRoot implements AutoCloseable {
    private final SingleFlight<SourceRoot, Boolean> pathChecks = new SingleFlight<>();

    /** Is replaced under the monitor, so that no new root is installed after {@link #close}. */
    private volatile SourceRoot root;

    /** Null until {@link #follow} has been called. */
    private volatile @Nullable RootReopener reopener;

    @GuardedBy("this")
    private boolean closed;

    /** Something done in a root. */
    interface Operation<T> {
        T apply(SourceRoot root) throws IOException;
    }

    CurrentRoot(SourceRoot root) {
        this.root = root;
    }

    /** The root without a reference to it, so its descriptor can be closed at any time. */
    SourceRoot peek() {
        return root;
    }

    void follow(RootReopener newReopener) {
        reopener = newReopener;
    }

    @MayRestart
    void followPath() throws IOException {
        reopenIfReplaced(root, false);
    }

    /** Runs an operation, and runs it again in the new root if the old root turns out to be dead. */
    @MayRestart
    <T> T run(Operation<T> operation) throws IOException {
        SourceRoot first = retain();
        try (first) {
            return operation.apply(first);
        } catch (ErrnoException e) {
            if (!SourceErrors.mayMeanDeadRoot(e) || !reopenIfReplaced(first, true)) {
                throw e;
            }
        }
        try (SourceRoot second = retain()) {
            return operation.apply(second);
        }
    }

    /**
     * As {@link #run}, with one more attempt after ESTALE, by when the client has dropped the handle that was stale.
     */
    @MayRestart
    <T> T runRetryingStale(Operation<T> operation) throws IOException {
        try {
            return run(operation);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE)) {
                throw e;
            }
            return run(operation);
        }
    }

    private SourceRoot retain() throws ErrnoException {
        while (true) {
            SourceRoot current = root;
            if (current.retain()) {
                return current;
            }
            if (current.equals(root)) {
                throw new ErrnoException(Errno.EBADF); // the source has been closed
            }
        }
    }

    /** Returns whether another root than {@code suspect} is in use afterwards. */
    private boolean reopenIfReplaced(SourceRoot suspect, boolean failed) throws IOException {
        RootReopener follower = reopener;
        return follower != null
                && pathChecks.share(suspect, () -> {
                    if (!suspect.equals(root) || !suspect.retain()) {
                        return true;
                    }
                    try (suspect;
                            SourceRoot next = follower.replacementFor(suspect, failed)) {
                        if (next != null && install(next)) {
                            follower.listener().reopened(next.fd);
                        }
                        return next != null;
                    }
                });
    }

    /**
     * Takes a reference of its own to the new root, and gives up the old root's. Returns false after {@link #close}.
     */
    private boolean install(SourceRoot next) {
        SourceRoot old;
        synchronized (this) {
            if (closed || !next.retain()) {
                return false;
            }
            old = root;
            root = next;
        }
        old.close();
        return true;
    }

    @Override
    public void close() {
        synchronized (this) {
            if (closed) {
                return;
            }
            closed = true;
        }
        root.close();
    }
}
