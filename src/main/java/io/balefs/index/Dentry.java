package io.balefs.index;

import java.nio.ByteBuffer;

/**
 * What a name led to when the source was last asked.
 *
 * <pre>
 * 0 u64 stamp   8 u64 node id, 0 for a miss   16 u8 1 if it is a directory
 * </pre>
 */
public record Dentry(long sequence, long id, boolean directory) {
    static Dentry decode(byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        return new Dentry(in.getLong(), in.getLong(), in.get() != 0);
    }

    byte[] encode() {
        return IndexKeys.value(17)
                .putLong(sequence)
                .putLong(id)
                .put((byte) (directory ? 1 : 0))
                .array();
    }
}
