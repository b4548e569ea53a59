package io.balefs.cluster;

import io.balefs.cache.chunk.Blob;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * The buffers from which a member sends data. Their number is bounded, and with it the memory that other members can make
 * this one use. Short ranges have buffers of their own, so that readers do not queue behind whole chunks. Any thread may call.
 */
final class SendBuffers implements AutoCloseable {
    private static final int MAX_WAIT_SECONDS = 10;

    private final Pool small = new Pool(256 << 10, 64, 16);
    private final Pool large = new Pool(Blob.CHUNK_BYTES, 24, 4);
    private volatile boolean closed;

    private static final class Pool {
        final int bufferBytes;
        final Semaphore permits;
        final Queue<NativeBuffer> spares;

        Pool(int bufferBytes, int maxBuffers, int maxSpares) {
            this.bufferBytes = bufferBytes;
            permits = new Semaphore(maxBuffers, true);
            spares = new ArrayBlockingQueue<>(maxSpares);
        }
    }

    /** Something done with a buffer. */
    interface Use {
        boolean apply(NativeBuffer buffer) throws IOException;
    }

    /**
     * Waits for a buffer that holds this much, up to a chunk, and has the cache's slack after that. Returns what {@code use}
     * returns, or false if no buffer has come free in time. {@code use} must not wait for the source.
     */
    boolean use(int length, Use use) throws IOException {
        Pool pool = length <= small.bufferBytes ? small : large;
        try {
            if (!pool.permits.tryAcquire(MAX_WAIT_SECONDS, TimeUnit.SECONDS)) {
                return false;
            }
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        try {
            NativeBuffer spare = pool.spares.poll();
            NativeBuffer buffer = spare != null ? spare : NativeBuffer.allocate(pool.bufferBytes + Blob.SLACK_BYTES);
            try {
                return use.apply(buffer);
            } finally {
                if (closed || !pool.spares.offer(buffer)) {
                    buffer.close();
                }
            }
        } finally {
            pool.permits.release();
        }
    }

    @Override
    public void close() {
        closed = true;
        for (Pool pool : List.of(small, large)) {
            for (NativeBuffer buffer; (buffer = pool.spares.poll()) != null; ) {
                buffer.close();
            }
        }
    }
}
