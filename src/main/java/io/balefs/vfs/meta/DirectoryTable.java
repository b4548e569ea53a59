package io.balefs.vfs.meta;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.index.NestedPackRecord;
import io.balefs.source.Globs;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Keeps one {@link Directory} object for each cache id that is in use, and loads the others from the index. It also
 * applies the refreshes in the {@link ChangeLog}, because each object must have had its refresh before a reader sees
 * it. Any thread may call.
 */
final class DirectoryTable {
    /** Is below every number that a directory's record can have. */
    private static final long NO_PACK_SEQUENCE = -1;

    private final MetadataIndex index;
    private final PackGenerations packs;
    private final ChangeLog changes;
    private final CacheKey sourceKey;
    private final Globs liveGlobs;
    private final Directory root;

    /** Is held while objects are made for directories that the index has, so that no two threads make the same one. */
    private final Object loadLock = new Object();

    /** Every directory that anything still refers to, apart from the root. */
    private final Cache<Long, Directory> reachable =
            Caffeine.newBuilder().weakValues().executor(Runnable::run).build();

    /** Keeps the directories that were used lately from being collected. */
    private final Cache<Long, Directory> recent;

    DirectoryTable(
            MetadataIndex index,
            PackGenerations packs,
            ChangeLog changes,
            CacheKey sourceKey,
            Globs liveGlobs,
            DirectoryRecord rootRecord,
            MemoryBudget.Share memory) {
        this.index = index;
        this.packs = packs;
        this.changes = changes;
        this.sourceKey = sourceKey;
        this.liveGlobs = liveGlobs;
        root = new Directory(index, CacheIds.ROOT, null, rootRecord, sourceKey, liveGlobs);
        recent = memory.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.directories())
                .executor(Runnable::run)
                .build());
    }

    Directory root() {
        return root;
    }

    /** The directory with this id if it was used lately. This does not read the index. */
    @Nullable
    Directory findRecent(long cacheId) {
        return cacheId == CacheIds.ROOT ? root : recent.getIfPresent(cacheId);
    }

    /** The directory with this id, or null if the index lacks it or one of its ancestors. */
    @Nullable
    Directory find(long cacheId) throws IOException {
        Directory directory = findRecent(cacheId);
        if (directory != null) {
            return directory;
        }
        Deque<Map.Entry<Long, DirectoryRecord>> toLoad = new ArrayDeque<>();
        synchronized (loadLock) {
            for (long next = cacheId;
                    (directory = next == CacheIds.ROOT ? root : reachable.getIfPresent(next)) == null; ) {
                DirectoryRecord record = index.directory(next);
                if (record == null) {
                    return null;
                }
                toLoad.push(Map.entry(next, record));
                next = record.parent();
            }
            for (Map.Entry<Long, DirectoryRecord> below : toLoad) {
                directory = publish(below.getKey(), directory, below.getValue());
            }
            recent.put(cacheId, directory);
            return directory;
        }
    }

    /** Gives a directory that has been seen for the first time its id and its record. */
    Directory create(Directory parent, Name name, Attributes attributes, boolean settled) throws IOException {
        long cacheId = index.nextSequence();
        DirectoryRecord record = DirectoryRecord.first(parent.cacheId(), name, attributes, settled, cacheId);
        index.put(cacheId, record);
        return publish(cacheId, parent, record);
    }

    private Directory publish(long cacheId, Directory parent, DirectoryRecord record) throws IOException {
        Directory directory = new Directory(index, cacheId, parent, record, sourceKey, liveGlobs);
        // A directory that has a pack has had its tree invalidated, which saves asking the index about all the others.
        if (packs.hasNested() && record.treeInvalidatedSequence() != 0) {
            directory.nestedPack = index.nestedPacks().inUse(cacheId);
        }
        applyLoggedRefresh(directory);
        reachable.put(cacheId, directory);
        recent.put(cacheId, directory);
        return directory;
    }

    List<Directory> withNestedPacks() {
        return reachable.asMap().values().stream()
                .filter(directory -> directory.nestedPack != null)
                .sorted(Comparator.comparingInt(Directory::depth))
                .toList();
    }

    void refresh(Directory directory) throws IOException {
        NestedPackRecord nested = nestedPackFor(directory);
        MountedPack pack = packs.current();
        long digest = nested != null ? nested.digest() : pack == null ? ChangeLog.NO_PACK : pack.digest();
        apply(changes.putRefresh(directory.changeLogKey(), digest), directory);
    }

    private @Nullable NestedPackRecord nestedPackFor(Directory directory) {
        Directory top = PackLayer.topOfNestedPack(packs, directory);
        return top == null ? null : top.nestedPack;
    }

    void applyLoggedRefreshesBelow(Directory top, NestedPackRecord pack) throws IOException {
        if (changes.hasRefreshes()) {
            for (Directory directory : reachable.asMap().values()) {
                ChangeLog.Refresh refresh = changes.refreshOf(directory.changeLogKey());
                if (refresh != null && isBelow(directory, top)) {
                    repeat(refresh, directory, pack);
                }
            }
        }
    }

    private static boolean isBelow(Directory directory, Directory top) {
        Directory above = directory.parent();
        while (above != null && !above.equals(top)) {
            above = above.parent();
        }
        return above != null;
    }

    void applyLoggedRefreshes() throws IOException {
        applyLoggedRefresh(root);
        for (Directory directory : reachable.asMap().values()) {
            applyLoggedRefresh(directory);
        }
    }

    /** Repeats a refresh that this index has missed, or that the index had before it took the pack into use. */
    private void applyLoggedRefresh(Directory directory) throws IOException {
        ChangeLog.Refresh refresh = changes.refreshOf(directory.changeLogKey());
        if (refresh == null) {
            return;
        }
        NestedPackRecord nested = nestedPackFor(directory);
        MountedPack pack = packs.current();
        // Taking a pack into use invalidates everything older, so a pack made after the refresh leaves nothing to do.
        if (nested != null) {
            repeat(refresh, directory, nested);
        } else if (pack == null || pack.mayBeOlderThan(refresh)) {
            repeat(refresh, directory, pack == null ? NO_PACK_SEQUENCE : pack.sequence());
        }
    }

    private void repeat(ChangeLog.Refresh refresh, Directory directory, NestedPackRecord pack) throws IOException {
        if (refresh.mayOutdate(pack.digest(), pack.startedAtMillis())) {
            repeat(refresh, directory, pack.sequence());
        }
    }

    private void repeat(ChangeLog.Refresh refresh, Directory directory, long packSequence) throws IOException {
        if (index.appliedRefresh(directory.changeLogKey()) != refresh.epochMicros()
                || packSequence >= directory.record().treeInvalidatedSequence()) {
            apply(refresh, directory);
        }
    }

    private void apply(ChangeLog.Refresh refresh, Directory directory) throws IOException {
        directory.invalidateTree();
        index.putAppliedRefresh(directory.changeLogKey(), refresh.epochMicros());
    }
}
