package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import io.balefs.index.MetadataIndex;
import io.balefs.index.SweepPosition;
import io.balefs.source.SourcePath;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Checks in the background what a job is served without a check: small files for edits in place, and directories under
 * sampled freshness. One <em>rotation</em> goes through everything in the {@link SweepOrder}. The position is kept in the
 * metadata index, so a later mount goes on where this one stopped.
 *
 * <p>In a group, the entries are divided into slices, and each member that sweeps takes one. A member goes through only the
 * directories that it has used, and no other member may have used them. So the members move on to the next slice in step, after
 * each rotation of the oldest.
 *
 * <p>The sweep runs only while files are being served unchecked, so an idle mount asks nothing. It makes one check at a
 * time, and pays for each from the {@link CheckBudget}, so it slows down with the server. The work runs as one task of the
 * {@link StallGuard} at a time, and only those tasks use the fields that are not volatile.
 */
public final class Sweep {
    private static final long MIN_ACTIVE_NANOS = TimeUnit.SECONDS.toNanos(2);

    /** A task deals with at most this many names, so that passing over fresh files takes little processor time. */
    private static final int MAX_STEPS_PER_TASK = 512;

    private static final long COUNT_SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(5);
    private static final long MIN_COUNT_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

    /** Counting pauses for this many times as long as it has taken. */
    private static final int PAUSE_PER_COUNT_TIME = 50;

    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final SweepOrder order;
    private final FreshnessPolicy freshnessPolicy;
    private final Revalidator revalidator;
    private final JobActivity activity;
    private final CheckBudget budget;
    private final StallGuard stallGuard;
    private final Invalidations invalidations;
    private final CheckGroup group;
    private final long ttlNanos;
    private final Clock clock;
    private final LongAdder checks = new LongAdder();
    private final Deque<SweepPosition> upcoming = new ArrayDeque<>();

    /** The last position that has been dealt with; null until it has been read from the index. */
    private @Nullable SweepPosition position;

    private long rotations;
    private long nextRotationNanos;
    private long nextCountNanos = System.nanoTime();

    /** The index's count of writes when the last complete count began, less the sweep's own writes since. */
    private long writesAtCount = -1;

    private boolean counting;

    /**
     * What the sweep has done, and what it has to do.
     *
     * @param entries the directories and files of a rotation
     * @param rotationSeconds how long a rotation takes at the server's recent speed; infinite if there is no budget
     */
    public record Stats(long checks, long entries, double rotationSeconds) {}

    public Sweep(
            MetadataIndex index,
            MetadataCache metadata,
            PackGenerations packs,
            FreshnessPolicy freshnessPolicy,
            Revalidator revalidator,
            JobActivity activity,
            CheckBudget budget,
            StallGuard stallGuard,
            Invalidations invalidations,
            CheckGroup group,
            Duration ttl,
            Clock clock) {
        this.index = index;
        this.metadata = metadata;
        this.order = new SweepOrder(index, metadata, packs);
        this.freshnessPolicy = freshnessPolicy;
        this.revalidator = revalidator;
        this.activity = activity;
        this.budget = budget;
        this.stallGuard = stallGuard;
        this.invalidations = invalidations;
        this.group = group;
        this.ttlNanos = Math.min(ttl.toNanos(), Entry.FOREVER);
        this.clock = clock;
    }

    /** Starts the work that the budget allows now, if any is due. The mount calls this a few times a second. */
    public Future<?> advance() {
        Future<?> task = isActive() && !stallGuard.isStalled() ? stallGuard.runInBackground(this, this::runTask) : null;
        return task != null ? task : CompletableFuture.completedFuture(true);
    }

    /** The kernel keeps an unchecked name for up to a TTL, and a job that still uses the name then asks again. */
    private boolean isActive() {
        return activity.hadUncheckedUseWithin(Math.max(MIN_ACTIVE_NANOS, ttlNanos + ttlNanos / 2));
    }

