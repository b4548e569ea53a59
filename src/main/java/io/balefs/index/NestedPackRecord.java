package io.balefs.index;

import io.balefs.sys.ByteStrings;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * One generation of a <em>nested pack</em>, which is the pack of a directory below a mount's root, as this node took it
 * into use. With the manifest that is stored after it, the record opens the pack again without a request to the source.
 *
 * <pre>
 *  0 u64 sequence   8 u64 directory   16 u64 digest   24 i64 started   32 i64 published   40 u32 source's owner
 * 44 u32 length of top   48 u32 length of path   52 top, path, and the manifest as JSON
 * </pre>
 *
 * @param idPrefix the bits that all the cache ids of this generation share, which is the record's key
 * @param sequence the sequence number at which this node took the generation into use
 * @param directory the id of the directory that the pack was made from
 * @param top the path of that directory below the mount's root
 * @param path the absolute path of the pack's directory
 * @param sourceOwner who owned the packed directory, and so may own the pack's files
 * @param digest the number that stands for the generation, also in the {@link ChangeLog}
 * @param startedAtMillis when the packer began, or when this node first saw the generation if that is earlier
 * @param publishedAtNanos the mtime of the manifest
 */
public record NestedPackRecord(
        long idPrefix,
        long sequence,
        long directory,
        String top,
        String path,
        int sourceOwner,
        long digest,
        long startedAtMillis,
        long publishedAtNanos) {
    private static final int TOP_OFFSET = 52;

    /** A record with the manifest of its generation. */
    @SuppressWarnings("ArrayRecordComponent") // the record is only passed on, never compared
    public record WithManifest(NestedPackRecord pack, byte[] manifestJson) {}

    static WithManifest decode(long idPrefix, byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        int pathOffset = TOP_OFFSET + in.getInt(44);
        int manifestOffset = pathOffset + in.getInt(48);
        NestedPackRecord pack = new NestedPackRecord(
                idPrefix,
                in.getLong(0),
                in.getLong(8),
                ByteStrings.decode(Arrays.copyOfRange(stored, TOP_OFFSET, pathOffset)),
                ByteStrings.decode(Arrays.copyOfRange(stored, pathOffset, manifestOffset)),
                in.getInt(40),
                in.getLong(16),
                in.getLong(24),
                in.getLong(32));
        return new WithManifest(pack, Arrays.copyOfRange(stored, manifestOffset, stored.length));
    }

    byte[] encode(byte[] manifestJson) {
        byte[] topBytes = ByteStrings.encode(top);
        byte[] pathBytes = ByteStrings.encode(path);
        return IndexKeys.value(TOP_OFFSET + topBytes.length + pathBytes.length + manifestJson.length)
                .putLong(sequence)
                .putLong(directory)
                .putLong(digest)
                .putLong(startedAtMillis)
                .putLong(publishedAtNanos)
                .putInt(sourceOwner)
                .putInt(topBytes.length)
                .putInt(pathBytes.length)
                .put(topBytes)
                .put(pathBytes)
                .put(manifestJson)
                .array();
    }
}
