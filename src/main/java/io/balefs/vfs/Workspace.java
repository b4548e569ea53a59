package io.balefs.vfs;

import io.balefs.stage.Blob;
import io.balefs.sys.NativeBuffer;

/** Room for one whole small file. Each thread keeps a little; more is mapped for the occasion and given back. */
record Workspace(NativeBuffer buffer, boolean temporary) implements AutoCloseable {
    static final int KEPT_BYTES = 512 << 10;
    private static final ThreadLocal<NativeBuffer> KEPT =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(KEPT_BYTES + 2 * Blob.SLACK_BYTES));

    static Workspace of(int size) {
        return size <= KEPT_BYTES
                ? new Workspace(KEPT.get(), false)
                : new Workspace(NativeBuffer.allocate(size + 2 * Blob.SLACK_BYTES), true);
    }

    @Override
    public void close() {
        if (temporary) {
            buffer.close();
        }
    }
}
