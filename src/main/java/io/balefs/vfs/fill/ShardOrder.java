package io.balefs.vfs.fill;

import io.balefs.cache.chunk.Blob;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The small packed files of one directory, in groups by the chunk of a shard in which each file starts. The groups come
 * in the order of the shards, so that local disk is read in long runs. A file takes eight bytes here, because a directory
 * can have millions:
 *
 * <pre>
 * bits 62..45 the shard   44..24 the chunk in the shard   23..0 the file's place among the directory's names
 * </pre>
 */
final class ShardOrder {
    /** The most that the files of one group can span. */
    static final int MAX_SPAN_BYTES = Blob.CHUNK_BYTES + PackEntry.MAX_SMALL_BYTES;

    private static final int PLACE_BITS = 24;
    private static final int CHUNK_BITS = 21;
    private static final int SHARD_BITS = 18;

    private final PackIndex index;
    private final int firstOrdinal;
    private final long[] keys;

    /** The files that start in one chunk. {@code number} grows from group to group. */
    record Group(long number, int shard, List<PackIndex.Found> files) {}

    private ShardOrder(PackIndex index, int firstOrdinal, long[] keys) {
        this.index = index;
        this.firstOrdinal = firstOrdinal;
        this.keys = keys;
    }

    static ShardOrder of(PackIndex index, int directory) throws IOException {
        int firstOrdinal = index.firstNameOf(directory);
        long[] keys = new long[Math.min(index.countNames(directory), 1 << PLACE_BITS)];
        int count = 0;
        for (int place = 0; place < keys.length; place++) {
            PackEntry entry = index.entry(firstOrdinal + place);
            long chunk = entry.offset() / Blob.CHUNK_BYTES;
            if (entry.isPacked()
                    && entry.isSmall()
                    && entry.attributes().size() > 0
                    && entry.shard() < 1 << SHARD_BITS
                    && chunk < 1 << CHUNK_BITS) {
                keys[count++] = ((long) entry.shard() << CHUNK_BITS | chunk) << PLACE_BITS | place;
            }
        }
        Arrays.sort(keys, 0, count);
        return new ShardOrder(index, firstOrdinal, Arrays.copyOf(keys, count));
    }

    /** The first group whose number is at least this one, or null. */
    @Nullable
    Group from(long number) throws IOException {
        int found = Arrays.binarySearch(keys, number << PLACE_BITS);
        int at = found >= 0 ? found : -found - 1;
        if (at == keys.length) {
            return null;
        }
        long first = keys[at] >>> PLACE_BITS;
        List<PackIndex.Found> files = new ArrayList<>();
        for (; at < keys.length && keys[at] >>> PLACE_BITS == first; at++) {
            int ordinal = firstOrdinal + (int) (keys[at] & ((1 << PLACE_BITS) - 1));
            files.add(new PackIndex.Found(ordinal, index.entry(ordinal)));
        }
        return new Group(first, (int) (first >>> CHUNK_BITS), files);
    }
}
