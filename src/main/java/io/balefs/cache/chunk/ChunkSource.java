package io.balefs.cache.chunk;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;

/**
 * One link in the chain of places that a chunk's bytes can come from: memory, local disk, the other nodes, the origin. Each
 * link knows only the next link, and passes on what it cannot answer. {@code DataCache} builds the chain, so a further
 * tier is one more implementation and one more line there.
 *
 * <p>A read has two steps, because the thread that takes a request from the kernel may not wait. It tries
 * {@link #readLocal} first, and only a thread that may wait goes on to {@link #readRemote}.
 *
 * <p>Any thread may call. Every buffer needs {@link Blob#SLACK_BYTES} after the range, which a link may overwrite.
 */
public interface ChunkSource {
    /** Reads a range of a chunk if this node has the chunk, and otherwise returns false. This never waits for the source. */
    boolean readLocal(Chunk chunk, int offset, NativeBuffer into, int at, int length);

    /** Reads a range that {@link #readLocal} did not find. This may wait without limit, but starts no fetch of the whole chunk. */
    @MayRestart
    SuppliedBy readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException;

    /** Fetches a whole chunk to the start of a buffer. This may wait without limit. The caller must close the result. */
    Fetched fetch(Chunk chunk, NativeBuffer into, Purpose purpose) throws IOException;

    /** The link that has supplied a range which this node did not have. */
    enum SuppliedBy {
        /** The range has arrived in memory with the rest of its chunk, from a peer or from the origin. */
        MEMORY,
        PEER,
        ORIGIN
    }

    /** Why a whole chunk is fetched. */
    enum Purpose {
        /** A reader is waiting for the chunk, or is about to, so the fetch is never held back. */
        READER,
        /** The chunk is copied in the background. If its owner does not supply it, the fetch throws {@link NotSuppliedException}. */
        BACKGROUND,
        /** {@code balefs warm} has asked for the chunk. */
        WARM
    }

    /** Says that a background copy has to wait for another time, because the chunk is another node's to fetch. */
    final class NotSuppliedException extends IOException {
        public NotSuppliedException() {
            super("the chunk's owner has not supplied it");
        }
    }

    /**
     * A chunk that has arrived in a buffer. Storing is a separate step, so that readers can be served from the buffer
     * first. Until {@link #close}, other mounts that want the same chunk wait for this copy instead of fetching their own.
     */
    interface Fetched extends AutoCloseable {
        /** The result of a link that only fills the buffer. An earlier link may wrap it in a result that can be stored. */
        Fetched IN_BUFFER = new Fetched() {};

        /** Stores a chunk that the caller has made room for. Returns whether the chunk is on local disk. */
        default boolean store() {
            return false;
        }

        /** As {@link #store}, but does not try if the disk has lately been found full or failing. */
        default boolean storeIfRoom() {
            return store();
        }

        @Override
        default void close() {}
    }
}
