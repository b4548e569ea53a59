package io.balefs.vfs.meta;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.source.Globs;
import io.balefs.source.SourcePath;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.read.DirectoryPrefetcher;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * A directory in use. There is one object for each id at a time, and it keeps its ancestors alive. Its lock orders
 * changes to its record and its rows; it is never held while waiting for the source, and readers do not take it.
 */
public final class Directory implements Node {
    public static final long NEVER = 0;

    public final long id;
    public final @Nullable Directory parent;
    public final SourcePath path;

    /** How many directories lie above this one. */
    public final int depth;

    /** What stands for this directory in the {@link ChangeLog}. */
    public final long subject;
    /** What the cached data of its files is named under. */
    public final CacheKey key;
    /** Whether nothing in it may be cached. */
    public final boolean live;
    /** Whether its own version must be asked for every time. */
    public final boolean liveListing;

    /** Counts the misses, and the lookups of names of unknown type, that went to the source for want of a listing. */
    public final AtomicInteger questionsAListingAnswers = new AtomicInteger();

    public final DirectoryPrefetcher.Progress fetched = new DirectoryPrefetcher.Progress();

    public volatile DirectoryRecord record;
    /** What the pack has for it; null until that has been looked up. */
    public volatile MountedPack.@Nullable Listing packed;

    public volatile long checkedAtNanos = NEVER;
    public volatile long checkedSequence;
    public volatile long listedAtNanos = NEVER;
    /** Set when a reply held a listing that a change had overtaken, so that the next check makes the kernel drop it. */
    public volatile boolean servedOutdatedListing;

    /** Set once its name is found to lead to no directory. */
    public volatile boolean gone;

    Directory(long id, @Nullable Directory parent, DirectoryRecord record, CacheKey sourceKey, Globs globs) {
        this.id = id;
        this.parent = parent;
        this.record = record;
        path = parent == null ? SourcePath.ROOT : parent.path.child(record.name());
        depth = parent == null ? 0 : parent.depth + 1;
        subject = parent == null ? ChangeLog.ROOT : ChangeLog.directoryKey(parent.subject, record.name());
        key = parent == null ? sourceKey : parent.key.with(record.name().bytes());
        live = parent != null && (parent.live || globs.matches(parent.path, record.name()));
        liveListing = live || globs.matchesEntriesOf(path);
    }

    /** Whether this directory or one above it has been found gone. A name that comes back gets a new object. */
    public boolean isGone() {
        Directory above = this;
        while (above != null && !above.gone) {
            above = above.parent;
        }
        return above != null;
    }

    /** The stamp below which nothing in its tree is believed, because of a refresh or of edits found. */
    public long treeValidFrom() {
        long floor = 0;
        for (Directory above = this; above != null; above = above.parent) {
            floor = Math.max(floor, above.record.treeInvalidatedSequence());
        }
        return floor;
    }

    /** The stamp below which the pack is not believed about its entries. */
    public long packValidFrom() {
        return Math.max(record.invalidatedSequence(), treeValidFrom());
    }

    /** The stamp below which its rows and its listing are not believed. */
    public long validFrom() {
        return Math.max(record.changedSequence(), packValidFrom());
    }
}
