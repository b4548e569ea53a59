package io.balefs.vfs.freshness;

import io.balefs.pack.PackEntry;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.LeasedNames;
import io.balefs.vfs.meta.Directory;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Gives the kernel a job's names on <em>lease</em>: without a timeout, and with the duty to tell the kernel when they may
 * have changed. An epoch that outlasts the TTL then sends no LOOKUP for those names. Any thread may call.
 *
 * <p><b>Under auto freshness</b>, only the names of small files are leased, and only in a directory in which a job has
 * used many names within one TTL. {@link LeaseKeeper} checks each such directory shortly before its TTL runs out, and ends
 * its leases if the check shows a change or does not come back. That keeps the promise for a process whose working
 * directory is the changed one, and which therefore looks up no directory.
 *
 * <p>The names of directories keep their TTL. A reader that comes by a path thus still asks about each directory once in a
 * TTL, which shows that the directory is in use. It also gives this class a reply to hold back: if leases have outlasted
 * the check that vouched for them, as after a crash, the reply waits until they have been ended.
 *
 * <p><b>Under sampled freshness</b>, the names of small files and of directories are leased, and no check stands behind
 * a lease. Other mounts get no leases: strict freshness could not end them in time, and frozen freshness needs none.
 *
 * <p><b>Invariants.</b>
 *
 * <ul>
 *   <li>A name is leased only if the directory's {@code validFrom} was the same before and after the name was looked up.
 *       So a change is either seen by the lookup, or makes the lease outdated.
 *   <li>An ending that begins after a grant either finds the name on record in {@link LeasedNames}, or makes
 *       {@code ReadOnlyVfs} take the lease out of the reply.
 *   <li>A successor knows nothing of the checks behind its predecessor's leases, so it ends them all.
 * </ul>
 */
public final class NameLeases implements AutoCloseable {
    /** With a shorter TTL, a background check could not come back in time. */
    private static final long MIN_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** With fewer names in use, checking a directory in the background costs more than their lookups. */
    private static final int MIN_NAMES_PER_TTL = 16;

    private final FreshnessPolicy freshnessPolicy;
    private final DirectorySampling sampling;
    private final JobActivity activity;
    private final Invalidations invalidations;
    private final LeaseKeeper keeper;
    private final boolean allowed;
    private final Clock clock;

    /** Null unless a transport can end leases. */
    private volatile @Nullable LeasedNames names;

    private volatile LeaseEndings.@Nullable Ending ofPredecessor;

    public NameLeases(
            FreshnessPolicy freshnessPolicy,
            Revalidator revalidator,
            StallGuard stallGuard,
            DirectorySampling sampling,
            JobActivity activity,
            Invalidations invalidations,
            Directory root,
            Freshness freshness,
            Duration ttl,
            Clock clock) {
        this.freshnessPolicy = freshnessPolicy;
        this.sampling = sampling;
        this.activity = activity;
        this.invalidations = invalidations;
        this.clock = clock;
        long ttlNanos = Math.min(ttl.toNanos(), Entry.FOREVER / JobActivity.PAUSE_TTLS);
        allowed = freshness.hasOptionalChecks() && ttlNanos >= MIN_TTL_NANOS;
        keeper = new LeaseKeeper(freshnessPolicy, revalidator, stallGuard, sampling, activity, root, ttlNanos, clock);
    }

    /** Starts to grant leases, after ending those that a predecessor has left. */
    public void enable(LeasedNames leased) {
        if (!leased.isEmpty()) {
            ofPredecessor = keeper.endings.start(leased, LeasedNames.Scope.EVERYTHING, false, this::runInBackground);
        }
        names = allowed ? leased : null;
    }

    private void runInBackground(Runnable work) {
        invalidations.runInBackground(work::run);
    }

    /**
     * The entry to give the kernel for a lookup, which may be on lease.
     *
     * @param validFrom the directory's {@code validFrom} from before the lookup
     */
    public Entry afterLookup(Directory directory, long validFrom, Name name, Entry entry) throws IOException {
        if (!entry.exists()) {
            return entry;
        }
        boolean isProbeOfLeasedNames = JobActivity.isProbe(directory, name) && hasLeasesIn(directory);
        if (isProbeOfLeasedNames) {
            activity.noteUncheckedUse(clock.nanos());
        }
        activity.noteUses(isProbeOfLeasedNames ? JobActivity.NAMES_PER_PROBE : 1);
        return leased(directory, validFrom, name, entry);
    }

    private boolean hasLeasesIn(Directory directory) {
        if (sampling.isEnabled()) {
            return names != null && activity.isJobRunning();
        }
        DirectoryLease lease = keeper.leases.get(directory.cacheId());
        if (lease != null) {
            lease.noteUse(clock.nanos());
        }
        return lease != null;
    }

