package io.balefs.vfs.api;

import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * Tells the kernel what to forget. Dropping a name can wait for other requests on the same directory, so names are
 * dropped by a thread that this class owns and that answers no request. Any thread may call.
 */
public final class Invalidations implements AutoCloseable {
    private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final ThreadPoolExecutor sender;
    private volatile KernelCache kernel = KernelCache.NONE;

    private Invalidations(ThreadPoolExecutor sender) {
        this.sender = sender;
    }

    /** Starts the thread. Invalidations are discarded until {@link #attach} has been called. */
    public static Invalidations start() {
        return new Invalidations(Threads.pool("balefs-invalidate", 1, Tuning.CURRENT.invalidationBacklog()));
    }

    /** Names the kernel to tell. A transport can do that only after the filesystem that it serves exists. */
    public void attach(KernelCache cache) {
        kernel = cache;
    }

    /** For a thread that answers no request, and so may wait for the kernel itself. */
    public KernelCache kernel() {
        return kernel;
    }

    public void dropAttributes(long id) {
        kernel.dropNode(id, false);
    }

    /**
     * Drops a directory's listing. The kernel notices a changed mtime by itself, but not a change that kept the mtime.
     * fuse_reverse_inval_inode takes no lock that a request holds, so the calling thread sends this before its reply,
     * when no reader can get in between.
     */
    public void dropListing(long directory) {
        kernel.dropNode(directory, true);
    }

    /** Drops a name in the background. With {@code wait}, waits up to a second for the kernel to have done so. */
    public void dropName(long directory, Name name, boolean wait) throws IOException {
        try {
            Future<?> sent = sender.submit(() -> kernel.dropName(directory, name));
            Threads.finishesWithin(sent, wait ? MAX_WAIT_NANOS : 0);
        } catch (RejectedExecutionException e) {
            // The mount is ending, or the backlog is full. The name still expires with its TTL or its lease.
        }
    }

    /**
     * Runs work that drops many names, in the background. If the work fails, the names expire with their TTLs or their
     * leases.
     */
    public void runInBackground(IoAction work) {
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
