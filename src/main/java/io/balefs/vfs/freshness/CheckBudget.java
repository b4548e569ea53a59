package io.balefs.vfs.freshness;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.vfs.api.CheckGroup;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Decides which optional checks are made, and whether a reader waits for them. An optional check is a {@code stat} of a
 * small file that {@code auto} freshness could serve without one.
 *
 * <p>A check is paid for from two token buckets. One holds checks, and bounds the load on the server. The other holds
 * time: a quarter of a second, which refills at 2 % of the time that passes. A slower server therefore gets fewer
 * checks.
 *
 * <p>While both buckets last, a lookup waits for its check, so a person at a shell gets exact answers. Once a bucket
 * runs dry the budget is <em>exhausted</em>, and nobody waits: only the {@code Sweep} checks files,
 * from the upper half of each bucket only. The budget stops being exhausted after a second without lookups, or when both
 * buckets are full again. Any thread may call.
 */
public final class CheckBudget {
    private static final double MAX_WAIT_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
    private static final double SHARE_OF_TIME = 0.02;
    private static final int MAX_AVERAGED_CHECKS = 64;

    /** However large the group is, a person at a shell gets this many exact answers. */
    private static final double MIN_BURST_IN_GROUP = 16;

    private static final double MAX_DEBT_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long QUIET_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** Times that many threads update are moved only in steps of this size, so that most calls only read them. */
    private static final long STEP_NANOS = QUIET_NANOS / 10;

    private final double nodeChecksPerSecond;
    private final double nodeBurst;
    private final CheckGroup group;

    /** How many of this node's mounts divide the rate, the burst and the time among them. */
    @GuardedBy("this")
    private int mountCount = 1;

    /** The tokens in the bucket of checks. */
    @GuardedBy("this")
    private double checks;

    /** The tokens in the bucket of time. This is negative after a check that took longer than the bucket held. */
    @GuardedBy("this")
    private double waitNanos = MAX_WAIT_NANOS;

    @GuardedBy("this")
    private long refilledAtNanos;

    /** A moving average, which each check pays in advance so that concurrent checks cannot overdraw the bucket. */
    @GuardedBy("this")
    private long typicalCheckNanos = TimeUnit.MILLISECONDS.toNanos(1);

    /** An average over many more checks than {@link #typicalCheckNanos}, for estimates that people read. */
    @GuardedBy("this")
    private double averageCheckNanos;

    @GuardedBy("this")
    private int averagedChecks;

    // These are read without the monitor, so that a job's lookups and listings take no lock.
    private volatile boolean exhausted;
    private volatile long lookedUpAtNanos;
    private volatile long listedAtNanos;

    /** How many more names the present run of listings may give without attributes; see {@link #leavesToLookup}. */
    private volatile long namesToLeave;

    /** The right to make one check. The time that it was expected to take has been paid already. */
    record Permit(long paidNanos) {}

    /** The rate and the burst are for all of this node's mounts of the source together, until they are shared with a group. */
    public CheckBudget(double checksPerSecond, double burst, CheckGroup group, long nowNanos) {
        this.group = group;
        nodeChecksPerSecond = checksPerSecond;
        nodeBurst = burst;
        checks = maxChecks();
        refilledAtNanos = nowNanos;
        lookedUpAtNanos = nowNanos - QUIET_NANOS;
        listedAtNanos = nowNanos - QUIET_NANOS;
    }

    public synchronized void shareAmong(int mounts) {
        mountCount = mounts;
    }

    synchronized int mountCount() {
        return mountCount;
    }

    @GuardedBy("this")
    private double maxChecks() {
        double burst = Math.max(
                Math.min(nodeBurst, MIN_BURST_IN_GROUP),
                nodeBurst * group.share().burstFactor());
        return nodeChecksPerSecond > 0 ? Math.max(1, burst / mountCount) : 0;
    }

    private double checksPerSecond() {
        return nodeChecksPerSecond * group.share().rateFactor();
    }

