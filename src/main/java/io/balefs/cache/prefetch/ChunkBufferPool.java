package io.balefs.cache.prefetch;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.Tuning;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A daemon's buffers for chunks of large files on their way from the source to readers. Each mount leases them through
 * its own {@link Share}, and sees only its own chunks. Any thread may call, and no call waits for a buffer: a reader
 * that gets none reads its range from the source.
 *
 * <p>A lease is first <em>filling</em>, then <em>filled</em>, and at last <em>reusable</em>, once its chunk has been
 * read, stored or left unread for five seconds. A reusable lease still serves readers until its buffer is taken.
 *
 * <p>A lease that has been filling for five seconds is <em>stalled</em>. It counts against the limit only for its own
 * mount, so a stalled source cannot keep the buffers from the other mounts. The pool then exceeds its limit by the
 * stalled leases, and shrinks again afterwards. A buffer is never unmapped or reused while a thread is using it.
 */
public final class ChunkBufferPool implements AutoCloseable {
    /** After this long, a filling lease is stalled and an unread lease is abandoned. */
    static final long TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(5);

    private final int maxBuffers;
    private final int keptForWaitingReaders;
    private final Clock clock;

    @GuardedBy("this")
    private final List<Lease> leases = new ArrayList<>();

    @GuardedBy("this")
    private boolean closed;

    public ChunkBufferPool(Tuning tuning) {
        this(tuning.chunkBuffers(), tuning.chunkBuffersForWaitingReaders(), Clock.SYSTEM);
    }

    ChunkBufferPool(int maxBuffers, int keptForWaitingReaders, Clock clock) {
        this.maxBuffers = maxBuffers;
        this.keptForWaitingReaders = keptForWaitingReaders;
        this.clock = clock;
    }

    /** The identity of one mount in the pool. */
    static final class Share {
        /** The mount's leases whose chunks have arrived. Reads of other chunks look only here, and so take no lock. */
        private final Map<CacheKey, Lease> filled = new ConcurrentHashMap<>();

        private volatile boolean closed;
    }

    /**
     * A buffer that holds one chunk. Each thread that gets a lease from the pool must {@link #release} it. Error Prone
     * cannot tell that a lease belongs to the pool that is locked, so the pool's methods that touch leases suppress its check.
     */
    final class Lease {
        final NativeBuffer buffer;
        private final Share share;
        private final CacheKey key;

        @GuardedBy("ChunkBufferPool.this")
        private int users = 1;

        @GuardedBy("ChunkBufferPool.this")
        private boolean filled;

        /** Whether the lease has left the pool, so that its last user must unmap the buffer. */
        @GuardedBy("ChunkBufferPool.this")
        private boolean removed;

        @GuardedBy("ChunkBufferPool.this")
        private int unreadBytes;

        @GuardedBy("ChunkBufferPool.this")
        private long usedAtNanos = clock.nanos();

        private Lease(Share share, CacheKey key, NativeBuffer buffer, int length) {
            this.share = share;
            this.key = key;
            this.buffer = buffer;
            this.unreadBytes = length;
        }

        /** Lets readers find the chunk. */
        void markFilled() {
            synchronized (ChunkBufferPool.this) {
                filled = true;
                if (!removed) {
                    share.filled.put(key, this);
                }
            }
        }

        /**
         * Ends one thread's use. A lease that was never filled leaves the pool.
         *
         * @param doneBytes how much of the chunk need not be kept here any longer, because it has been read or stored
         */
        void release(int doneBytes) {
            synchronized (ChunkBufferPool.this) {
                users--;
                unreadBytes = Math.max(0, unreadBytes - doneBytes);
                usedAtNanos = clock.nanos();
                if (removed || !filled) {
                    remove(this);
                }
            }
        }
    }

    /** Whether the chunk has arrived in a buffer. */
    boolean contains(Share share, CacheKey key) {
        return share.filled.containsKey(key);
    }

    /** The lease of a chunk that has arrived, for the caller to read and release. */
    @Nullable
    Lease find(Share share, CacheKey key) {
        return contains(share, key) ? retain(share, key) : null;
    }

    @SuppressWarnings("GuardedBy")
    private synchronized @Nullable Lease retain(Share share, CacheKey key) {
        Lease lease = share.filled.get(key);
        if (lease != null) {
            lease.users++;
        }
        return lease;
    }

    /**
     * A buffer for the caller to fill and release, or null if none is free.
     *
     * @param awaited whether a reader is waiting for the chunk, which lets the chunk have one of the last buffers
     */
    @SuppressWarnings("GuardedBy")
    synchronized @Nullable Lease lease(Share share, CacheKey key, int length, boolean awaited) {
        if (closed || share.closed) {
            return null;
        }
        long now = clock.nanos();
        int free = maxBuffers;
        Lease oldest = null;
        for (Lease lease : List.copyOf(leases)) {
            boolean timedOut = now - lease.usedAtNanos > TIMEOUT_NANOS;
            boolean reusable = lease.users == 0 && (lease.unreadBytes == 0 || timedOut);
            boolean stalledElsewhere = !lease.filled && timedOut && lease.share != share;
            if (reusable && oldest != null && leases.size() > maxBuffers) {
                remove(lease);
            } else if (reusable) {
                oldest = oldest == null || lease.usedAtNanos < oldest.usedAtNanos ? lease : oldest;
            } else if (!stalledElsewhere) {
                free--;
            }
        }
        if (free <= (awaited ? 0 : keptForWaitingReaders)) {
            return null;
        }
        NativeBuffer buffer =
                oldest != null ? oldest.buffer : NativeBuffer.allocate(Blob.CHUNK_BYTES + Blob.SLACK_BYTES);
        if (oldest != null) {
            unlist(oldest);
        }
        Lease lease = new Lease(share, key, buffer, length);
        leases.add(lease);
        return lease;
    }

    @GuardedBy("this")
    @SuppressWarnings("GuardedBy")
    private void remove(Lease lease) {
        unlist(lease);
        lease.removed = true;
        if (lease.users == 0) {
            lease.buffer.close();
        }
    }

    @GuardedBy("this")
    private void unlist(Lease lease) {
        leases.remove(lease);
        lease.share.filled.remove(lease.key, lease);
    }

    /** How many buffers the mounts hold, the reusable ones included. */
    public synchronized int leasedBuffers() {
        return leases.size();
    }

    /** Ends one mount's leases, and refuses it new ones. A buffer that is in use is unmapped when it is released. */
    synchronized void close(Share share) {
        share.closed = true;
        for (Lease lease : List.copyOf(leases)) {
            if (lease.share == share) {
                remove(lease);
            }
        }
    }

    /** Unmaps the idle buffers now and the others when they are released, and refuses new leases. */
    @Override
    public synchronized void close() {
        closed = true;
        for (Lease lease : List.copyOf(leases)) {
            remove(lease);
        }
    }
}
