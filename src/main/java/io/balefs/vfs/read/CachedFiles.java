package io.balefs.vfs.read;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.vfs.api.CacheIds;
import java.util.Deque;

/**
 * The data cache's copies of small files, by path and version, for a packer that works beside the mount's readers. Whichever
 * of them needs a file first fetches it for both. A version must have settled. Any thread may call.
 */
public final class CachedFiles {
    private static final long MAX_UNCHECKED_BYTES = 32 << 20;
    private static final int CHECKS_PER_CACHE = 16;

    private final DataCache dataCache;
    private final CacheKey sourceKey;

    /** How much more may be offered before the cache's size is looked at again. */
    @GuardedBy("this")
    private long uncheckedBytes;

    @GuardedBy("this")
    private boolean halfEmpty;

    public CachedFiles(DataCache dataCache, CacheKey sourceKey) {
        this.dataCache = dataCache;
        this.sourceKey = sourceKey;
    }

    /** Copies a file to the start of a buffer, and returns false if the cache lacks this version. */
    public boolean read(SourcePath path, Attributes version, NativeBuffer into) {
        return dataCache.readUncounted(blob(path, version), 0, into, 0, (int) version.size());
    }

    /** Keeps a file that no reader has asked for yet. Such files leave half of the cache to those that readers do ask for. */
    public void offer(SourcePath path, Attributes version, NativeBuffer bytes) {
        Blob blob = blob(path, version);
        if (isHalfEmpty(blob.size()) && dataCache.hasRoom(blob.size()) && !dataCache.contains(blob)) {
            dataCache.store(blob, bytes);
        }
    }

    private synchronized boolean isHalfEmpty(long offeredBytes) {
        uncheckedBytes -= offeredBytes;
        if (uncheckedBytes < 0) {
            DataCache.Stats cache = dataCache.stats();
            halfEmpty = cache.usedBytes() < cache.limitBytes() / 2;
            uncheckedBytes = Math.min(MAX_UNCHECKED_BYTES, cache.limitBytes() / CHECKS_PER_CACHE);
        }
        return halfEmpty;
    }

    private Blob blob(SourcePath path, Attributes version) {
        Deque<Name> directories = path.names();
        directories.pollLast();
        CacheKey directory = sourceKey;
        for (Name name : directories) {
            directory = directory.with(name.bytes());
        }
        return new Blob(
                UnpackedFiles.keyOf(directory, path.name(), version, CacheIds.NONE),
                version.size(),
                Blob.Kind.SMALL_FILE,
                (offset, into, at, length) -> {
                    throw new ErrnoException(Errno.EIO); // the data cache never fetches a small file itself
                });
    }
}
