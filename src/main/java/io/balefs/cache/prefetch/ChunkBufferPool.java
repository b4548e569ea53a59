package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Tuning;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** A fixed set of buffers for chunks of large files on their way from the source to readers. */
public final class ChunkBufferPool {
    static final int BUFFERS = 32;

    /** Readahead leaves this many buffers for chunks that a reader is waiting for. */
    private static final int KEPT_FOR_DEMAND = 6;

    private static final long ABANDONED_NANOS = TimeUnit.SECONDS.toNanos(5);

    private final List<Lease> loans = new ArrayList<>();

    public ChunkBufferPool(Tuning tuning) {}

    /** A buffer lent to one chunk. Everyone who gets it from the pool must give it back. */
    static final class Lease {
        final CacheKey key;
        final NativeBuffer buffer;
        final CompletableFuture<Boolean> filled = new CompletableFuture<>();

        // Guarded by the pool.
        private int users = 1;
        private int unreadBytes;
        private long usedAtNanos = System.nanoTime();

        private Lease(CacheKey key, NativeBuffer buffer, int length) {
            this.key = key;
            this.buffer = buffer;
            this.unreadBytes = length;
        }

        private boolean isSpent(long now) {
            return users == 0
                    && (unreadBytes <= 0 || filled.isCompletedExceptionally() || now - usedAtNanos > ABANDONED_NANOS);
        }
    }

    /** The loan of a chunk that is here or on its way. */
    synchronized @Nullable Lease find(CacheKey key) {
        for (Lease lease : loans) {
            if (lease.key.equals(key) && !lease.filled.isCompletedExceptionally()) {
                lease.users++;
                return lease;
            }
        }
        return null;
    }

    /** A buffer for the caller to fill; null if none is free, or if the chunk has one already. */
    synchronized @Nullable Lease lend(CacheKey key, int length, boolean awaited) {
        long now = System.nanoTime();
        int free = BUFFERS - loans.size();
        Lease oldest = null;
        for (Lease lease : loans) {
            if (lease.key.equals(key) && !lease.filled.isCompletedExceptionally()) {
                return null;
            }
            if (lease.isSpent(now)) {
                free++;
                oldest = oldest == null || lease.usedAtNanos - oldest.usedAtNanos < 0 ? lease : oldest;
            }
        }
        if (free <= (awaited ? 0 : KEPT_FOR_DEMAND)) {
            return null;
        }
        loans.remove(oldest);
        NativeBuffer buffer =
                oldest != null ? oldest.buffer : NativeBuffer.allocate(Blob.CHUNK_BYTES + Blob.SLACK_BYTES);
        Lease lease = new Lease(key, buffer, length);
        loans.add(lease);
        return lease;
    }

    /** {@code doneBytes} is how much of the chunk no longer has to be kept here: read, or safe on disk. */
    synchronized void giveBack(Lease lease, int doneBytes) {
        lease.users--;
        lease.unreadBytes = Math.max(0, lease.unreadBytes - doneBytes);
        lease.usedAtNanos = System.nanoTime();
    }
}
