package io.balefs.cache.chunk;

import io.balefs.cache.disk.PieceChecksums;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;

/** A file on the source whose bytes never change under its key. It is cached in chunks. */
public record Blob(CacheKey key, long size, Kind kind, Origin origin) {
    public static final int CHUNK_BYTES = 2 << 20;

    /** A buffer that holds data for the cache needs this much room after it, for checksums and alignment. */
    public static final int SLACK_BYTES = NativeBuffer.PAGE_BYTES;

    /** How a blob is read, and who checks its bytes. */
    public enum Kind {
        /** Read in small ranges that the reader checks against the pack index. */
        SHARD,
        /** Read in blocks that carry their own checksums. */
        PACK_INDEX,
        /** Fetched whole. The cache adds checksums. */
        SMALL_FILE,
        /** Streamed or mapped. The cache adds checksums. */
        LARGE_FILE,
        /** A large file that may change unnoticed: read ahead, but never stored. */
        VOLATILE_FILE;

        public boolean checksItself() {
            return this == SHARD || this == PACK_INDEX;
        }
    }

    /** Reads a range from the source, whole, or throws. */
    public interface Origin {
        void read(long offset, NativeBuffer into, int at, int length) throws IOException;
    }

    /** One unit of caching. */
    public record Chunk(Blob blob, long index, CacheKey key, int length) {
        public long start() {
            return index * CHUNK_BYTES;
        }

        public int storedBytes() {
            return blob.kind.checksItself() ? length : length + PieceChecksums.bytesFor(length);
        }
    }

    public Chunk chunk(long index) {
        return new Chunk(this, index, key.chunk(index), (int) Math.min(CHUNK_BYTES, size - index * CHUNK_BYTES));
    }

    public long chunks() {
        return (size + CHUNK_BYTES - 1) / CHUNK_BYTES;
    }
}
