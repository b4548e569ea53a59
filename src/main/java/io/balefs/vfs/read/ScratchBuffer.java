package io.balefs.vfs.read;

import io.balefs.cache.chunk.Blob;
import io.balefs.sys.NativeBuffer;

/** Room for one whole small file. Each thread keeps a little; more is mapped for the occasion and given back. */
record ScratchBuffer(NativeBuffer buffer, boolean temporary) implements AutoCloseable {
    static final int KEPT_BYTES = 512 << 10;
    private static final ThreadLocal<NativeBuffer> KEPT =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(KEPT_BYTES + 2 * Blob.SLACK_BYTES));

    static ScratchBuffer of(int size) {
        return size <= KEPT_BYTES
                ? new ScratchBuffer(KEPT.get(), false)
                : new ScratchBuffer(NativeBuffer.allocate(size + 2 * Blob.SLACK_BYTES), true);
    }

    @Override
    public void close() {
        if (temporary) {
            buffer.close();
        }
    }
}
