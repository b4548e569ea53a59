package io.balefs.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.MountCount;
import io.balefs.index.ChangeLog;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import java.io.Closeable;
import java.io.IOException;
import java.security.SecureRandom;
import java.util.Deque;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Opens one mount's files in the node's cache directory. A mount works without any of them, so a file that cannot be
 * written gives a warning and a stand-in that lives in memory. Whatever is opened is pushed on the stack of things that
 * the mount closes. Only the thread that opens the mount uses this class.
 */
final class MountCacheFiles {
    private final @Nullable CacheDirectory directory;
    private final String sourceLocation;
    private final CacheKey locationKey;
    private final Deque<Closeable> opened;
    private final Warnings warnings;

    /** Whether the source's changes were recorded only in an index, which has been evicted. */
    private boolean changesWereEvicted;

    private MountCacheFiles(
            @Nullable CacheDirectory directory, String sourceLocation, Deque<Closeable> opened, Warnings warnings) {
        this.directory = directory;
        this.sourceLocation = sourceLocation;
        // The change log and the count of mounts go by the source's path alone, and so outlast a replaced root.
        this.locationKey = CacheKey.NONE.with(ByteStrings.encode(sourceLocation));
        this.opened = opened;
        this.warnings = warnings;
    }

    /** For a mount that keeps everything in memory. */
    static MountCacheFiles none(String sourceLocation, Deque<Closeable> opened, Warnings warnings) {
        return new MountCacheFiles(null, sourceLocation, opened, warnings);
    }

    static MountCacheFiles open(
            MountSpec spec, String sourceLocation, SharedResources shared, Deque<Closeable> opened, Warnings warnings)
            throws IOException {
        String path = spec.cacheDirectory(sourceLocation);
        try {
            CacheDirectory directory = shared.acquireCacheDirectory(path);
            opened.push(() -> shared.release(directory));
            if (directory.isRemote()) {
                warnings.warn(
                        "cache_remote",
                        "the cache directory " + path
                                + " is not on a local disk, and must not be shared between nodes");
            }
            return new MountCacheFiles(directory, sourceLocation, opened, warnings);
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOTDIR)) {
                throw new UserError("cache directory " + path + " is not a directory");
            }
            warnUnusable(path, e, warnings);
            return none(sourceLocation, opened, warnings);
        }
    }

    @Nullable
    CacheDirectory directory() {
        return directory;
    }

    /** A free slot for a new mount's index, or null. */
    CacheDirectory.@Nullable Slot claimSlot(CacheKey sourceKey) throws IOException {
        if (directory == null) {
            return null;
        }
        changesWereEvicted = directory.wasOldIndexEvicted(sourceKey) && !hasChangeLog();
        return hold(() -> directory.claimSlot(sourceKey));
    }

    /** The slot that a predecessor has left, or null. */
    CacheDirectory.@Nullable Slot resumeSlot(String name, Fd lock) throws IOException {
        return directory == null ? null : hold(() -> directory.resumeSlot(Name.of(name), lock));
    }

    private CacheDirectory.@Nullable Slot hold(IoSupplier<CacheDirectory.Slot> opener) throws IOException {
        try {
            CacheDirectory.Slot slot = opener.run();
            opened.push(slot::close);
            recordPath(slot);
            return slot;
        } catch (ErrnoException e) {
            warnUnusable(e);
            return null;
        }
    }

    private void recordPath(CacheDirectory.Slot slot) throws IOException {
        try {
            requireNonNull(directory).recordPath(slot.source(), sourceLocation);
        } catch (ErrnoException e) {
            // The disk is full, which has a warning of its own. balefs cache list shows an id in place of the path.
        }
    }

    /** Whether some mount has created the source's change log before. */
    boolean hasChangeLog() {
        return directory != null && directory.hasShared(locationKey, ChangeLog.RECORDS_SUFFIX);
    }

    ChangeLog openChangeLog() {
        ChangeLog.Files files = null;
        try {
            files = directory == null
                    ? null
                    : ChangeLog.Files.open(suffix -> directory.openShared(locationKey, suffix));
        } catch (ErrnoException e) {
            warnUnusable(e);
        }
        ChangeLog changes = ChangeLog.open(files, warnings);
        opened.push(changes::close);
        if (changesWereEvicted) {
            changes.noteUnknownChanges();
        }
        return changes;
    }

    /** Counts this mount among the node's mounts of the source, and returns a way to read that count. */
    IntSupplier joinMountCount() {
        try {
            if (directory != null) {
                MountCount count = new MountCount(directory.openShared(locationKey, MountCount.SUFFIX));
                opened.push(count::close);
                return count::get;
            }
        } catch (ErrnoException e) {
            warnUnusable(e);
        }
        return () -> 1;
    }

    /** The number by which a cluster gives chunks to this node. Without a cache directory, it lasts as long as the daemon. */
    long nodeId() {
        try {
            if (directory != null) {
                return directory.nodeId();
            }
        } catch (ErrnoException e) {
            warnUnusable(e);
        }
        return new SecureRandom().nextLong();
    }

    private void warnUnusable(ErrnoException cause) {
        warnUnusable(requireNonNull(directory).path(), cause, warnings);
    }

    private static void warnUnusable(String path, ErrnoException cause, Warnings warnings) {
        warnings.warn(
                "cache_disk",
                "cannot write to the cache directory " + path + " (" + cause.getMessage()
                        + "); keeping metadata in memory");
    }
}