    private boolean runTask() throws IOException {
        if (budget.sustainedChecksPerSecond() > 0) {
            group.noteSweeping(rotations);
        }
        count();
        SweepPosition before = position != null ? position : index.sweepPosition();
        position = before;
        for (int steps = 0; steps < MAX_STEPS_PER_TASK && clock.nanos() >= nextRotationNanos && step(); ) {
            steps++;
        }
        if (!before.equals(position)) {
            index.put(requireNonNull(position));
            writesAtCount++;
        }
        return true;
    }

    /** Deals with the next position. Returns false if that has to wait. */
    private boolean step() throws IOException {
        if (upcoming.isEmpty()) {
            upcoming.addAll(order.after(requireNonNull(position)));
        }
        SweepPosition next = upcoming.peek();
        if (next == null) {
            // What this rotation has checked last is fresh for a TTL, so a pause keeps a small dataset from spinning.
            position = SweepPosition.START;
            rotations++;
            nextRotationNanos = clock.nanos() + Math.min(ttlNanos, MIN_ACTIVE_NANOS) / 2;
            return false;
        }
        IoAction check = checkAt(next);
        if (check != null && !run(check)) {
            return false;
        }
        position = upcoming.remove();
        return true;
    }

    /** The check that is due at a position, or null. A name that only the source can resolve is checked when it is used. */
    private @Nullable IoAction checkAt(SweepPosition at) throws IOException {
        Directory directory = metadata.findDirectory(at.directory());
        if (directory == null
                || directory.isInRemovedTree()
                || directory.isLive()
                || !isInOwnSlice(directory, at.name())) {
            return null;
        }
        if (at.name().equals(Name.EMPTY)) {
            return freshnessPolicy.freshNanos(directory) > 0 ? null : () -> revalidator.check(directory);
        }
        if (!(metadata.known(directory, at.name()) instanceof FileNode file)
                || file.isLarge()
                || freshnessPolicy.isLive(directory, at.name())
                || freshnessPolicy.freshNanos(file) > 0) {
            return null;
        }
        return () -> {
            if (revalidator.check(directory, at.name(), false).cacheId() != file.cacheId()) {
                invalidations.dropName(directory.cacheId(), at.name(), false);
            } else if (file.wasEdited()) {
                // A member that has joined since the edit was found still believes the pack.
                SourcePath path = directory.path().child(at.name());
                group.announce(
                        new Change(Change.Kind.FOUND, path, file.attributes().versionDigest()));
            }
        };
    }

    private boolean isInOwnSlice(Directory directory, Name name) {
        CheckGroup.Share share = group.share();
        return Math.floorMod(directory.changeLogKey() ^ name.hash(), share.slices()) == share.slice();
    }

    /** Makes a check, and returns false if the budget has nothing for it. */
    private boolean run(IoAction check) throws IOException {
        long startNanos = clock.nanos();
        CheckBudget.Permit permit = budget.takeForBackground(startNanos);
        if (permit == null) {
            return false;
        }
        try {
            check.run();
        } catch (ErrnoException e) {
            // A fault has been logged where it happened, and the next rotation tries again.
        } finally {
            budget.finish(permit, clock.nanos() - startNanos);
            checks.increment();
        }
        return true;
    }

    /** Counts what a rotation covers, again whenever the index has changed. */
    private void count() throws IOException {
        long startNanos = System.nanoTime();
        if (startNanos - nextCountNanos < 0 || (!counting && index.writes() == writesAtCount)) {
            return;
        }
        writesAtCount = counting ? writesAtCount : index.writes();
        do {
            counting = order.countSome();
        } while (counting && System.nanoTime() - startNanos < COUNT_SLICE_NANOS);
        long endNanos = System.nanoTime();
        nextCountNanos = endNanos + Math.max(MIN_COUNT_PAUSE_NANOS, PAUSE_PER_COUNT_TIME * (endNanos - startNanos));
    }

    public Stats stats() {
        double perSecond = budget.sustainedChecksPerSecond() * group.share().slices();
        double seconds = perSecond > 0 ? Math.max(ttlNanos / 1e9, order.size() / perSecond) : Double.POSITIVE_INFINITY;
        return new Stats(checks.sum(), order.size(), seconds);
    }
}
