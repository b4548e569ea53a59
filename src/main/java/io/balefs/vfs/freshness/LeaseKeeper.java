package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Clock;
import io.balefs.util.NeverRestarts;
import io.balefs.util.SingleFlight;
import io.balefs.util.Threads;
import io.balefs.vfs.api.LeasedNames;
import io.balefs.vfs.meta.Directory;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the promise behind the leases that are out, in rounds on a thread of its own. A round checks the directories whose
 * TTL is about to run out, and ends the leases that are outdated, that are idle, or whose check has not come back in time.
 * The thread starts with the first lease. Any thread may call, and the monitor is held for a round.
 */
final class LeaseKeeper implements AutoCloseable {
    private static final long MIN_ROUND_NANOS = TimeUnit.MILLISECONDS.toNanos(50);
    private static final long MAX_ROUND_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
    private static final long MIN_LEAD_NANOS = TimeUnit.MILLISECONDS.toNanos(400);
    private static final long CLOSE_WAIT_MILLIS = 1000;

    /** Readers' checks wait in the same queue, so only this many are started at a time, and the rest in quick rounds. */
    private static final int MAX_CHECKS_UNDER_WAY = 64;

    private static final long QUICK_ROUND_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

    /** The leases under {@code auto} freshness, by their directories' cache ids. */
    final Map<Long, DirectoryLease> leases = new ConcurrentHashMap<>();

    final LeaseEndings endings = new LeaseEndings();

    private final FreshnessPolicy freshnessPolicy;
    private final Revalidator revalidator;
    private final StallGuard stallGuard;
    private final DirectorySampling sampling;
    private final JobActivity activity;
    private final Directory root;
    private final long ttlNanos;
    private final long roundNanos;
    private final Clock clock;
    private final LongAdder checks = new LongAdder();

    /** How long before a TTL runs out the next check starts. This grows when checks come back late. */
    @GuardedBy("this")
    private long leadNanos;

    @GuardedBy("this")
    private long nextIdleRoundNanos;

    /** The checks that were under way when this round began, and those that the round has started. */
    @GuardedBy("this")
    private long checksUnderWay;

    @GuardedBy("this")
    private long rootValidFrom;

    @GuardedBy("this")
    private boolean closed;

    private volatile boolean started;
    private volatile @Nullable Thread thread;
    private volatile long pausedUntilNanos;

    LeaseKeeper(
            FreshnessPolicy freshnessPolicy,
            Revalidator revalidator,
            StallGuard stallGuard,
            DirectorySampling sampling,
            JobActivity activity,
            Directory root,
            long ttlNanos,
            Clock clock) {
        this.freshnessPolicy = freshnessPolicy;
        this.revalidator = revalidator;
        this.stallGuard = stallGuard;
        this.sampling = sampling;
        this.activity = activity;
        this.root = root;
        this.ttlNanos = ttlNanos;
        this.clock = clock;
        roundNanos = Math.max(MIN_ROUND_NANOS, Math.min(MAX_ROUND_NANOS, ttlNanos / 40));
        leadNanos = shortestLeadNanos();
    }

    private long shortestLeadNanos() {
        return Math.max(MIN_LEAD_NANOS, ttlNanos / 8);
    }

    /** Whether new leases can be kept. That needs a thread, and a source that has lately answered in time. */
    @NeverRestarts("the keeper's own thread runs the rounds")
    boolean canKeep(LeasedNames names) {
        return clock.nanos() >= pausedUntilNanos && (started || start(names));
    }

    /** Whether a directory that is fresh for this long can still be checked in time. */
    boolean leavesTimeForCheck(long freshNanos) {
        return freshNanos > shortestLeadNanos();
    }

    private synchronized boolean start(LeasedNames names) {
        if (!started && !closed) {
            rootValidFrom = root.treeValidFrom();
            started = Threads.tryStart("balefs-leases", () -> runRounds(names));
            pausedUntilNanos = started ? 0 : clock.nanos() + ttlNanos;
        }
        return started;
    }

