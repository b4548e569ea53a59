package io.balefs.fuse.kernel;

import io.balefs.sys.IoAction;
import io.balefs.util.MayRestart;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Translates the kernel's requests into calls on a filesystem, and their results into replies. Any thread may call. */
interface Dispatcher {
    /** The result of a request that the kernel expects no answer to. */
    int NO_REPLY = 1;

    /** The result of a request that waits for a file lock, and should be dispatched again in a while. */
    int RETRY_LOCK = 2;

    /**
     * Builds the reply, and returns 0, a negated errno, {@link #NO_REPLY} or {@link #RETRY_LOCK}. A request may be
     * dispatched more than once; see {@link KernelTransport}.
     */
    @MayRestart
    int dispatch(Request request, Reply reply) throws IOException;

    /** Whether a reader answers or defers the request within microseconds. See {@link ReaderParking}. */
    boolean isCheap(Request request);

    /**
     * For a successful reply that the kernel did not take, returns the action that undoes the lookups and the open that
     * the reply would have handed over, or null if there are none. The action does not use the request or the reply,
     * and may wait for the source.
     */
    default @Nullable IoAction undoAction(Request request, Reply reply) {
        return null;
    }
}
