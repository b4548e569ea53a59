package io.balefs.pack.build;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/**
 * Bounds the bytes that have been read but not yet written. Members are numbered from 0 in the order in which they are
 * written. The member that is next to be written never waits, so the writer always makes progress.
 */
final class BufferedBytesLimit {
    private final long limitBytes;

    @GuardedBy("this")
    private final Map<Long, Long> bytesByPosition = new HashMap<>();

    @GuardedBy("this")
    private long reservedBytes;

    @GuardedBy("this")
    private long nextToWrite;

    BufferedBytesLimit(long limitBytes) {
        this.limitBytes = limitBytes;
    }

    /** Waits until the member at this position may hold this many bytes. */
    synchronized void reserve(long position, long bytes) throws IOException {
        try {
            while (position != nextToWrite && reservedBytes + bytes > limitBytes) {
                wait();
            }
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        bytesByPosition.put(position, bytes);
        reservedBytes += bytes;
    }

    /** Records that the next member has been written, and frees its bytes if it reserved any. */
    synchronized void releaseNext() {
        reservedBytes -= bytesByPosition.getOrDefault(nextToWrite, 0L);
        bytesByPosition.remove(nextToWrite++);
        notifyAll();
    }
}
