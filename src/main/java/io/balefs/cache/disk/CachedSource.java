package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What a cache directory holds of one source. A directory that replaces another at the same path is a source of its own.
 *
 * @param key only the high half, which is all that the names of the source's files hold
 * @param path null if only earlier releases, which did not record the path, have mounted the source
 * @param dataBytes without the space that running mounts have reserved and not yet written
 * @param usedAtMillis when the source's data was last read or written, or one of its indexes was last written
 */
public record CachedSource(
        CacheKey key, @Nullable String path, long dataBytes, long indexBytes, long usedAtMillis, boolean mounted) {

    /** Every source that has left files in the directory, even if eviction has left nothing but empty slots. */
    public static List<CachedSource> allIn(CacheDirectory cache) throws IOException {
        CacheUsageScan scan = CacheUsageScan.take(cache);
        List<CachedSource> sources = new ArrayList<>();
        for (CacheKey key : scan.sources()) {
            sources.add(describe(cache, key, scan.only(Set.of(key))));
        }
        return sources;
    }

    private static CachedSource describe(CacheDirectory cache, CacheKey key, CacheUsageScan files) throws IOException {
        long dataBytes = 0;
        long usedAtMillis = 0;
        for (CacheUsageScan.SegmentUsage segment : files.segments()) {
            dataBytes += Math.min(segment.bytes(), segment.writtenBytes());
            usedAtMillis = Math.max(usedAtMillis, segment.usedAtMillis());
        }
        long indexBytes = 0;
        boolean mounted = false;
        for (CacheUsageScan.SlotUsage slot : files.slots()) {
            mounted |= cache.isHeld(slot.name());
            for (Attributes file : filesBelow(cache.indexes(), slot.name())) {
                indexBytes += Math.min(file.size(), file.blocks() * 512);
                usedAtMillis = Math.max(usedAtMillis, file.mtimeNanos() / 1_000_000);
            }
        }
        return new CachedSource(key, cache.recordedPath(key), dataBytes, indexBytes, usedAtMillis, mounted);
    }

    /** A running mount adds and removes the files of its index at any time. */
    private static List<Attributes> filesBelow(Fd parent, Name name) throws IOException {
        try {
            Attributes file = parent.stat(name, Fd.NOFOLLOW, 0);
            if (!file.isDirectory()) {
                return List.of(file);
            }
            List<Attributes> files = new ArrayList<>();
            try (Fd directory = parent.openDirectory(name)) {
                for (Name child : directory.names()) {
                    files.addAll(filesBelow(directory, child));
                }
            }
            return files;
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                return List.of();
            }
            throw e;
        }
    }

    public long sizeBytes() {
        return dataBytes + indexBytes;
    }
}
