package io.balefs.fuse;

import java.io.InterruptedIOException;
import java.util.Map;

/** A mounted filesystem that is being served. */
public interface Transport {
    /** Returns when the kernel has let go of the mount. */
    void awaitUnmount() throws InterruptedIOException;

    /** How many requests of each kind have arrived. */
    Map<String, Long> requests();
}
