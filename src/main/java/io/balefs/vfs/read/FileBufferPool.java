package io.balefs.vfs.read;

import io.balefs.cache.chunk.Blob;
import io.balefs.pack.PackEntry;
import io.balefs.sys.NativeBuffer;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;

/**
 * Native buffers for whole small files, in sizes that are powers of two. Mapping memory for each file would cost a page
 * fault for every page, and unmapping it would interrupt every core that runs the daemon. Any thread may call.
 */
final class FileBufferPool {
    private static final int MIN_SIZE_BITS = 15;
    private static final int SLACK_BYTES = 2 * Blob.SLACK_BYTES;
    private static final long IDLE_NANOS = TimeUnit.SECONDS.toNanos(5);

    private final long maxSpareBytes;
    private final AtomicLong spareBytes = new AtomicLong();
    private final List<Deque<NativeBuffer>> spareBySize = IntStream.rangeClosed(
                    0, sizeClassOf(PackEntry.MAX_SMALL_BYTES))
            .<Deque<NativeBuffer>>mapToObj(size -> new ConcurrentLinkedDeque<>())
            .toList();
    private volatile long usedAtNanos;

    FileBufferPool(long maxSpareBytes) {
        this.maxSpareBytes = maxSpareBytes;
    }

    private static int sizeClassOf(int fileBytes) {
        return Math.max(0, Integer.SIZE - Integer.numberOfLeadingZeros(Math.max(0, fileBytes - 1)) - MIN_SIZE_BITS);
    }

    /** The memory that the buffer for a file of this size takes. */
    static int capacityFor(int fileBytes) {
        return (1 << (MIN_SIZE_BITS + sizeClassOf(fileBytes))) + SLACK_BYTES;
    }

    /** A buffer with room for a file and the slack that reading and storing it need. */
    NativeBuffer take(int fileBytes) {
        NativeBuffer spare = spareBySize.get(sizeClassOf(fileBytes)).poll();
        if (spare == null) {
            return NativeBuffer.allocate(capacityFor(fileBytes));
        }
        spareBytes.addAndGet(-spare.capacity());
        return spare;
    }

    void giveBack(NativeBuffer buffer) {
        usedAtNanos = System.nanoTime();
        if (spareBytes.addAndGet(buffer.capacity()) <= maxSpareBytes) {
            spareBySize.get(sizeClassOf(buffer.capacity() - SLACK_BYTES)).push(buffer);
        } else {
            free(buffer);
        }
    }

    void freeIfIdle() {
        if (System.nanoTime() - usedAtNanos > IDLE_NANOS) {
            freeSpares();
        }
    }

    void freeSpares() {
        for (Deque<NativeBuffer> spares : spareBySize) {
            for (NativeBuffer spare; (spare = spares.poll()) != null; ) {
                free(spare);
            }
        }
    }

    private void free(NativeBuffer buffer) {
        spareBytes.addAndGet(-buffer.capacity());
        buffer.close();
    }
}
