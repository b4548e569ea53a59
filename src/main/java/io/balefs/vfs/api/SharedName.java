package io.balefs.vfs.api;

import io.balefs.source.SourcePath;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Names a blob to the other nodes of a group. It holds nothing that depends on where a node has mounted the source.
 *
 * <pre>
 * 0 u8 1 for a part of a pack, 2 for a large file   1 u64 version (big-endian)   9 the path's names, joined by slashes
 * </pre>
 *
 * @param path of a large file, its path. Of a part of a pack, the highest directory that the pack serves, followed by the
 *     part's file name
 * @param version of a large file, its {@code versionDigest}. Of a part of a pack, its size
 */
public record SharedName(boolean isPacked, SourcePath path, long version) {
    private static final byte PACKED = 1;
    private static final byte LARGE_FILE = 2;
    private static final int HEADER_BYTES = 9;

    public byte[] encode() {
        byte[] names = path.bytes();
        return ByteBuffer.allocate(HEADER_BYTES + names.length)
                .put(isPacked ? PACKED : LARGE_FILE)
                .putLong(version)
                .put(names)
                .array();
    }

    /** Returns null unless the bytes are a name whose path stays below the source. */
    public static @Nullable SharedName decode(byte[] bytes) {
        if (bytes.length <= HEADER_BYTES || (bytes[0] != PACKED && bytes[0] != LARGE_FILE)) {
            return null;
        }
        SourcePath path = SourcePath.parse(Arrays.copyOfRange(bytes, HEADER_BYTES, bytes.length));
        return path == null
                ? null
                : new SharedName(
                        bytes[0] == PACKED, path, ByteBuffer.wrap(bytes).getLong(1));
    }
}
