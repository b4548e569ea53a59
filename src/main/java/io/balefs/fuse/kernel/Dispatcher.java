package io.balefs.fuse.kernel;

import io.balefs.sys.IoAction;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Translates the kernel's requests into calls on a filesystem, and their results into replies. */
interface Dispatcher {
    /** The result of a request that the kernel expects no answer to. */
    int NO_REPLY = 1;

    /** The result of a request that waits for a lock, and should be dispatched again in a while. */
    int AGAIN = 2;

    /** Builds the reply, and returns 0, a negated errno or one of the constants. */
    int dispatch(Request request, Reply reply) throws IOException;

    /** Whether a reader answers it, or hands it on, in microseconds. */
    boolean isCheap(Request request);

    /**
     * For a successful reply that the kernel did not take, returns the action that takes back what the request has set
     * up, or null if there is nothing. The action does not use the request or the reply, and may wait for the source.
     */
    default @Nullable IoAction undoing(Request request, Reply reply) {
        return null;
    }
}
