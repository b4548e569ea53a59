package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.source.Source;
import io.balefs.util.MemoryBudget;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The arguments of {@code Vfs.open} that outlive the {@code Vfs}. The caller closes them after it.
 *
 * @param sourceKey the key from which the data cache's keys of this source's files are made
 * @param firstPack the pack to start with; null if there is none, or if the mount is resumed
 * @param mountCount counts the running mounts of this source on the node, which share the budget for checks
 * @param resumed whether an earlier daemon has served this mount. The source may then be failing or stalled, so the
 *     {@code Vfs} starts without asking the source, and looks for the pack in the background
 */
public record VfsDependencies(
        Source source,
        CacheKey sourceKey,
        PackGenerations packs,
        PackLocator.@Nullable OpenedPack firstPack,
        MetadataIndex index,
        ChangeLog changes,
        DataCache dataCache,
        PrefetchScheduler scheduler,
        MemoryBudget.Share memory,
        IntSupplier mountCount,
        CheckGroup group,
        boolean resumed) {}
