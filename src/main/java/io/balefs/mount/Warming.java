package io.balefs.mount;

import io.balefs.cluster.ClusterMember;
import io.balefs.control.ControlRequest;
import io.balefs.util.Threads;
import io.balefs.vfs.WarmJob;
import java.io.Closeable;
import java.io.IOException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;

/** Carries out one request of {@code balefs warm}, for a running mount or for an {@link UnmountedDataset}. */
final class Warming {
    private static final long PROGRESS_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

    private Warming() {}

    /** The job runs on a thread of its own, so that this thread can report progress and notice a client that has gone. */
    static WarmJob.Progress run(FilesystemStack stack, ControlRequest request, Listener listener) throws IOException {
        // Data that was evicted a moment ago can still be read from the open files, and would count as cached.
        stack.dataCache().closeUnused();
        WarmJob job = stack.vfs().newWarmJob(!request.metadataOnly(), request.startedAtMillis());
        FutureTask<Boolean> running = new FutureTask<>(() -> job.run(request.paths()), true);
        ClusterMember cluster = stack.cluster();
        Closeable announcement = cluster == null ? null : cluster.beginWarming();
        try (announcement) {
            Threads.start("balefs-warm", running);
            while (!Threads.finishesWithin(running, PROGRESS_INTERVAL_NANOS)) {
                listener.report(job.progress());
            }
            return job.progress();
        } finally {
            job.cancel();
        }
    }

    /** Hears how far the job has got. Throwing cancels the job. */
    interface Listener {
        void report(WarmJob.Progress progress) throws IOException;
    }
}
