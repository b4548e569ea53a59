package io.balefs.vfs;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.source.Globs;
import io.balefs.source.SourcePath;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * A directory in use. There is one object for each id at a time, and it keeps its ancestors alive. Its lock orders
 * changes to its record and its rows; it is never held while waiting for the source, and readers do not take it.
 */
final class Directory implements Node {
    static final long NEVER = 0;

    final long id;
    final @Nullable Directory parent;
    final SourcePath path;

    /** How many directories lie above this one. */
    final int depth;

    /** What stands for this directory in the {@link ChangeLog}. */
    final long subject;
    /** What the cached data of its files is named under. */
    final CacheKey key;
    /** Whether nothing in it may be cached. */
    final boolean live;
    /** Whether its own version must be asked for every time. */
    final boolean liveListing;

    /** Counts the misses, and the lookups of names of unknown type, that went to the source for want of a listing. */
    final AtomicInteger questionsAListingAnswers = new AtomicInteger();

    final DirectoryPrefetcher.Progress fetched = new DirectoryPrefetcher.Progress();

    volatile DirectoryRecord record;
    /** What the pack has for it; null until that has been looked up. */
    volatile MountedPack.@Nullable Listing packed;

    volatile long checkedAtNanos = NEVER;
    volatile long checkedSequence;
    volatile long listedAtNanos = NEVER;
    /** Set when a reply held a listing that a change had overtaken, so that the next check makes the kernel drop it. */
    volatile boolean servedOutdatedListing;

    /** Set once its name is found to lead to no directory. */
    volatile boolean gone;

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
    boolean isGone() {
        Directory above = this;
        while (above != null && !above.gone) {
            above = above.parent;
        }
        return above != null;
    }

    /** The stamp below which nothing in its tree is believed, because of a refresh or of edits found. */
    long treeValidFrom() {
        long floor = 0;
        for (Directory above = this; above != null; above = above.parent) {
            floor = Math.max(floor, above.record.treeInvalidatedSequence());
        }
        return floor;
    }

    /** The stamp below which the pack is not believed about its entries. */
    long packValidFrom() {
        return Math.max(record.invalidatedSequence(), treeValidFrom());
    }

    /** The stamp below which its rows and its listing are not believed. */
    long validFrom() {
        return Math.max(record.changedSequence(), packValidFrom());
    }
}
