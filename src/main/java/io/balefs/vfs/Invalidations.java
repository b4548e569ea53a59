package io.balefs.vfs;

import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Tells the kernel what to forget. Names go through one thread, because dropping one can wait for other requests. */
public final class Invalidations implements AutoCloseable {
    private static final int BACKLOG = 65_536;
    private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final ThreadPoolExecutor sender = Threads.pool("balefs-invalidate", 1, BACKLOG);
    private volatile KernelCache kernel = KernelCache.NONE;

    public void attach(KernelCache cache) {
        kernel = cache;
    }

    public KernelCache kernel() {
        return kernel;
    }

    public void dropAttributes(long id) {
        kernel.dropNode(id, false);
    }

    /**
     * The kernel notices a changed mtime by itself, but not a change that kept it. This takes no lock that a request
     * holds (fuse_reverse_inval_inode), so it is sent before the reply, when no reader can get in between.
     */
    public void dropListing(long directory) {
        kernel.dropNode(directory, true);
    }

    /** Drops a name in the background. With {@code wait}, gives that a moment to happen. */
    public void dropName(long directory, Name name, boolean wait) throws IOException {
        try {
            Future<?> sent = sender.submit(() -> kernel.dropName(directory, name));
            Threads.finishesWithin(sent, wait ? MAX_WAIT_NANOS : 0);
        } catch (RejectedExecutionException e) {
            // The name still expires with its timeout.
        }
    }

    /** Runs work that drops many names, in the background. If the work fails, the names expire with their timeouts. */
    void runInBackground(IoAction work) {
        try {
            sender.execute(new FutureTask<>(() -> {
                work.run();
                return true;
            }));
        } catch (RejectedExecutionException e) {
            // The mount is ending, or the backlog is full.
        }
    }

    @Override
    public void close() {
        kernel = KernelCache.NONE;
        Threads.stop(sender);
    }
}
