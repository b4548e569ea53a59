package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteLocks;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.Set;

/**
 * Removes whole sources from a cache directory that mounts may be using, as {@code balefs cache evict} does.
 *
 * <p>Segments are deleted just as {@link CacheQuota} deletes them, so a reader either goes on with a segment that it has
 * open, or misses and asks the source. The {@link CacheAccount} then tells the running mounts to close the deleted files.
 * An index is deleted only if no mount holds its slot. The lock file, the empty slots and the files of {@link
 * CacheDirectory#openShared}, among them the change log, all stay.
 */
public final class SourceEviction {
    private static final Duration LOCK_TIMEOUT = Duration.ofSeconds(10);

    private final CacheDirectory cache;
    private final ByteLocks locks;
    private final CacheAccount account;

    private SourceEviction(CacheDirectory cache, Fd lockFile, CacheAccount account) {
        this.cache = cache;
        this.account = account;
        locks = new ByteLocks(lockFile);
    }

    /** Evicts the sources with these keys, which come from {@link CachedSource#key}. */
    public static void evict(CacheDirectory cache, Set<CacheKey> sources) throws IOException {
        try (Fd lockFile = cache.openLockFile();
                CacheAccount account = new CacheAccount(cache, lockFile, Clock.SYSTEM)) {
            new SourceEviction(cache, lockFile, account)
                    .remove(CacheUsageScan.take(cache).only(sources));
        }
    }

    private void remove(CacheUsageScan files) throws IOException {
        for (CacheUsageScan.SegmentUsage segment : files.segments()) {
            removeSegment(segment);
        }
        underQuotaLock(() -> {
            account.announceEviction();
            if (CacheUsageScan.take(cache).segments().isEmpty()) {
                account.noteFreed(ChunkCatalog.clear(cache));
            }
        });
        for (CacheUsageScan.SlotUsage slot : files.slots()) {
            if (cache.recordedPath(slot.source()) == null) {
                cache.noteOldIndexEvicted(slot.source());
            }
            cache.emptyIfIdle(slot.name());
        }
    }

    /** Freeing a file's blocks is slow, and happens at its last close. Mounts do not have to wait for that. */
    private void removeSegment(CacheUsageScan.SegmentUsage listed) throws IOException {
        Name name = listed.name();
        try (Fd heldOpen = cache.data().open(name, Fd.O_PATH | Fd.O_NOFOLLOW, 0)) {
            underQuotaLock(() -> {
                long bytes = heldOpen.stat().size();
                cache.data().unlink(name, false);
                account.noteFreed(bytes);
            });
        } catch (ErrnoException e) {
            if (!e.isAbsent()) { // a mount may have evicted the segment first
                throw e;
            }
        }
    }

    private void underQuotaLock(IoAction action) throws IOException {
        if (!locks.lock(CacheQuota.QUOTA_LOCK, LOCK_TIMEOUT)) {
            throw new UserError("a mount has kept " + cache.path() + " locked for " + LOCK_TIMEOUT.toSeconds()
                    + " seconds, and may be suspended; try again when it runs");
        }
        try {
            action.run();
        } finally {
            locks.unlock(CacheQuota.QUOTA_LOCK);
        }
    }
}
