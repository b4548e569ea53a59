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
import io.balefs.sys.NativeBuffer;
import java.io.IOException;

/** One manifest's files, read through the data cache. Their names are unique, so a shard stays cached across packs. */
public final class CachedPackFiles implements PackFiles {
    private final PackReader origin;
    private final DataCache dataCache;
    private final Cache<Integer, Blob> blobs =
            Caffeine.newBuilder().maximumSize(16_384).executor(Runnable::run).build();

    public CachedPackFiles(PackReader origin, DataCache dataCache) {
        this.origin = origin;
        this.dataCache = dataCache;
    }

    public Manifest manifest() {
        return origin.manifest();
    }

    public String location() {
        return origin.location();
    }

    @Override
    public void read(int part, long offset, NativeBuffer into, int at, int length, Check check) throws IOException {
        Blob blob = blob(part, offset, length);
        dataCache.read(blob, offset, into, at, length);
        if (!check.passes()) {
            origin.read(part, offset, into, at, length, check);
            dataCache.discard(blob, offset, length);
        }
    }

    /** Copies a range to local disk; returns false if it does not fit. */
    boolean warm(int part, long offset, long length, long unusedSinceMillis) throws IOException {
        return dataCache.warm(blob(part, offset, length), offset, length, unusedSinceMillis);
    }

    private Blob blob(int part, long offset, long length) throws PackFormatException {
        Blob blob = blobs.getIfPresent(part);
        if (blob == null || offset < 0 || offset > blob.size() - length) {
            Manifest.Part file = origin.describe(part, offset, length);
            blob = new Blob(
                    CacheKey.NONE.with(file.name().getBytes(US_ASCII), file.sizeBytes()),
                    file.sizeBytes(),
                    part < 0 ? Blob.Kind.PACK_INDEX : Blob.Kind.SHARD,
                    (from, into, at, count) -> origin.readUnchecked(part, from, into, at, count));
            blobs.put(part, blob);
        }
        return blob;
    }
}
