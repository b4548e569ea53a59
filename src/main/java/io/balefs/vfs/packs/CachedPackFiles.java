package io.balefs.vfs.packs;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.pack.ChunkChecksums;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFiles;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackReader;
import io.balefs.pack.PartId;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.NeverRestarts;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.SharedName;
import java.io.IOException;
import java.nio.IntBuffer;
import java.util.List;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * The index, shards and checksum files of one manifest, read through the data cache. Their names are unique, so a shard
 * that a later pack reuses stays cached. Any thread may call.
 */
public final class CachedPackFiles implements PackFiles {
    private final PackReader reader;
    private final SourcePath top;
    private final CacheKey scope;
    private final DataCache dataCache;
    private final Cache<PartId, Blob> blobs;
    private volatile Blob.Kind shardKind = Blob.Kind.SHARD;

    /** A shard or the index as other nodes know it. */
    @SuppressWarnings("ArrayRecordComponent") // the record is never compared
    private record SharedPart(byte[] name, IntBuffer checksums) implements Blob.Sharing {
        @Override
        public OptionalInt checksum(long chunkIndex) {
            return chunkIndex < checksums.limit()
                    ? OptionalInt.of(checksums.get((int) chunkIndex))
                    : OptionalInt.empty();
        }
    }

    /**
     * @param top the highest directory of the mount that the pack serves
     * @param scope files of the same name and size share their cached bytes within a scope
     */
    CachedPackFiles(PackReader reader, SourcePath top, CacheKey scope, DataCache dataCache, MemoryBudget.Share memory) {
        this.reader = reader;
        this.top = top;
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
        boolean fromPeer = dataCache.read(blob, offset, into, at, length);
        if (!check.passes()) {
            reader.read(part, offset, into, at, length, check);
            dataCache.discard(blob, offset, length, fromPeer);
        }
    }

    /** Copies a range to the data cache. Returns false if the range does not fit. */
    boolean warm(PartId part, long offset, long length, long unusedSinceMillis) throws IOException {
        return dataCache.warm(blob(part, offset, length), offset, length, unusedSinceMillis);
    }

    boolean canStage() {
        return dataCache.canStage();
    }

    boolean hasRoomToStage() {
        return dataCache.hasRoom(Blob.CHUNK_BYTES);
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
                    (from, into, at, count) -> reader.readUnchecked(part, from, into, at, count),
                    sharingOf(part, file));
            blobs.put(part, blob);
        }
        return blob;
    }

    /** A sums file vouches for what peers send, so it comes only from the source. */
    private Blob.@Nullable Sharing sharingOf(PartId part, Manifest.Part file) throws PackFormatException {
        if (part.kind() == PartId.Kind.SUMS) {
            return null;
        }
        ChunkChecksums checksums = part.kind() == PartId.Kind.INDEX
                ? manifest().indexChecksums()
                : manifest().shard(part.shardNumber()).chunkChecksums();
        SharedName name = new SharedName(true, top.child(Name.of(file.name())), file.sizeBytes());
        return new SharedPart(name.encode(), checksums.decode(file.sizeBytes()));
    }

    /** The index or the shard with this file name, or null. */
    public @Nullable Blob partNamed(Name name) throws PackFormatException {
        String text = name.toString();
        if (manifest().index().name().equals(text)) {
            return blob(PartId.INDEX, 0, 0);
        }
        List<Manifest.Shard> shards = manifest().shards();
        for (int number = 0; number < shards.size(); number++) {
            if (shards.get(number).name().equals(text)) {
                return blob(PartId.shard(number), 0, 0);
            }
        }
        return null;
    }
}
