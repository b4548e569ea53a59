package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import io.balefs.vfs.fill.KernelFiller;
import io.balefs.vfs.freshness.CheckBudget;
import io.balefs.vfs.freshness.Sweep;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.read.FileReads;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.function.IntSupplier;

/**
 * A mount's periodic work, which runs on a thread of its own until that thread is interrupted. It syncs the change log,
 * divides the budget for checks among the node's mounts, advances the sweep, keeps the index within the cache's size, and
 * closes idle files.
 */
final class Housekeeping implements Runnable {
    private static final long INTERVAL_MILLIS = 250;
    private static final int ROUNDS_BETWEEN_MOUNT_COUNTS = 8;

    private final ChangeLog changes;
    private final MetadataIndex index;
    private final DataCache dataCache;
    private final PackGenerations packs;
    private final FileReads reads;
    private final KernelFiller filler;
    private final Sweep sweep;
    private final CheckBudget budget;
    private final IntSupplier mountCount;
    private final Warnings warnings;

    /**
     * The index's count of writes when its size was last checked. It starts below any count, to force a first check.
     */
    private long indexWritesSeen = -1;

    Housekeeping(
            ChangeLog changes,
            MetadataIndex index,
            DataCache dataCache,
            PackGenerations packs,
            FileReads reads,
            KernelFiller filler,
            Sweep sweep,
            CheckBudget budget,
            IntSupplier mountCount,
            Warnings warnings) {
        this.changes = changes;
        this.index = index;
        this.dataCache = dataCache;
        this.packs = packs;
        this.reads = reads;
        this.filler = filler;
        this.sweep = sweep;
        this.budget = budget;
        this.mountCount = mountCount;
        this.warnings = warnings;
    }

    @Override
    public void run() {
        try {
            for (int round = 1; ; round++) {
                changes.sync();
                if (round % ROUNDS_BETWEEN_MOUNT_COUNTS == 0) {
                    shareCheckBudget();
                }
                keepIndexWithinCacheSize();
                dataCache.closeUnused();
                var unused = sweep.advance();
                filler.releaseIdle();
                reads.releaseIdle();
                packs.closeIdleFiles();
                Threads.sleep(INTERVAL_MILLIS);
            }
        } catch (InterruptedIOException e) {
            // The mount is closing.
        }
    }

    void shareCheckBudget() {
        budget.shareAmong(mountCount.getAsInt());
    }

    private void keepIndexWithinCacheSize() throws InterruptedIOException {
        try {
            long writes = index.writes();
            if (writes != indexWritesSeen && !index.isInMemory() && !dataCache.makeRoomForIndex()) {
                index.moveToMemory("--cache-size is too small for it");
            }
            indexWritesSeen = writes;
        } catch (InterruptedIOException e) {
            throw e;
        } catch (IOException e) {
            warnings.warn("cache_disk", "cannot keep the cache directory within its size: " + e.getMessage());
        }
    }
}
