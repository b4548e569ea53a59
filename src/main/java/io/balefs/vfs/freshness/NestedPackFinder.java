package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import io.balefs.index.NestedPackRecord;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.NeverRestarts;
import io.balefs.util.SingleFlight;
import io.balefs.util.Threads;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.freshness.NestedPackSearch.Step;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.NestedPackSwitcher;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Finds the packs of directories below the mount's root as readers come to need them, and notices when they are repacked.
 * Nothing is searched ahead, and an idle mount asks nothing: a search starts only when the source is about to be asked
 * about a directory that no pack serves, and goes down the path to that directory. {@link NestedPackSearch} does the work.
 *
 * <p>The looks run on the threads of the {@link StallGuard}, a few at a time, and a reader waits for one only for a limited
 * time. So a store that has stalled cannot keep a reader from the source. Any thread may call.
 */
public final class NestedPackFinder {
    private static final int MAX_RUNNING_LOOKS = 8;
    private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(2);

    /** A check of a directory has to end before the {@link StallGuard} takes it for a stall. */
    private static final long MAX_WAIT_IN_CHECK_NANOS = MAX_WAIT_NANOS / 4;

    private final PackGenerations packs;
    private final MetadataCache metadata;
    private final StallGuard stallGuard;

    /** Null for a mount that uses no nested packs. */
    private final @Nullable NestedPackSearch search;

    /** The directories whose looks are running. */
    private final Set<Directory> running = ConcurrentHashMap.newKeySet();

    /** {@code uses} counts the lookups that packs have answered, and the files that have been read. */
    public NestedPackFinder(
            PackGenerations packs,
            MetadataCache metadata,
            @Nullable NestedPackSwitcher switcher,
            StallGuard stallGuard,
            LongSupplier uses,
            Freshness freshness,
            Duration ttl,
            Clock clock) {
        this.packs = packs;
        this.metadata = metadata;
        this.stallGuard = stallGuard;
        search = switcher == null
                ? null
                : new NestedPackSearch(
                        metadata,
                        requireNonNull(packs.nested()).opener().places(),
                        switcher,
                        uses,
                        freshness,
                        ttl,
                        clock);
    }

    /**
     * Call this before a directory's entries are served. A pack that an earlier mount has used is looked for again before
     * it serves, and one that is in use is looked for again in the background once in each TTL.
     */
    @MayRestart
    void beforeServing(Directory directory) throws IOException {
        Directory top = PackLayer.topOfNestedPack(packs, directory);
        if (top == null || search == null) {
            return;
        }
        if (search.isDue(top, 2 * search.intervalNanos)) {
            boolean waits = search.lacksLook(top) && !stallGuard.isStalled();
            if (waits) {
                BlockingPolicy.BOUNDED.require();
            }
            look(search, top, Step.LOOK, waits ? MAX_WAIT_NANOS : 0);
        }
        NestedPackRecord pack = top.nestedPack();
        if (pack != null && !pack.equals(top.lookout().counted)) {
            top.lookout().counted = pack;
            packs.noteUsed(pack.path());
        }
    }

    /**
     * Call this before the source is asked about a directory's entries. Returns true if a pack has come into use that may
     * answer in the source's place.
     */
    @MayRestart
    boolean beforeAskingSource(Directory directory) throws IOException {
        if (search == null || directory.isRoot()) {
            return false;
        }
        BlockingPolicy.UNBOUNDED.require();
        return searchPathTo(search, directory, MAX_WAIT_NANOS);
    }

    /**
     * Call this before a directory is checked. While the kernel or the caches answer everything else, only these checks
     * show that the directory is still in use.
     */
    @MayRestart
    void beforeCheck(Directory directory) throws IOException {
        if (search == null || directory.isRoot()) {
            return;
        }
        Directory top = PackLayer.topOfNestedPack(packs, directory);
        if (top != null && search.isDue(top, search.intervalNanos)) {
            look(search, top, Step.LOOK, MAX_WAIT_IN_CHECK_NANOS);
        }
        // A directory that has only been looked up, and never entered, needs no pack.
        if (directory.record().hasDentries() || directory.record().listingSequence() != Directory.NO_LISTING) {
            searchPathTo(search, directory, MAX_WAIT_IN_CHECK_NANOS);
        }
    }

    private boolean searchPathTo(NestedPackSearch searcher, Directory directory, long waitNanos) throws IOException {
        MountedPack serving = PackLayer.packFor(packs, directory);
        if (directory.isLive() || (serving != null && PackLayer.isTrusted(serving, directory))) {
            return false;
        }
        Deque<Directory> path = new ArrayDeque<>();
        for (Directory above = directory; above != null && !above.isRoot(); above = above.parent()) {
            path.push(above);
        }
        searcher.noteAsk(path);
        for (Directory next : path) {
            Step step = searcher.nextStep(next);
            if (step == Step.WAIT) {
                return false;
            }
            if (step != Step.NOTHING && look(searcher, next, step, waitNanos)) {
                return true;
            }
        }
        return false;
    }

    /** Starts a look or joins the one under way. Returns true if it ends in time and a pack has come into use. */
    @NeverRestarts("a thread of the StallGuard looks")
    private boolean look(NestedPackSearch searcher, Directory directory, Step step, long waitNanos) throws IOException {
        if (running.size() >= MAX_RUNNING_LOOKS && !running.contains(directory)) {
            return false;
        }
        SingleFlight.Call<Object> call = stallGuard.runInBackground(directory.lookout(), () -> {
            running.add(directory);
            try {
                return searcher.look(directory, step);
            } finally {
                running.remove(directory);
            }
        });
        return call != null
                && waitNanos > 0
                && !stallGuard.isStalled()
                && Threads.finishesWithin(call, call.createdNanos() + waitNanos - System.nanoTime())
                && Threads.await(call).equals(true);
    }

    /**
     * Forgets what earlier looks have found, and looks at once for a repack of each nested pack in use. Returns the
     * directories that have a new pack. The calling thread must not be needed to answer requests.
     */
    public List<Directory> lookAgain() throws IOException {
        List<Directory> switched = new ArrayList<>();
        if (search != null) {
            search.startNewRound();
            for (Directory top : metadata.directoriesWithNestedPacks()) {
                if (!top.isInRemovedTree() && search.look(top, Step.LOOK)) {
                    switched.add(top);
                }
            }
        }
        return switched;
    }
}