    /**
     * Whether a lookup should ask for a permit to wait for a check. This method spends nothing, so a request can ask
     * again after it has changed threads.
     */
    boolean letsReadersWait(long nowNanos) {
        long sinceLookup = nowNanos - lookedUpAtNanos;
        if (!exhausted || sinceLookup >= QUIET_NANOS) {
            return nodeChecksPerSecond > 0;
        }
        if (sinceLookup >= STEP_NANOS) {
            lookedUpAtNanos = nowNanos;
            recoverIfFull(nowNanos);
        }
        return false;
    }

    private synchronized void recoverIfFull(long nowNanos) {
        refill(nowNanos);
        if (checks >= maxChecks() && waitNanos >= MAX_WAIT_NANOS) {
            exhausted = false;
        }
    }

    /**
     * A permit for a check that a reader waits for, or null. After a quiet second, an empty time bucket is ignored.
     *
     * @param isJob whether the reader is taken for a job. A job that reads in bursts would keep both buckets empty, and
     *     stop the sweep. So a job gets only the upper halves, and one check more.
     */
    synchronized @Nullable Permit takeForReader(long nowNanos, boolean isJob) {
        refill(nowNanos);
        exhausted = checks < Math.max(1, isJob ? maxChecks() / 2 - 1 : 0)
                || (waitNanos <= (isJob ? MAX_WAIT_NANOS / 2 : 0) && nowNanos - lookedUpAtNanos < QUIET_NANOS);
        lookedUpAtNanos = nowNanos;
        return exhausted ? null : take();
    }

    /** A permit for a check that nobody waits for, or null. */
    synchronized @Nullable Permit takeForBackground(long nowNanos) {
        refill(nowNanos);
        return checks >= Math.max(1, maxChecks() / 2) && waitNanos >= MAX_WAIT_NANOS / 2 ? take() : null;
    }

    /** How many checks this mount can make in a second in the long run, at the server's recent speed. */
    synchronized double sustainedChecksPerSecond() {
        return Math.min(checksPerSecond(), SHARE_OF_TIME * 1e9 / Math.max(1, averageCheckNanos)) / mountCount;
    }

    /**
     * Whether a listing should give a file's name without its attributes. The kernel then looks the file up if it is
     * used, and the lookup can check it. After a quiet second this holds for as many names as there are checks left.
     */
    boolean leavesToLookup(long nowNanos) {
        long sinceListing = nowNanos - listedAtNanos;
        if (sinceListing < STEP_NANOS && namesToLeave == 0) {
            return false;
        }
        synchronized (this) {
            refill(nowNanos);
            long left = sinceListing < QUIET_NANOS ? namesToLeave : (long) checks;
            boolean leaves = left > 0 && (!exhausted || nowNanos - lookedUpAtNanos >= QUIET_NANOS);
            namesToLeave = leaves ? left - 1 : 0;
            listedAtNanos = nowNanos;
            return leaves;
        }
    }

    /** Settles a permit with the time that its check really took. */
    synchronized void finish(Permit permit, long tookNanos) {
        waitNanos = Math.max(-MAX_DEBT_NANOS, Math.min(MAX_WAIT_NANOS, waitNanos + permit.paidNanos - tookNanos));
        typicalCheckNanos = (typicalCheckNanos + tookNanos) / 2;
        averagedChecks = Math.min(MAX_AVERAGED_CHECKS, averagedChecks + 1);
        averageCheckNanos += ((double) tookNanos - averageCheckNanos) / averagedChecks;
    }

    @GuardedBy("this")
    private Permit take() {
        checks--;
        waitNanos -= typicalCheckNanos;
        return new Permit(typicalCheckNanos);
    }

    @GuardedBy("this")
    private void refill(long nowNanos) {
        double passedNanos = (double) Math.max(0, nowNanos - refilledAtNanos) / mountCount;
        refilledAtNanos = Math.max(refilledAtNanos, nowNanos);
        checks = Math.min(maxChecks(), checks + passedNanos / 1e9 * checksPerSecond());
        waitNanos = Math.min(MAX_WAIT_NANOS, waitNanos + passedNanos * SHARE_OF_TIME);
    }
}
