package io.balefs.vfs;

import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import io.balefs.vfs.freshness.CheckBudget;
import io.balefs.vfs.read.FileReads;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.function.IntSupplier;

/**
 * The thread that does a mount's periodic work. It syncs the change log, divides the budget for checks among the node's
 * mounts, keeps the index within the cache's size, and closes idle files.
 */
final class Housekeeping implements AutoCloseable {
    private static final long INTERVAL_MILLIS = 250;
    private static final int ROUNDS_BETWEEN_COUNTS = 8;

    private final Layers layers;
    private final FileReads reads;
    private final CheckBudget budget;
    private final IntSupplier mounts;
    private final Warnings warnings;
    private final Thread thread;

    Housekeeping(Layers layers, FileReads reads, CheckBudget budget, IntSupplier mounts, Warnings warnings) {
        this.layers = layers;
        this.reads = reads;
        this.budget = budget;
        this.mounts = mounts;
        this.warnings = warnings;
        thread = Threads.start("balefs-tidy", this::tidy);
    }

    private void tidy() {
        long writesSeen = -1;
        for (int round = 1; !Thread.currentThread().isInterrupted(); round++) {
            try {
                layers.changes().sync();
                if (round % ROUNDS_BETWEEN_COUNTS == 0) {
                    budget.shareAmong(mounts.getAsInt());
                }
                long writes = layers.index().writes();
                if (writes != writesSeen
                        && !layers.index().isInMemory()
                        && !layers.dataCache().makeRoomForIndex()) {
                    layers.index().moveToMemory("--cache-size is too small for it");
                }
                writesSeen = writes;
                layers.dataCache().closeUnused();
                reads.closeIdle();
                layers.packs().closeIdle();
                Threads.sleep(INTERVAL_MILLIS);
            } catch (InterruptedIOException e) {
                return;
            } catch (IOException e) {
                warnings.warn("cache_disk", "cannot keep the cache directory within its size: " + e.getMessage());
            }
        }
    }

    @Override
    public void close() {
        thread.interrupt();
    }
}
