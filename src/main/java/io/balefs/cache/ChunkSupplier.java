package io.balefs.cache;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.util.OptionalInt;

/** The data cache as other nodes use it. Any thread that may wait may call, and each buffer needs {@link Blob#SLACK_BYTES}. */
public interface ChunkSupplier {

    /** Reads a range that is on this node to the start of a buffer, and otherwise returns false. This never waits for the source. */
    boolean readRange(Chunk chunk, int offset, NativeBuffer into, int length);

    /** Tries to bring a range that {@link #readRange} lacks to this node, if that is about as quick as reading the range by itself. */
    void obtainRange(Chunk chunk, int offset, int length) throws IOException;

    /** Whether the whole chunk is on this node. */
    boolean has(Chunk chunk);

    /** Whether the chunk would be kept on this node's disk if it were fetched. */
    boolean hasRoomFor(Chunk chunk);

    /** Fetches a chunk unless it is on this node already. Returns whether the chunk is here now. */
    boolean obtain(Chunk chunk, Purpose purpose) throws IOException;

    /**
     * Returns whether a chunk is on this node, after waiting for a fetch that is under way. No new fetch is started.
     *
     * @param onlyFromOrigin whether to wait only for a fetch from the source. A fetch from a peer could be waiting for the
     *     very node that asks
     */
    boolean awaitArrival(Chunk chunk, boolean onlyFromOrigin) throws IOException;

    /** Reads a whole chunk that is on this node, and returns its CRC-32C. The result is empty if the chunk is gone or damaged. */
    OptionalInt readWhole(Chunk chunk, NativeBuffer into);
}
