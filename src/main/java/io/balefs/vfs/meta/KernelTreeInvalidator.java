package io.balefs.vfs.meta;

import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackIndex;
import io.balefs.util.NeverRestarts;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.KernelCache;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.NestedPacks;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/**
 * Makes the kernel ask again about everything in a tree. Files lose their names. Directories keep their names, because
 * dropping one would take the working directory from the processes inside it. They lose their attributes and listings,
 * which the kernel asks for before it goes into a directory.
 */
public final class KernelTreeInvalidator {
    private static final int ENTRIES_PER_BATCH = 1024;

    private final MetadataCache metadata;
    private final MetadataIndex index;
    private final PackGenerations packs;
    private final Invalidations invalidations;

    public KernelTreeInvalidator(
            MetadataCache metadata, MetadataIndex index, PackGenerations packs, Invalidations invalidations) {
        this.metadata = metadata;
        this.index = index;
        this.packs = packs;
        this.invalidations = invalidations;
    }

    /** Drops the whole mount's tree without waiting, so a thread that is answering a request may call this method. */
    @NeverRestarts("the thread of Invalidations walks the tree")
    public void dropAllInBackground() {
        invalidations.runInBackground(() -> drop(metadata.root()));
    }

    /** Returns when the kernel has forgotten. The calling thread must not be needed to answer requests. */
    public void drop(Directory top) throws IOException {
        KernelCache kernel = invalidations.kernel();
        if (kernel.dropTree(top.cacheId())) {
            return;
        }
        // Nobody knows which names the kernel holds, so every name that it could have been given is dropped.
        Deque<Long> pending = new ArrayDeque<>(List.of(top.cacheId()));
        while (!pending.isEmpty()) {
            Directory directory = metadata.findDirectory(pending.pop());
            if (directory == null || !kernel.dropNode(directory.cacheId(), true)) {
                continue;
            }
            index.forEachDentry(directory.cacheId(), (name, dentry) -> {
                if (dentry.directory()) {
                    pending.push(dentry.id());
                } else {
                    kernel.dropName(directory.cacheId(), name);
                }
            });
            for (MountedPack pack : recentPacksOf(directory)) {
                dropPackedNames(directory, pack, kernel);
            }
        }
    }

    /** The packs from which the kernel may have been given names in a directory. */
    private List<MountedPack> recentPacksOf(Directory directory) throws IOException {
        List<MountedPack> recent = new ArrayList<>(packs.recent());
        NestedPacks nested = packs.hasNested() ? packs.nested() : null;
        for (Directory above = directory; nested != null && above != null; above = above.parent()) {
            recent.addAll(nested.recent(above.cacheId()));
        }
        return recent;
    }

    private static void dropPackedNames(Directory directory, MountedPack pack, KernelCache kernel) {
        long cookie = 0;
        List<PackIndex.Found> batch;
        while ((batch = PackLayer.entriesAfter(pack, directory, cookie, ENTRIES_PER_BATCH)) != null
                && !batch.isEmpty()) {
            for (PackIndex.Found found : batch) {
                if (FileNode.of(pack, found) != null) {
                    kernel.dropName(directory.cacheId(), found.entry().name());
                }
                cookie = found.entry().hash();
            }
        }
    }
}
