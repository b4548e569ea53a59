package io.balefs.vfs.meta;

import io.balefs.index.MetadataIndex;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Takes a pack into use, and invalidates what the index and the kernel learned under the pack before it. Any thread may
 * call. The monitor lets one thread at a time look for a new pack, and is held while waiting for the pack's filesystem.
 */
public final class PackSwitcher {
    /** What the index stores in place of a generation while the mount has no pack. */
    private static final String NO_GENERATION = "";

    /** What {@link MetadataIndex#packSequence} returns if the index last went with another pack. */
    private static final long NOT_IN_INDEX = 0;

    private final PackGenerations packs;
    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final KernelTreeInvalidator kernelTree;
    private final boolean frozen;
    private volatile boolean hasDroppedKernelTree;

    /** {@code frozen} says that nothing in the kernel expires, so that only an invalidation can show it a new pack. */
    public PackSwitcher(
            PackGenerations packs,
            MetadataIndex index,
            MetadataCache metadata,
            KernelTreeInvalidator kernelTree,
            boolean frozen) {
        this.packs = packs;
        this.index = index;
        this.metadata = metadata;
        this.kernelTree = kernelTree;
        this.frozen = frozen;
    }

    /** Takes a newly published pack into use, if there is one. The thread must not be needed to answer requests. */
    public void switchToNewPack() throws IOException {
        if (useNextPack() && frozen) {
            hasDroppedKernelTree = true;
            kernelTree.drop(metadata.root());
        }
    }

    /** Does for directories that have a new nested pack what {@link #switchToNewPack} does for the root. */
    public void showNewPacks(List<Directory> tops) throws IOException {
        if (frozen) {
            for (Directory top : tops) {
                kernelTree.drop(top);
            }
        }
    }

    /** A resumed mount of a standalone pack can answer nothing without the pack, so each request looks for it. */
    @MayRestart
    public void findRequiredPack() throws IOException {
        if (packs.lacksRequiredPack()) {
            BlockingPolicy.UNBOUNDED.require();
            if (useNextPack()) {
                kernelTree.dropAllInBackground();
            }
        }
    }

    /** A resumed mount can find a new pack before it has a way to tell the kernel. Call this once it has one. */
    public void repeatMissedInvalidation() {
        if (hasDroppedKernelTree) {
            kernelTree.dropAllInBackground();
        }
    }

    private synchronized boolean useNextPack() throws IOException {
        PackLocator.OpenedPack next = packs.findNextPack();
        return next != null && use(next);
    }

    /** Serves from this pack, or from none. Returns whether that is news to the index. */
    public synchronized boolean use(PackLocator.@Nullable OpenedPack pack) throws IOException {
        String generation = pack == null ? NO_GENERATION : pack.generation();
        long storedSequence = index.packSequence(generation);
        boolean isNew = storedSequence == NOT_IN_INDEX;
        long sequence = isNew ? packs.newSequence() : storedSequence;
        if (pack != null) {
            if (isNew) {
                packs.remember(pack, sequence);
            }
            packs.use(pack, sequence);
        }
        if (isNew) {
            // What was learned under another pack may be older than this pack, and may refer to the other's entries.
            metadata.root().invalidateTreeBefore(sequence);
            index.setPackSequence(generation, sequence);
        }
        metadata.applyLoggedRefreshes(); // the pack may be older than a refresh in the log
        return isNew;
    }
}
