package io.balefs.vfs;

import io.balefs.index.MetadataIndex;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackWatcher;
import java.io.IOException;
import java.util.List;

/**
 * The last resort for a mount that was started by a release without a kernel id table. The ids that the kernel got from
 * that release resolve only through its index and its pack. If either has gone, the kernel must look up every name
 * again, although that takes the working directory from running processes.
 */
final class LostIdRecovery {
    private final PackGenerations packs;
    private final PackWatcher packWatcher;
    private final Directory root;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final Invalidations invalidations;
    private final IndexAtStart index;

    /** What the metadata index held when this daemon opened it. */
    record IndexAtStart(boolean wasEmpty, boolean knewAPack) {
        static IndexAtStart read(MetadataIndex index) throws IOException {
            return new IndexAtStart(index.startedEmpty(), !index.manifests().isEmpty());
        }
    }

    LostIdRecovery(
            PackGenerations packs,
            PackWatcher packWatcher,
            Directory root,
            FreshnessPolicy freshnessPolicy,
            DirectoryLister lister,
            Invalidations invalidations,
            IndexAtStart index) {
        this.packs = packs;
        this.packWatcher = packWatcher;
        this.root = root;
        this.freshnessPolicy = freshnessPolicy;
        this.lister = lister;
        this.invalidations = invalidations;
        this.index = index;
    }

    /** If ids have been lost, drops every name in the background and then runs {@code afterwards}. */
    void dropNamesIfIdsAreLost(Runnable afterwards) {
        packWatcher.afterFirstLook(() -> {
            if (index.wasEmpty || (index.knewAPack && packs.isMissing())) {
                invalidations.runInBackground(() -> {
                    dropNamesInRoot();
                    afterwards.run();
                });
            }
        });
    }

    /** Dropping a directory's name drops all the names below it too. */
    private void dropNamesInRoot() throws IOException {
        freshnessPolicy.ensureFresh(root);
        List<DirectoryLister.Item> items = lister.itemsAfter(root, DirectoryLister.START_COOKIE);
        while (!items.isEmpty()) {
            items.forEach(item -> invalidations.kernel().dropName(CacheIds.ROOT, item.name()));
            items = lister.itemsAfter(root, items.get(items.size() - 1).name().hash());
        }
    }
}
