package io.balefs.fuse;

import java.io.InterruptedIOException;
import java.util.Map;

/** A mounted filesystem that is being served. */
public interface Transport {
    /** Starts the threads that only add speed. Call it last, so that they cannot take the place of an essential one. */
    default void addOptionalThreads() {}

    /** Returns when the kernel has let go of the mount. */
    void awaitUnmount() throws InterruptedIOException;

    /**
     * Whether a new request would have been taken up at some time since the last call. That is so on an idle mount, and
     * while requests wait for the source. It is not so once all the threads that read requests are stuck.
     */
    boolean hasTakenRequests();

    /** Whether no request is waiting, or one that waited has been answered since the last call. */
    default boolean hasAnsweredWaitingRequests() {
        return true;
    }

    /** How many requests of each kind have arrived. */
    Map<String, Long> requests();

    /**
     * Ends the transport's threads and frees its memory. Call this after {@link #awaitUnmount} has returned. It waits for the
     * requests that are still being answered, so that the caller may then close whatever those requests use. A request that
     * is stuck on the source is waited for only a few seconds.
     *
     * @return whether every request has ended. If not, the caller must leave the filesystem's descriptors and memory open
     */
    default boolean stop() throws InterruptedIOException {
        return true;
    }
}
