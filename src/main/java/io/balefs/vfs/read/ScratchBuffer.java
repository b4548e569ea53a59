package io.balefs.vfs.read;

import io.balefs.cache.chunk.Blob;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Tuning;

/**
 * Native memory for one whole small file. Each thread keeps a buffer that suits most files, so a thread may use only
 * one scratch buffer at a time. For a larger file, memory is mapped for the occasion.
 *
 * @param temporary whether {@link #close} unmaps the memory
 */
record ScratchBuffer(NativeBuffer buffer, boolean temporary) implements AutoCloseable {
    private static final int PER_THREAD_BYTES = Tuning.CURRENT.scratchBufferBytes();
    private static final ThreadLocal<NativeBuffer> PER_THREAD =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PER_THREAD_BYTES + 2 * Blob.SLACK_BYTES));

    static ScratchBuffer of(int sizeBytes) {
        return sizeBytes <= PER_THREAD_BYTES
                ? new ScratchBuffer(PER_THREAD.get(), false)
                : new ScratchBuffer(NativeBuffer.allocate(sizeBytes + 2 * Blob.SLACK_BYTES), true);
    }

    @Override
    public void close() {
        if (temporary) {
            buffer.close();
        }
    }
}
