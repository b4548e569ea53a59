package io.balefs.vfs.meta;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.index.NestedPackRecord;
import io.balefs.source.Globs;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.util.Clock;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.packs.PackListing;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * A directory in use: its record from the metadata index, and what this mount has learned since it started. There is one
 * object for each cache id at a time, and the object keeps its ancestors alive. {@code MetadataCache} explains the
 * sequence numbers.
 *
 * <p>The monitor orders changes to the record and to the directory's dentries. Only this class and
 * {@code MetadataCache} take it, and never while waiting for the source. Readers do not take it, so the fields that
 * change are volatile.
 */
public final class Directory implements Node {
    /** In place of a time, for something that has not happened in this mount. */
    public static final long NEVER = 0;

    /** In place of a listing's sequence number, as in {@link DirectoryRecord#listingSequence}. */
    public static final long NO_LISTING = 0;

    /** Whether the kernel can have a cached listing of a directory. */
    private enum KernelListing {
        /** The root of a new mount, which nobody has listed yet. */
        NEVER_SERVED,

        /** The kernel was told to drop the listing, and no listing has been served since. */
        DROPPED,

        /** A listing has been served since the last drop, or that is not known. */
        MAY_BE_CACHED
    }

    private final MetadataIndex index;
    private final long cacheId;
    private final @Nullable Directory parent;
    private final SourcePath path;
    private final int depth;
    private final long changeLogKey;
    private final CacheKey dataKey;
    private final boolean live;
    private final boolean liveListing;
    private final AtomicInteger lookupsWithoutListing = new AtomicInteger();
    private final AtomicInteger namesSinceCheck = new AtomicInteger();

    private volatile DirectoryRecord record;
    private volatile long checkedAtNanos = NEVER;
    private volatile long checkedSequence;
    private volatile long listedAtNanos = NEVER;
    private volatile long replacedAtNanos = NEVER;
    private volatile long treeInDoubtAtNanos = NEVER;

    /** Set when a reply held a listing that a change had overtaken, so that the next check makes the kernel drop it. */
    private volatile boolean servedOutdatedListing;

    /** Starts as {@code MAY_BE_CACHED}, because an earlier object or an earlier daemon may have served a listing. */
    private volatile KernelListing kernelListing = KernelListing.MAY_BE_CACHED;

    /** Set once the directory's name is found to lead to no directory. */
    private volatile boolean removed;

    /** What a pack has for this directory; null until {@code PackLayer} has looked that up. */
    volatile @Nullable PackListing packListing;

    /** The pack of this very directory that is in use, unless this is the root. */
    volatile @Nullable NestedPackRecord nestedPack;

    private volatile @Nullable PackLookout lookout;

    Directory(
            MetadataIndex index,
            long cacheId,
            @Nullable Directory parent,
            DirectoryRecord record,
            CacheKey sourceKey,
            Globs liveGlobs) {
        this.index = index;
        this.cacheId = cacheId;
        this.parent = parent;
        this.record = record;
        path = parent == null ? SourcePath.ROOT : parent.path.child(record.name());
        depth = parent == null ? 0 : parent.depth + 1;
        changeLogKey = parent == null ? ChangeLog.ROOT : ChangeLog.directoryKey(parent.changeLogKey, record.name());
        dataKey = parent == null ? sourceKey : parent.dataKey.with(record.name().bytes());
        live = parent != null && (parent.live || liveGlobs.matches(parent.path, record.name()));
        liveListing = live || liveGlobs.matchesEntriesOf(path);
    }

    @Override
    public long cacheId() {
        return cacheId;
    }

    /** Null for the root. */
    public @Nullable Directory parent() {
        return parent;
    }

    public boolean isRoot() {
        return parent == null;
    }

    public SourcePath path() {
        return path;
    }

    /** How many directories lie above this one. */
    public int depth() {
        return depth;
    }

    /** The number that stands for this directory in the {@link ChangeLog}. */
    public long changeLogKey() {
        return changeLogKey;
    }

