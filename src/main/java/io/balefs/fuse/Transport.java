package io.balefs.fuse;

import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.Map;

/** Carries one mount's requests from the kernel to the filesystem, and the replies back. Any thread may call. */
public interface Transport {
    /** How long {@link #stop} waits for requests that are still being answered. */
    Duration STOP_TIMEOUT = Duration.ofSeconds(3);

    /**
     * Starts the threads that only add speed. Call this last, so that a limit on threads cannot cost an essential
     * thread.
     */
    default void addOptionalThreads() {}

    /** Returns when the kernel has ended the connection, after an unmount or an abort. */
    void awaitUnmount() throws InterruptedIOException;

    /**
     * Whether a new request would have been taken up at some time since the last call. That is true on an idle mount,
     * and while requests wait for the source. It is false once all the threads that read requests are stuck.
     */
    boolean hasTakenRequests();

    /** Whether no request is waiting, or a request that waited has been answered since the last call. */
    default boolean hasAnsweredWaitingRequests() {
        return true;
    }

    /** How many requests of each kind have arrived. */
    Map<String, Long> requests();

    /**
     * Ends the transport's threads and frees its memory. Call this after {@link #awaitUnmount} has returned. It waits
     * for the requests that are still being answered, so that the caller may then close whatever those requests use. A
     * request that is stuck on the source is waited for no longer than {@link #STOP_TIMEOUT}. This may be called again.
     *
     * @return whether every request has ended. If not, the caller must leave the connection, the request journal and
     *     the table of inodes open
     */
    boolean stop() throws InterruptedIOException;
}