    private void runRounds(LeasedNames names) {
        thread = Thread.currentThread();
        while (!Thread.currentThread().isInterrupted() && !isClosed()) {
            try {
                runRound(names);
            } catch (RuntimeException e) {
                // Without rounds, the leases that are out would never end.
                Thread.currentThread().getUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), e);
            }
            LockSupport.parkNanos(hasMoreToCheck() ? QUICK_ROUND_NANOS : roundNanos);
        }
    }

    private synchronized boolean hasMoreToCheck() {
        return checksUnderWay >= MAX_CHECKS_UNDER_WAY && !stallGuard.isStalled();
    }

    private synchronized boolean isClosed() {
        return closed;
    }

    /** Runs a round, and returns the checks and endings that are under way afterwards. */
    List<Future<?>> runRound(LeasedNames names) {
        List<Runnable> withoutThread = new ArrayList<>();
        List<Future<?>> underWay = new ArrayList<>();
        synchronized (this) {
            if (sampling.isEnabled()) {
                endSampledLeases(names, withoutThread::add);
            } else {
                keepDirectories(names, withoutThread::add, underWay);
            }
        }
        withoutThread.forEach(Runnable::run);
        underWay.addAll(endings.untold());
        return underWay;
    }

    /** Under sampled freshness no check stands behind a lease, which lasts until a change is found or the job ends. */
    @GuardedBy("this")
    private void endSampledLeases(LeasedNames names, Consumer<Runnable> fallback) {
        Set<Long> outdated = sampling.takeOutdatedTrees();
        long validFrom = root.treeValidFrom();
        boolean jobEnded =
                !activity.isJobRunning() && !stallGuard.isStalled() && !names.isEmpty() && !endings.isEndingIn(root);
        if (validFrom != rootValidFrom || jobEnded) {
            endings.start(names, LeasedNames.Scope.EVERYTHING, true, fallback);
        } else if (!outdated.isEmpty()) {
            endings.start(names, new LeasedNames.Scope(outdated, true), true, fallback);
        }
        rootValidFrom = validFrom;
    }

    @GuardedBy("this")
    private void keepDirectories(LeasedNames names, Consumer<Runnable> fallback, List<Future<?>> underWay) {
        long nowNanos = clock.nanos();
        // Each ending scans the whole table of inodes, so idle leases are collected and ended together.
        boolean endsIdle = nowNanos >= nextIdleRoundNanos && !stallGuard.isStalled();
        boolean jobRunning = activity.isJobRunning();
        checksUnderWay = leases.values().stream()
                .filter(lease -> lease.check != null && !lease.check.isDone())
                .count();
        List<DirectoryLease> outdated = new ArrayList<>();
        List<DirectoryLease> idle = new ArrayList<>();
        List<DirectoryLease> late = new ArrayList<>();
        for (Iterator<DirectoryLease> all = leases.values().iterator(); all.hasNext(); ) {
            DirectoryLease lease = all.next();
            LeaseEndings.Ending ending = lease.ending;
            if (ending != null) {
                if (ending.isOver()) {
                    all.remove();
                }
            } else if (lease.isOutdated()) {
                outdated.add(lease);
            } else if (endsIdle && (!jobRunning || lease.isIdle(nowNanos, ttlNanos))) {
                idle.add(lease);
            } else if (!renew(lease, nowNanos, underWay)) {
                late.add(lease);
            }
        }
        if (!idle.isEmpty()) {
            nextIdleRoundNanos = nowNanos + ttlNanos;
        }
        if (!late.isEmpty()) {
            allowForSlowChecks(nowNanos);
        } else if (leases.isEmpty() && !jobRunning) {
            leadNanos = shortestLeadNanos();
        }
        for (List<DirectoryLease> group : List.of(outdated, late, idle)) {
            end(names, group, fallback);
        }
    }

    /**
     * Starts a check if one is due. Returns false if the TTL is running out without an answer. A stalled source is the
     * exception, since a stall lets cached entries be served past their TTL.
     */
    @GuardedBy("this")
    private boolean renew(DirectoryLease lease, long nowNanos, List<Future<?>> underWay) {
        Directory directory = lease.directory;
        long freshNanos = freshnessPolicy.freshNanos(directory);
        // A check records a change before it records its own time, so a time that is read first cannot be too late.
        if (freshNanos > 0 && !lease.isOutdated()) {
            lease.vouchedUntilNanos = nowNanos + freshNanos;
        }
        SingleFlight.Call<Object> check = lease.check;
        if (check != null && !check.isDone()) {
            stallGuard.noteIfOverdue(check);
        } else if (freshNanos < leadNanos
                && checksUnderWay < MAX_CHECKS_UNDER_WAY
                && (check == null || nowNanos - lease.checkStartedNanos >= leadNanos / 2)) {
            check = stallGuard.runInBackground(revalidator.keyOf(directory), () -> {
                checks.increment();
                return revalidator.check(directory);
            });
            lease.check = check;
            lease.checkStartedNanos = nowNanos;
            checksUnderWay++;
        }
        if (check != null && !check.isDone()) {
            underWay.add(check);
        }
        return freshNanos > 2 * roundNanos || stallGuard.isStalled();
    }

    /** If even checks that start at half the TTL come back late, readers are better served by ordinary TTLs. */
    @GuardedBy("this")
    private void allowForSlowChecks(long nowNanos) {
        if (leadNanos >= ttlNanos / 2) {
            pausedUntilNanos = nowNanos + JobActivity.PAUSE_TTLS * ttlNanos;
        }
        leadNanos = Math.min(ttlNanos / 2, 2 * leadNanos);
    }

    /** Starts to end a lease now, unless that has begun already. A request calls this method when it finds a change. */
    @NeverRestarts("another thread ends the lease")
    synchronized LeaseEndings.Ending endNow(LeasedNames names, DirectoryLease lease, Consumer<Runnable> fallback) {
        if (lease.ending == null) {
            end(names, List.of(lease), fallback);
        }
        return requireNonNull(lease.ending);
    }

    @GuardedBy("this")
    private void end(LeasedNames names, List<DirectoryLease> group, Consumer<Runnable> fallback) {
        if (group.isEmpty()) {
            return;
        }
        Set<Long> directories =
                group.stream().map(lease -> lease.directory.cacheId()).collect(Collectors.toSet());
        // Grants stop first, so that no later grant can escape the decision to repeat the ending.
        group.forEach(DirectoryLease::refuseGrants);
        boolean repeat = group.stream().anyMatch(lease -> lease.mayHaveRepliesUnderWay(clock.nanos()));
        LeaseEndings.Ending ending = endings.start(names, new LeasedNames.Scope(directories, false), repeat, fallback);
        group.forEach(lease -> lease.ending = ending);
    }

    /** How many checks of directories have been made to keep leases. */
    long checks() {
        return checks.sum();
    }

    @Override
    public void close() {
        synchronized (this) {
            closed = true;
        }
        Threads.interruptAndJoin(thread, CLOSE_WAIT_MILLIS);
        endings.close();
    }
}
