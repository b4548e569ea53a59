package io.balefs.vfs.packs;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFiles;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackReader;
import io.balefs.pack.PartId;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.NeverRestarts;
import io.balefs.util.Tuning;
import java.io.IOException;

/**
 * The index, shards and checksum files of one manifest, read through the data cache. Their names are unique, so a shard
 * that a later pack reuses stays cached. Any thread may call.
 */
public final class CachedPackFiles implements PackFiles {
    private final PackReader reader;
    private final CacheKey scope;
    private final DataCache dataCache;
    private final Cache<PartId, Blob> blobs;
    private volatile Blob.Kind shardKind = Blob.Kind.SHARD;

    /** Files of the same name and size share their cached bytes within a {@code scope}. */
    CachedPackFiles(PackReader reader, CacheKey scope, DataCache dataCache, MemoryBudget.Share memory) {
        this.reader = reader;
        this.scope = scope;
        this.dataCache = dataCache;
        blobs = memory.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.packParts())
                .executor(Runnable::run)
                .build());
    }

    /** Says that the mount shows only a subtree of the pack. Call this before any shard is read. */
    void notePartlyShown() {
        shardKind = Blob.Kind.PARTLY_SHOWN_SHARD;
    }

    public Manifest manifest() {
        return reader.manifest();
    }

    /** The path of the pack's directory. */
    public String location() {
        return reader.location();
    }

    /** If the cached bytes fail the check and the pack's own bytes pass it, the cached copy is discarded. */
    @Override
    @MayRestart
    public void read(PartId part, long offset, NativeBuffer into, int at, int length, Check check) throws IOException {
        Blob blob = blob(part, offset, length);
        dataCache.read(blob, offset, into, at, length);
        if (!check.passes()) {
            reader.read(part, offset, into, at, length, check);
            dataCache.discard(blob, offset, length);
        }
    }

    /** Copies a range to the data cache. Returns false if the range does not fit. */
    boolean warm(PartId part, long offset, long length, long unusedSinceMillis) throws IOException {
        return dataCache.warm(blob(part, offset, length), offset, length, unusedSinceMillis);
    }

    boolean canStage() {
        return dataCache.canStage();
    }

    boolean readStaged(PartId part, long offset, NativeBuffer into, int length) throws IOException {
        return dataCache.readStaged(blob(part, offset, length), offset, into, length);
    }

    void dropStagedPages(PartId part, long chunkIndex) throws PackFormatException {
        dataCache.dropPages(blob(part, chunkIndex * Blob.CHUNK_BYTES, 1).chunk(chunkIndex));
    }

    /** The data cache's view of a part. Throws unless the range lies inside the part. */
    @NeverRestarts("the pack is read only when the blob's origin is called")
    private Blob blob(PartId part, long offset, long length) throws PackFormatException {
        Blob blob = blobs.getIfPresent(part);
        if (blob == null || offset < 0 || offset > blob.size() - length) {
            Manifest.Part file = reader.describe(part, offset, length);
            blob = new Blob(
                    scope.with(file.name().getBytes(US_ASCII), file.sizeBytes()),
                    file.sizeBytes(),
                    part.kind() == PartId.Kind.SHARD ? shardKind : Blob.Kind.PACK_INDEX,
                    (from, into, at, count) -> reader.readUnchecked(part, from, into, at, count));
            blobs.put(part, blob);
        }
        return blob;
    }
}