    /** The key from which the data cache's keys of this directory's files are made. */
    public CacheKey dataKey() {
        return dataKey;
    }

    /** Whether {@code --live} covers this directory, so that nothing in it may be cached. */
    public boolean isLive() {
        return live;
    }

    /**
     * Whether {@code --live} covers any of the entries, so that the directory's own version is asked for every time.
     */
    public boolean hasLiveListing() {
        return liveListing;
    }

    /** Counts the misses, and the lookups of names of unknown type, that went to the source for want of a listing. */
    public AtomicInteger lookupsWithoutListing() {
        return lookupsWithoutListing;
    }

    /** Counts the names of files that a job has been given since the last check of this directory. */
    public AtomicInteger namesSinceCheck() {
        return namesSinceCheck;
    }

    public @Nullable NestedPackRecord nestedPack() {
        return nestedPack;
    }

    public PackLookout lookout() {
        PackLookout existing = lookout;
        return existing != null ? existing : newLookout();
    }

    private synchronized PackLookout newLookout() {
        PackLookout only = lookout != null ? lookout : new PackLookout();
        lookout = only;
        return only;
    }

    /** Says that each directory below this one needs a check from this time or later, even under sampled freshness. */
    public void doubtTree(long nowNanos) {
        treeInDoubtAtNanos = nowNanos;
    }

    /** Whether this directory has not been checked since a tree that it lies in came into doubt, or was replaced. */
    public boolean isInDoubt() {
        for (Directory above = parent; above != null; above = above.parent) {
            if (checkedAtNanos < Math.max(above.treeInDoubtAtNanos, above.replacedAtNanos)) {
                return true;
            }
        }
        return false;
    }

    public DirectoryRecord record() {
        return record;
    }

    /** The attributes that the directory was last seen with. */
    public Attributes attributes() {
        return record.attributes();
    }

    public Entry toEntry(long ttlNanos) {
        Attributes attributes = attributes();
        return new Entry(cacheId, attributes, attributes.size(), ttlNanos, ttlNanos, false);
    }

    /** When the last check of this directory began, or {@link #NEVER}. */
    public long checkedAtNanos() {
        return checkedAtNanos;
    }

    /** The index's sequence number when the last check of this directory began. */
    public long checkedSequence() {
        return checkedSequence;
    }

    /** When this mount last finished listing the directory on the source, or {@link #NEVER}. */
    public long listedAtNanos() {
        return listedAtNanos;
    }

    /** For the root, when the source's path was last found to lead to another directory; otherwise {@link #NEVER}. */
    public long replacedAtNanos() {
        return replacedAtNanos;
    }

    /** Whether this directory's own name has been found to lead to no directory. */
    public boolean isRemoved() {
        return removed;
    }

    /** Whether this directory or one above it has been removed. A name that comes back gets a new object. */
    public boolean isInRemovedTree() {
        Directory above = this;
        while (above != null && !above.removed) {
            above = above.parent;
        }
        return above != null;
    }

    /** The sequence number of the latest invalidation of a whole tree that this directory lies in. */
    public long treeValidFrom() {
        long validFrom = 0;
        for (Directory above = this; above != null; above = above.parent) {
            validFrom = Math.max(validFrom, above.record.treeInvalidatedSequence());
        }
        return validFrom;
    }

    /** A pack that came into use before this sequence number is not believed about the directory's entries. */
    long packValidFrom() {
        return Math.max(record.invalidatedSequence(), treeValidFrom());
    }

    /** A dentry or a listing of this directory from before this sequence number is not believed. */
    public long validFrom() {
        return Math.max(record.changedSequence(), packValidFrom());
    }

    /** Makes the next check of this directory tell the kernel to drop its listing. */
    public void noteOutdatedListingServed() {
        servedOutdatedListing = true;
    }

    /** Call this after every attempt to list this directory, because one that failed may have served some entries. */
    public void noteListingServed() {
        kernelListing = KernelListing.MAY_BE_CACHED;
    }

