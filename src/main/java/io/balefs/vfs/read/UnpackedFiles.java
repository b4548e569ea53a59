package io.balefs.vfs.read;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.source.OpenFileCache;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.NeverRestarts;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.SharedName;
import io.balefs.vfs.freshness.EarlyOpens;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.time.Duration;

/**
 * Connects the files that no shard supplies to the source. It opens them, and describes each version to the data cache
 * as a {@link Blob}, through which the data cache fetches the chunks of a large file. It owns the descriptors of the
 * large files that are being read. Any thread may call.
 *
 * <p>Every chunk is checked, after it has been read, to be of the version that the reader holds. If the source no
 * longer has that version, the read fails with ESTALE.
 */
public final class UnpackedFiles implements AutoCloseable {
    /**
     * The server is asked this often whether a large file that is being read has changed. The client is asked each
     * time.
     */
    private static final Duration SERVER_CHECK_INTERVAL = Duration.ofSeconds(1);

    private final Source source;
    private final EarlyOpens earlyOpens;
    private final Revalidator revalidator;
    private final FreshnessPolicy freshnessPolicy;
    private final Invalidations invalidations;
    private final OpenFileCache largeFiles = new OpenFileCache();

    /** The cache ids of the large files that have been opened, or confirmed by the server, within the interval. */
    private final Cache<Long, Boolean> recentlyConfirmed;

    /** The cache ids of the open large files that are known to have been renamed. */
    private final Cache<Long, Boolean> renamed;

    public UnpackedFiles(
            Source source,
            EarlyOpens earlyOpens,
            Revalidator revalidator,
            FreshnessPolicy freshnessPolicy,
            Invalidations invalidations,
            MemoryBudget.Share memory,
            Clock clock) {
        this.source = source;
        this.earlyOpens = earlyOpens;
        this.revalidator = revalidator;
        this.freshnessPolicy = freshnessPolicy;
        this.invalidations = invalidations;
        recentlyConfirmed = Caffeine.newBuilder()
                .expireAfterWrite(SERVER_CHECK_INTERVAL)
                .ticker(clock::nanos)
                .executor(Runnable::run)
                .build();
        renamed = memory.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.renamedFiles())
                .executor(Runnable::run)
                .build());
    }

    /** Whether the data cache may keep this version's bytes on disk. */
    boolean isCacheable(FileNode file, Location location) {
        return file.isSettled() && !freshnessPolicy.isLive(location.directory(), location.name());
    }

    /** The data cache's view of one version. The key is part of the cache's stored format. */
    @NeverRestarts("the source is read only when the blob's origin is called")
    public Blob blob(FileNode file, Location location) {
        Attributes version = file.attributes();
        boolean cacheable = isCacheable(file, location);
        // The timestamps of a file that has not settled do not tell its versions apart, but its cache id does.
        CacheKey key = keyOf(
                location.directory().dataKey(), location.name(), version, cacheable ? CacheIds.NONE : file.cacheId());
        Blob.Kind kind =
                !file.isLarge() ? Blob.Kind.SMALL_FILE : cacheable ? Blob.Kind.LARGE_FILE : Blob.Kind.VOLATILE_FILE;
        return new Blob(
                key,
                version.size(),
                kind,
                (offset, into, at, length) -> readLarge(file, location, offset, into, at, length),
                kind == Blob.Kind.LARGE_FILE ? new SharedFile(file, location) : null);
    }

    /** Only a version whose timestamps identify its bytes is shared with other nodes. */
    private final class SharedFile implements Blob.Sharing {
        private final FileNode file;
        private final Location location;

        SharedFile(FileNode file, Location location) {
            this.file = file;
            this.location = location;
        }

        @Override
        public byte[] name() {
            return new SharedName(false, location.path(), file.attributes().versionDigest()).encode();
        }

        /** The open descriptor also lets the reader go on if the file is removed, when no peer can find the file any more. */
        @Override
        @MayRestart
        public void checkAccess() throws IOException {
            largeFiles.use(file.cacheId(), openerOf(file, location), opened -> {});
        }
    }

    static CacheKey keyOf(CacheKey directory, Name name, Attributes version, long unsettledCacheId) {
        return directory.with(
                name.bytes(),
                version.inode(),
                version.size(),
                version.mtime(),
                version.mtimeNsec(),
                version.ctime(),
                version.ctimeNsec(),
                unsettledCacheId);
    }

    /** Opens a file, or takes the one that its lookup has opened. The caller closes it. ESTALE if the name is gone. */
    @MayRestart
    SourceFile open(FileNode file, Location location) throws IOException {
        earlyOpens.noteOpen(location.directory());
        SourceFile early = earlyOpens.take(file.cacheId());
        if (early != null) {
            return early;
        }
        try {
            return source.openUncached(location.path());
        } catch (ErrnoException e) {
            throw e.isAbsent() || e.is(Errno.ELOOP) ? new ErrnoException(Errno.ESTALE) : e;
        }
    }

    private IoSupplier<SourceFile> openerOf(FileNode file, Location location) {
        return () -> {
            recentlyConfirmed.put(file.cacheId(), true);
            return open(file, location);
        };
    }

    private void readLarge(FileNode file, Location location, long offset, NativeBuffer into, int at, int length)
            throws IOException {
        largeFiles.use(file.cacheId(), openerOf(file, location), opened -> {
            int count = opened.read(offset, into, at, length);
            boolean sync = !file.isSettled() || recentlyConfirmed.asMap().putIfAbsent(file.cacheId(), true) == null;
            Attributes now = opened.version(sync);
            if (count < length || !(opened.isVersion(now, file.attributes()) || wasOnlyRenamed(file, location, now))) {
                throw new ErrnoException(Errno.ESTALE);
            }
        });
    }

    /**
     * Whether a file that is open on the source has the same bytes, but has been renamed. After any other change of
     * ctime the reader finds the new version by its name. After a rename, only the open descriptor still leads to the
     * file.
     */
    private boolean wasOnlyRenamed(FileNode file, Location location, Attributes now) throws IOException {
        if (now.visibleInode() != file.attributes().visibleInode() || !now.sameData(file.attributes())) {
            return false;
        }
        if (renamed.getIfPresent(file.cacheId()) == null) {
            Node named = revalidator.check(location.directory(), location.name(), true);
            if (named instanceof FileNode other && other.attributes().visibleInode() == now.visibleInode()) {
                return false;
            }
            invalidations.dropName(location.directory().cacheId(), location.name(), false);
            renamed.put(file.cacheId(), true);
        }
        return true;
    }

    void closeIdle() {
        largeFiles.closeIdle();
        earlyOpens.closeIdle();
    }

    @Override
    public void close() {
        largeFiles.close();
    }
}
