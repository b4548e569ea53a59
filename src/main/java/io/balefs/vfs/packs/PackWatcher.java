package io.balefs.vfs.packs;

import io.balefs.sys.IoAction;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import io.balefs.vfs.Freshness;
import io.balefs.vfs.VfsSettings;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** The thread that looks for a newly published pack: twice a TTL, and sooner while the source's errors hide the pack. */
public final class PackWatcher implements AutoCloseable {
    private static final long MIN_INTERVAL_MILLIS = 250;
    private static final long MAX_RETRY_MILLIS = TimeUnit.SECONDS.toMillis(30);

    private final PackGenerations packs;
    private final IoAction swap;
    private final long intervalMillis;
    private final Warnings warnings;
    private final CompletableFuture<Boolean> firstLook = new CompletableFuture<>();
    private final Thread thread;

    /** With {@code lookAtOnce}, the first look is not left until an interval has passed. */
    public PackWatcher(
            PackGenerations packs, IoAction swap, VfsSettings settings, boolean lookAtOnce, Warnings warnings) {
        this.packs = packs;
        this.swap = swap;
        this.warnings = warnings;
        intervalMillis = settings.freshness() == Freshness.FROZEN
                ? Long.MAX_VALUE
                : Math.max(MIN_INTERVAL_MILLIS, settings.ttl().toMillis() / 2);
        thread = Threads.start("balefs-pack", () -> watch(lookAtOnce));
    }

    /** Gives the first look some time. A source that has stalled is not waited for. */
    public void awaitFirstLook(Duration limit) throws IOException {
        Threads.finishesWithin(firstLook, limit.toNanos());
    }

    public void afterFirstLook(Runnable action) {
        var unused = firstLook.thenRun(action);
    }

    private void watch(boolean lookAtOnce) {
        long retryMillis = MIN_INTERVAL_MILLIS;
        for (boolean atOnce = lookAtOnce; !Thread.currentThread().isInterrupted(); atOnce = false) {
            try {
                boolean retries = packs.isHiddenByAFault();
                Threads.sleep(atOnce ? 0 : retries ? Math.min(retryMillis, intervalMillis) : intervalMillis);
                retryMillis = retries ? Math.min(MAX_RETRY_MILLIS, 2 * retryMillis) : MIN_INTERVAL_MILLIS;
                swap.run();
            } catch (InterruptedIOException e) {
                return;
            } catch (IOException e) {
                warnings.warn("pack_damaged", "cannot take the new pack into use: " + e.getMessage());
            } finally {
                firstLook.complete(true);
            }
        }
    }

    @Override
    public void close() {
        thread.interrupt();
    }
}