    /** Call this for the root of a new mount, before the kernel is connected. */
    public void noteNeverListed() {
        kernelListing = KernelListing.NEVER_SERVED;
    }

    void markRemoved() {
        removed = true;
    }

    /** Records the source's answer about this directory. If the directory may have changed, its dentries lapse. */
    void observe(StatResult seen, Invalidations invalidations) throws IOException {
        Attributes attributes = seen.attributes();
        if (attributes == null || !attributes.isDirectory()) {
            removed = true;
            return;
        }
        synchronized (this) {
            if (seen.atNanos() < checkedAtNanos) {
                return; // a check that began later has been recorded already
            }
            DirectoryRecord before = record;
            boolean changed = !before.settled() || !before.attributes().sameVersion(attributes);
            if (changed) {
                store(before.withVersion(attributes, seen.settled(), index.nextSequence()));
            }
            if (servedOutdatedListing || (changed && needsListingDropped(seen))) {
                servedOutdatedListing = false;
                kernelListing = KernelListing.DROPPED;
                invalidations.dropListing(cacheId);
            }
            if (isRoot() && checkedAtNanos != NEVER && before.attributes().inode() != attributes.inode()) {
                replacedAtNanos = seen.atNanos();
            }
            namesSinceCheck.set(0);
            checkedSequence = seen.sequence();
            checkedAtNanos = seen.atNanos();
        }
    }

    /**
     * Dropping a listing also makes the kernel ignore the attributes in the reply that is being built, because
     * fuse_reverse_inval_inode raises the inode's attr_version. If every check of a directory that keeps changing dropped
     * the listing, the kernel would never learn that directory's owner and mode, and would judge access by the old ones.
     * So a listing is dropped only if one has been served since the last drop. The exception is the check that finds the
     * directory settled. That check repeats an earlier drop, in case a reply was still on its way at the time.
     */
    private boolean needsListingDropped(StatResult seen) {
        KernelListing state = kernelListing;
        return state == KernelListing.MAY_BE_CACHED || (state == KernelListing.DROPPED && seen.settled());
    }

    /** Records that this mount is changing the directory, without asking the source for the new version. */
    public synchronized void markChanging(Clock clock) throws IOException {
        // No real version has this ctime, so neither the pack nor a check that is under way can vouch for it.
        Attributes changing = attributes().withCtimeNanos(TimeUnit.MILLISECONDS.toNanos(clock.epochMillis()) + 1);
        store(record.withVersion(changing, false, index.nextSequence()));
        checkedAtNanos = clock.nanos();
    }

    /** Stops believing anything that is known about this directory's entries, including what the pack says. */
    public synchronized void invalidateEntries() throws IOException {
        store(record.withInvalidation(index.nextSequence(), false));
    }

    /** As {@link #invalidateEntries}, for this directory and all directories below it. */
    public synchronized void invalidateTree() throws IOException {
        store(record.withInvalidation(index.nextSequence(), true));
    }

    /** Stops believing what was learned about this tree before a sequence number. */
    synchronized void invalidateTreeBefore(long sequence) throws IOException {
        store(record.withInvalidation(Math.max(sequence, record.invalidatedSequence()), true));
    }

    /** Records that the index holds a complete listing. Returns the sequence number of the newest such listing. */
    public synchronized long recordListing(long sequence, Clock clock) throws IOException {
        long newest = Math.max(sequence, record.listingSequence());
        store(record.withListing(newest));
        listedAtNanos = clock.nanos();
        return newest;
    }

    /** Call this before a dentry is stored. Until the first call, lookups skip the index. */
    synchronized void noteHasDentries() throws IOException {
        if (!record.hasDentries()) {
            store(record.withDentries());
        }
    }

    @GuardedBy("this")
    private void store(DirectoryRecord newRecord) throws IOException {
        index.put(cacheId, newRecord);
        record = newRecord;
    }
}
