package io.balefs.vfs.fill;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.vfs.packs.MountedPack;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Drops the pages of staged chunks whose files the kernel now holds under the mount, so that the data is in memory once
 * and not twice. A chunk can hold the files of two directories, so its pages stay for a moment after each use. Any thread
 * may call.
 */
final class StagedPages implements AutoCloseable {
    private static final long KEEP_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final PrefetchScheduler.Queue queue;

    /** When each chunk was last used, with the earliest first. */
    @GuardedBy("this")
    private final Map<Chunk, Long> usedAtNanos = new LinkedHashMap<>();

    private record Chunk(MountedPack pack, int shard, long index) {}

    StagedPages(PrefetchScheduler scheduler) {
        queue = scheduler.newQueue(PrefetchScheduler.Priority.KERNEL, 1, 0);
    }

    synchronized void dropSoon(MountedPack pack, int shard, long offset, int length) {
        for (long index = offset / Blob.CHUNK_BYTES; index * Blob.CHUNK_BYTES < offset + length; index++) {
            Chunk chunk = new Chunk(pack, shard, index);
            usedAtNanos.remove(chunk);
            usedAtNanos.put(chunk, System.nanoTime());
        }
    }

    /** Starts to drop the pages that have been kept for long enough. */
    void dropDue() {
        if (!isEmpty()) {
            queue.offer(() -> {
                for (Chunk chunk; !queue.isClosed() && (chunk = takeDue()) != null; ) {
                    chunk.pack.dropStagedPages(chunk.shard, chunk.index);
                }
            });
        }
    }

    private synchronized boolean isEmpty() {
        return usedAtNanos.isEmpty();
    }

    private synchronized @Nullable Chunk takeDue() {
        Iterator<Map.Entry<Chunk, Long>> chunks = usedAtNanos.entrySet().iterator();
        Map.Entry<Chunk, Long> oldest = chunks.hasNext() ? chunks.next() : null;
        if (oldest == null || System.nanoTime() - oldest.getValue() < KEEP_NANOS) {
            return null;
        }
        Chunk chunk = oldest.getKey();
        chunks.remove();
        return chunk;
    }

    @Override
    public void close() {
        queue.close();
    }
}
