package io.balefs.util;

import java.io.UncheckedIOException;

/** Makes the threads that a process cannot do without, and words the failure when the system refuses such a thread. */
final class EssentialThreads {
    static final String REMEDY = "raise ulimit -u or the cgroup's pids.max, or end other processes";

    private EssentialThreads() {}

    /** A daemon thread that has yet to be started, and that no {@link ThreadBudget} counts. */
    static Thread newThread(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        return thread;
    }

    /** {@link Thread#start} reports a refusal as an OutOfMemoryError. */
    static UncheckedIOException refused(OutOfMemoryError cause) {
        UserError failure = new UserError("cannot start a thread; " + REMEDY);
        failure.initCause(cause);
        return new UncheckedIOException(failure.getMessage(), failure);
    }
}
