package io.balefs.vfs.freshness;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.meta.Directory;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * Tells a job from a person at a shell, by how many files are being used. Each lookup and each first read adds to a
 * level, which decays by a tenth each second. The mount is <em>busy</em> while that level is high: after 300 uses in a
 * burst, or at a steady 30 a second. A job counts as <em>running</em> for ten TTLs after the mount was last busy, which
 * bridges the pauses between epochs.
 *
 * <p>The daemon hears nothing of a file whose name is on lease and whose pages are cached. So one name in 128 is a
 * <em>probe</em>, which is never leased, and a lookup of a probe stands for the uses that went unheard. Any thread may call.
 */
public final class JobActivity {
    static final int NAMES_PER_PROBE = 128;
    static final int PAUSE_TTLS = 10;
    private static final double BUSY_LEVEL = 300;
    private static final double DECAY_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final long BATCH_GAP_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final long BUSY_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** For this long after the level was found high, uses are not counted, so that a job's requests take no lock. */
    private static final long STEP_NANOS = BUSY_NANOS / 10;

    private final long pauseNanos;
    private final Clock clock;

    @GuardedBy("this")
    private double level;

    @GuardedBy("this")
    private long levelAtNanos;

    private volatile long busyAtNanos = Directory.NEVER;
    private volatile long uncheckedAtNanos = Directory.NEVER;

    public JobActivity(Duration ttl, Clock clock) {
        this.pauseNanos = Math.min(ttl.toNanos(), Entry.FOREVER / PAUSE_TTLS) * PAUSE_TTLS;
        this.clock = clock;
    }

    /** The choice depends only on the path, so a name stays a probe from epoch to epoch. */
    static boolean isProbe(Directory directory, Name name) {
        return ((directory.changeLogKey() ^ name.hash()) & (NAMES_PER_PROBE - 1)) == 0;
    }

    public void noteUses(int count) {
        long nowNanos = clock.nanos();
        if (wasBusyWithin(STEP_NANOS, nowNanos)) {
            return;
        }
        synchronized (this) {
            level = Math.min(
                    BUSY_LEVEL, level * Math.exp(-(double) Math.max(0, nowNanos - levelAtNanos) / DECAY_NANOS) + count);
            levelAtNanos = Math.max(levelAtNanos, nowNanos);
            if (level >= BUSY_LEVEL) {
                busyAtNanos = levelAtNanos;
            }
        }
    }

    /** Notes that a file has been served without its check, or may have been because its name is on lease. */
    void noteUncheckedUse(long nowNanos) {
        if (uncheckedAtNanos == Directory.NEVER || nowNanos - uncheckedAtNanos >= STEP_NANOS) {
            uncheckedAtNanos = nowNanos;
        }
    }

    boolean hadUncheckedUseWithin(long nanos) {
        long at = uncheckedAtNanos;
        return at != Directory.NEVER && clock.nanos() - at < nanos;
    }

    public boolean isBusy() {
        return wasBusyWithin(BUSY_NANOS, clock.nanos());
    }

    /** Whether the mount has been busy within the gap that a job leaves between two batches. */
    boolean wasBusyLately() {
        return wasBusyWithin(BATCH_GAP_NANOS, clock.nanos());
    }

    boolean isJobRunning() {
        return wasBusyWithin(pauseNanos, clock.nanos());
    }

    private boolean wasBusyWithin(long nanos, long nowNanos) {
        long at = busyAtNanos;
        return at != Directory.NEVER && nowNanos - at < nanos;
    }
}
