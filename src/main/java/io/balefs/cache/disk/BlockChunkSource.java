package io.balefs.cache.disk;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.NeverRestarts;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/**
 * The link of the chain that keeps only the parts of a chunk that have been read. A program touches a few pages of each
 * mapped library, and a few files of each shard, and touches the same ones the next time. Copying whole chunks for such
 * a reader would fetch several times what it reads.
 *
 * <p>A chunk is divided into <em>blocks</em>. A read that misses is widened to whole blocks, and each block is stored as a
 * record of its own, like a small file. Until {@link #enable} is called, this link only passes calls on. Any thread may call.
 */
public final class BlockChunkSource implements ChunkSource {
    /** The block size and the keys of blocks are part of the cache's stored format. */
    private static final int BLOCK_BYTES = 64 << 10;

    private static final byte[] KEY_NAME = "block".getBytes(StandardCharsets.US_ASCII);

    private final DiskChunkStore store;
    private final ChunkSource next;
    private volatile boolean enabled;

    public BlockChunkSource(DiskChunkStore store, ChunkSource next) {
        this.store = store;
        this.next = next;
    }

    public void enable() {
        enabled = true;
    }

    public boolean keepsBlocksOf(Chunk chunk) {
        return enabled && chunk.blob().kind().isStorable() && chunk.blob().kind() != Blob.Kind.SMALL_FILE;
    }

    @Override
    public boolean readLocal(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        return (keepsBlocksOf(chunk) && readStored(chunk, offset, into, at, length) == length)
                || next.readLocal(chunk, offset, into, at, length);
    }

    /** Reads up to the first block that is missing, and returns the count. */
    private int readStored(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        int done = 0;
        while (done < length) {
            int within = (offset + done) % BLOCK_BYTES;
            int count = Math.min(length - done, BLOCK_BYTES - within);
            if (!store.read(block(chunk, offset + done - within), within, into, at + done, count)) {
                break;
            }
            done += count;
        }
        return done;
    }

    /** Stored blocks at either end of the range are not fetched again. The rest takes one request to the source. */
    @Override
    @MayRestart
    public SuppliedBy readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        int end = offset + length;
        if (!keepsBlocksOf(chunk) || !store.admits(block(chunk, startOfBlock(offset)), length)) {
            return next.readRemote(chunk, offset, into, at, length);
        }
        for (int from = offset + readStored(chunk, offset, into, at, length); from < end; ) {
            int last = startOfBlock(end - 1);
            while (last > from && store.contains(block(chunk, last))) {
                last -= BLOCK_BYTES;
            }
            int to = Math.min(end, last + BLOCK_BYTES);
            fetchBlocks(chunk, from, to, into, at + from - offset);
            from = to + readStored(chunk, to, into, at + to - offset, end - to);
        }
        return SuppliedBy.ORIGIN;
    }

    private void fetchBlocks(Chunk chunk, int from, int to, NativeBuffer into, int at) throws IOException {
        int start = startOfBlock(from);
        int length = Math.min(chunk.length(), startOfBlock(to - 1) + BLOCK_BYTES) - start;
        try (NativeBuffer blocks = NativeBuffer.allocate(length + Blob.SLACK_BYTES);
                NativeBuffer record = NativeBuffer.allocate(BLOCK_BYTES + Blob.SLACK_BYTES)) {
            next.readRemote(chunk, start, blocks, 0, length);
            blocks.copyTo(from - start, into, at, to - from);
            for (int done = 0; done < length; done += BLOCK_BYTES) {
                Chunk block = block(chunk, start + done);
                blocks.copyTo(done, record, 0, block.length());
                store.store(block, record);
            }
        }
    }

    /** Forgets the blocks of a chunk. */
    public void discard(Chunk chunk) {
        for (int start = 0; keepsBlocksOf(chunk) && start < chunk.length(); start += BLOCK_BYTES) {
            store.discard(block(chunk, start));
        }
    }

    @Override
    public Fetched fetch(Chunk chunk, NativeBuffer into, Purpose purpose) throws IOException {
        return next.fetch(chunk, into, purpose);
    }

    private static int startOfBlock(int offset) {
        return offset - offset % BLOCK_BYTES;
    }

    /** The block that starts at an offset in the chunk, as the only chunk of a small file. */
    @NeverRestarts("the source is read only when the blob's origin is called")
    private static Chunk block(Chunk chunk, int start) {
        Blob.Origin origin = (offset, into, at, length) ->
                chunk.blob().origin().read(chunk.start() + start + offset, into, at, length);
        int length = Math.min(BLOCK_BYTES, chunk.length() - start);
        return new Blob(chunk.key().with(KEY_NAME, start), length, Blob.Kind.SMALL_FILE, origin).chunk(0);
    }
}
