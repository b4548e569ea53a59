package io.balefs.cache.chunk;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * A file on the source, as the data cache sees it: a shard or the index of a pack, or one version of an ordinary file.
 * The bytes under a key never change, so a file that changes gets a new key and nothing has to be invalidated. A blob is
 * cached in chunks of {@link #CHUNK_BYTES}, of which only the last may be shorter.
 *
 * @param sharing null if the blob is never taken from other nodes
 */
public record Blob(
        CacheKey key,
        long size,
        Kind kind,
        Origin origin,
        @Nullable Sharing sharing) {
    public static final int CHUNK_BYTES = 2 << 20;

    /** A buffer that holds data for the cache needs this much room after it, for checksums and alignment. */
    public static final int SLACK_BYTES = NativeBuffer.PAGE_BYTES;

    /** A blob that only this node knows. */
    public Blob(CacheKey key, long size, Kind kind, Origin origin) {
        this(key, size, kind, origin, null);
    }

    /** How a blob is read, and who checks its bytes. */
    public enum Kind {
        /** A shard of a pack. It is read in small ranges, which the reader checks against the pack's index. */
        SHARD,
        /** As a {@link #SHARD}, of a pack of which the mount shows only a subtree. Only chunks that are read are copied. */
        PARTLY_SHOWN_SHARD,
        /** A pack's index. It is read in blocks that carry their own checksums. */
        PACK_INDEX,
        /** A file that its reader fetches whole and then offers to the cache. The cache adds checksums. */
        SMALL_FILE,
        /** A file that is streamed or mapped, and is read ahead. The cache adds checksums. */
        LARGE_FILE,
        /** A large file that may change unnoticed. It is read ahead, but never stored. */
        VOLATILE_FILE;

        /** Whether the blob is part of a pack, whose reader has checksums of its own. */
        public boolean isPacked() {
            return this == SHARD || this == PARTLY_SHOWN_SHARD || this == PACK_INDEX;
        }

        /** Whether chunks of the blob are read ahead into memory. */
        public boolean isLarge() {
            return this == LARGE_FILE || this == VOLATILE_FILE;
        }

        /** Whether chunks of the blob may be kept on local disk. */
        public boolean isStorable() {
            return this != VOLATILE_FILE;
        }
    }

    /** Reads a range of the blob from the source. It fills the whole range or throws. */
    public interface Origin {
        @MayRestart
        void read(long offset, NativeBuffer into, int at, int length) throws IOException;
    }

    /** What this node needs in order to take the blob's bytes from other nodes. */
    public interface Sharing {
        /** A name for this version of the blob that is the same on every node, unlike the key. */
        byte[] name();

        /** The CRC-32C of a chunk, if it is known without asking another node. */
        default OptionalInt checksum(long chunkIndex) {
            return OptionalInt.empty();
        }

        /** Throws unless this node could read the blob on the source. This may wait for the source. */
        @MayRestart
        default void checkAccess() throws IOException {}
    }

    /** The unit in which a blob is fetched and stored. {@code index} counts from the start of the blob. */
    public record Chunk(Blob blob, long index, CacheKey key, int length) {
        /** The offset of this chunk in its blob. */
        public long start() {
            return index * CHUNK_BYTES;
        }

        /** The CRC-32C that the chunk's pack records, if there is one. */
        public OptionalInt checksum() {
            return blob.sharing == null ? OptionalInt.empty() : blob.sharing.checksum(index);
        }

        /**
         * Whether the whole chunk can be verified when another node sends it. A pack's chunk needs the pack's checksum. A
         * large file has none, so its chunk is verified by the checksum that its owner sends.
         */
        public boolean isVerifiable() {
            return !blob.kind.isPacked() || checksum().isPresent();
        }
    }

    public Chunk chunk(long index) {
        return new Chunk(this, index, key.chunk(index), (int) Math.min(CHUNK_BYTES, size - index * CHUNK_BYTES));
    }

    public long chunks() {
        return (size + CHUNK_BYTES - 1) / CHUNK_BYTES;
    }
}
