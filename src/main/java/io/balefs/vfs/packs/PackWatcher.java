package io.balefs.vfs.packs;

import io.balefs.sys.IoAction;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * The loop that looks for a newly published pack, and looks sooner while errors of the filesystem hide the pack. It
 * runs on a thread of its own until that thread is interrupted.
 */
public final class PackWatcher implements Runnable {
    /** The interval for a mount that looks for a new pack only when it is refreshed. */
    public static final long NEVER_MILLIS = Long.MAX_VALUE;

    private static final long MIN_INTERVAL_MILLIS = 250;
    private static final long MAX_RETRY_MILLIS = TimeUnit.SECONDS.toMillis(30);

    private final PackGenerations packs;
    private final IoAction switchToNewPack;
    private final long intervalMillis;
    private final boolean looksAtOnce;
    private final Warnings warnings;
    private final CompletableFuture<Boolean> firstLook = new CompletableFuture<>();

    /** With {@code looksAtOnce}, the first look does not wait for an interval to pass. */
    public PackWatcher(
            PackGenerations packs,
            IoAction switchToNewPack,
            long intervalMillis,
            boolean looksAtOnce,
            Warnings warnings) {
        this.packs = packs;
        this.switchToNewPack = switchToNewPack;
        this.intervalMillis = Math.max(MIN_INTERVAL_MILLIS, intervalMillis);
        this.looksAtOnce = looksAtOnce;
        this.warnings = warnings;
    }

    /** Waits for the first look to end, but no longer than the limit, since the filesystem may have stalled. */
    public void awaitFirstLook(Duration limit) throws IOException {
        Threads.finishesWithin(firstLook, limit.toNanos());
    }

    public void afterFirstLook(Runnable action) {
        var unused = firstLook.thenRun(action);
    }

    @Override
    public void run() {
        long retryMillis = MIN_INTERVAL_MILLIS;
        for (boolean atOnce = looksAtOnce; !Thread.currentThread().isInterrupted(); atOnce = false) {
            try {
                boolean retrying = packs.isHiddenByAFault();
                Threads.sleep(atOnce ? 0 : retrying ? Math.min(retryMillis, intervalMillis) : intervalMillis);
                retryMillis = retrying ? Math.min(MAX_RETRY_MILLIS, 2 * retryMillis) : MIN_INTERVAL_MILLIS;
                switchToNewPack.run();
            } catch (InterruptedIOException e) {
                return;
            } catch (IOException e) {
                warnings.warn("pack_damaged", "cannot take the new pack into use: " + e.getMessage());
            } finally {
                firstLook.complete(true);
            }
        }
    }
}