    /** A sink that passes a directory's entries on, perhaps on lease. A listing does not count as a use of its files. */
    public DirectorySink leasing(Directory directory, DirectorySink sink) {
        long validFrom = directory.validFrom();
        if (names == null || !activity.isJobRunning()) {
            return sink;
        }
        return new DirectorySink() {
            @Override
            public boolean fits(Name name) {
                return sink.fits(name);
            }

            @Override
            public void add(Name name, long cookie, int type, long inode, @Nullable Entry entry) throws IOException {
                // Only a lookup of a directory can wait for the end of outdated leases, so a listing leaves it to one.
                Entry shown = entry == null || (entry.attributes().isDirectory() && hasOutdatedLeases(entry.id()))
                        ? null
                        : leased(directory, validFrom, name, entry);
                sink.add(name, cookie, type, inode, shown);
            }
        };
    }

    private boolean hasOutdatedLeases(long directory) {
        DirectoryLease lease = keeper.leases.get(directory);
        return lease != null && lease.isOutdated();
    }

    private Entry leased(Directory directory, long validFrom, Name name, Entry entry) throws IOException {
        LeasedNames leased = names;
        boolean granted = leased != null
                && activity.isJobRunning()
                && isLeasable(directory, entry)
                && !JobActivity.isProbe(directory, name)
                && directory.validFrom() == validFrom
                && !keeper.endings.isEndingIn(directory)
                && (sampling.isEnabled()
                        ? freshnessPolicy.isServable(directory) && keeper.canKeep(leased)
                        : grantWatched(leased, directory, validFrom));
        return granted ? entry.withLease() : entry;
    }

    /**
     * A large file is checked every second, and a directory in the root must not outlast the root's check. A
     * further edit of a file that has been edited in place does not outdate its directory's leases.
     */
    private boolean isLeasable(Directory directory, Entry entry) throws IOException {
        return entry.nameTtlNanos() > 0
                && (entry.attributes().isDirectory()
                        ? sampling.isEnabled() && !directory.isRoot()
                        : entry.cacheable()
                                && entry.size() <= PackEntry.MAX_SMALL_BYTES
                                && !freshnessPolicy.wasEdited(entry.id()));
    }

    private boolean grantWatched(LeasedNames leased, Directory directory, long validFrom) {
        DirectoryLease lease = keeper.leases.get(directory.cacheId());
        long nowNanos = clock.nanos();
        if (lease == null) {
            long freshNanos = freshnessPolicy.freshNanos(directory);
            if (directory.namesSinceCheck().incrementAndGet() < MIN_NAMES_PER_TTL
                    || !keeper.leavesTimeForCheck(freshNanos)
                    || keeper.leases.size() >= Tuning.CURRENT.leasedDirectories()
                    || !keeper.canKeep(leased)) {
                return false;
            }
            lease = keeper.leases.computeIfAbsent(
                    directory.cacheId(),
                    id -> new DirectoryLease(directory, validFrom, nowNanos + freshNanos, nowNanos));
        }
        return lease.validFrom == validFrom && lease.grant(nowNanos);
    }

    /** The entry to give the kernel for a directory itself. This may wait for leases in the directory to be ended. */
    @MayRestart
    public Entry forDirectory(Entry entry) throws IOException {
        LeaseEndings.Ending inherited = ofPredecessor;
        if (inherited != null && !inherited.awaitTold()) {
            return entry.withTtlsAtMost(0);
        }
        LeasedNames leased = names;
        DirectoryLease lease = keeper.leases.get(entry.id());
        if (leased == null || lease == null) {
            return entry;
        }
        long nowNanos = clock.nanos();
        lease.noteUse(nowNanos);
        activity.noteUncheckedUse(nowNanos);
        if (!lease.isOutdated()) {
            return entry;
        }
        LeaseEndings.Ending ending = keeper.endNow(leased, lease, this::runInBackground);
        long vouchedNanos = lease.vouchedUntilNanos - nowNanos;
        if (vouchedNanos > 0 && !ending.told.isDone()) {
            return entry.withTtlsAtMost(vouchedNanos);
        }
        return ending.awaitTold() ? entry : entry.withTtlsAtMost(0);
    }

    /** Runs a round of the keeper on this thread, and returns the checks and endings that are under way afterwards. */
    public List<Future<?>> runRound() {
        LeasedNames leased = names;
        return leased == null ? List.of() : keeper.runRound(leased);
    }

    /** How many directories are being checked in the background because names in them are on lease. */
    public int watchedDirectories() {
        return keeper.leases.size();
    }

    /** How many such checks have been made. */
    public long checks() {
        return keeper.checks();
    }

    @Override
    public void close() {
        keeper.close();
    }
}
