package io.balefs.pack.build;

import io.balefs.util.Threads;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/** Bounds the bytes that have been read but not yet written. The member that is next to be written always passes. */
final class BufferedBytesLimit {
    private final long limitBytes;
    private final Map<Long, Long> held = new HashMap<>();
    private long heldBytes;
    private long next;

    BufferedBytesLimit(long limitBytes) {
        this.limitBytes = limitBytes;
    }

    synchronized void enter(long position, long bytes) throws IOException {
        try {
            while (position != next && heldBytes + bytes > limitBytes) {
                wait();
            }
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        held.put(position, bytes);
        heldBytes += bytes;
    }

    /** The next member has been written. */
    synchronized void advance() {
        heldBytes -= held.getOrDefault(next, 0L);
        held.remove(next++);
        notifyAll();
    }
}
