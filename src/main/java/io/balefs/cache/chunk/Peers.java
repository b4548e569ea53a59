package io.balefs.cache.chunk;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.sys.NativeBuffer;
import java.io.InterruptedIOException;

/**
 * The other nodes of a mount's group, as the data cache uses them. Each chunk of a blob that has {@link Blob#sharing} has an
 * <em>owner</em>, which is the node that fetches the chunk from the source and serves the others.
 *
 * <p>Any thread may call. The methods that ask a node wait for a bounded time, and return false if the node has declined or
 * failed, or has sent bytes that fail their checksum. They may then have overwritten the buffer.
 */
public interface Peers {
    /** For a mount that is in no group. */
    Peers NONE = new Peers() {};

    /** Who owns a chunk. */
    enum Owner {
        /** The blob is not shared, the mount is in no group at the moment, or the node whose turn it is cannot keep the chunk. */
        NOBODY,
        THIS_NODE,
        PEER,
        /** Another node, which has lately failed to answer. */
        FAILING_PEER
    }

    /** This method never waits. */
    default Owner ownerOf(Chunk chunk) {
        return Owner.NOBODY;
    }

    /** How many nodes the group has, this one included. */
    default int nodes() {
        return 1;
    }

    /** Waits for the mount to have joined its group, within a few seconds that all callers share. */
    default void awaitGroup(Purpose purpose) throws InterruptedIOException {}

    /** Reads a range from the chunk's owner. The caller must still verify a pack's bytes by the pack's own checksums. */
    default boolean readRange(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        return false;
    }

    /** Fetches a chunk that {@link Chunk#isVerifiable} from its owner, to the start of a buffer. */
    default boolean fetch(Chunk chunk, NativeBuffer into, Purpose purpose) {
        return false;
    }

    /** As {@link #fetch}, for a chunk of this node's that another node may still have from before this one joined. */
    default boolean fetchFromEarlierOwner(Chunk chunk, NativeBuffer into) {
        return false;
    }

    /** Has the owner verify its copy of a chunk of which it has sent a damaged range, and drop the copy if it is damaged. */
    default void reportDamage(Chunk chunk) {}

    /** Has the owner copy a chunk to the owner's disk. */
    default boolean stage(Chunk chunk) {
        return false;
    }
}
