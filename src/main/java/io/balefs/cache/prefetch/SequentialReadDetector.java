package io.balefs.cache.prefetch;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Finds sequential readers of large files by the chunks they cover, not by the order of their requests. So it also
 * follows page faults, which arrive out of order around each address, several readers in one file, and a reader that
 * goes backwards.
 */
final class SequentialReadDetector {
    private static final int MAX_AHEAD = 12;

    private final Cache<CacheKey, ChunkProgress> trails = Caffeine.newBuilder()
            .maximumSize(2048)
            .expireAfterWrite(Duration.ofSeconds(60))
            .executor(Runnable::run)
            .build();

    private static final class ChunkProgress {
        final AtomicInteger readBytes = new AtomicInteger();
        /** How many well-read chunks lead up to and include this one; 0 until half of it has been read. */
        volatile int run;
    }

    /** Notes a read. Returns how many chunks to fetch after this one, or before it if negative. */
    int note(Chunk chunk, int length) {
        ChunkProgress progress = trails.get(chunk.key(), key -> new ChunkProgress());
        int before = progress.readBytes.getAndUpdate(read -> Math.min(chunk.length(), read + length));
        int half = (chunk.length() + 1) / 2;
        if (before >= half || before + length < half) {
            return 0;
        }
        int forward = runOf(chunk, -1);
        int backward = runOf(chunk, 1);
        int run = Math.min(Math.max(forward, backward) + 1, MAX_AHEAD);
        progress.run = run;
        int ahead = Math.min(2 * run, MAX_AHEAD);
        return backward > forward ? -ahead : ahead;
    }

    private int runOf(Chunk chunk, int step) {
        ChunkProgress progress = trails.getIfPresent(chunk.blob().key().chunk(chunk.index() + step));
        return progress == null ? 0 : progress.run;
    }
}
