package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.ServedFiles;
import io.balefs.vfs.api.VfsSettings;
import io.balefs.vfs.fill.KernelFiller;
import io.balefs.vfs.freshness.CheckBudget;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.DirectorySampling;
import io.balefs.vfs.freshness.DirectorySightings;
import io.balefs.vfs.freshness.EarlyOpens;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.GroupChecks;
import io.balefs.vfs.freshness.HeardChanges;
import io.balefs.vfs.freshness.JobActivity;
import io.balefs.vfs.freshness.LookupCounters;
import io.balefs.vfs.freshness.NameLeases;
import io.balefs.vfs.freshness.NestedPackFinder;
import io.balefs.vfs.freshness.OptionalChecks;
import io.balefs.vfs.freshness.PackMismatches;
import io.balefs.vfs.freshness.Refresher;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.freshness.StallGuard;
import io.balefs.vfs.freshness.Sweep;
import io.balefs.vfs.meta.KernelTreeInvalidator;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.NestedPackSwitcher;
import io.balefs.vfs.meta.PackSwitcher;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.NestedPacks;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.packs.PackWatcher;
import io.balefs.vfs.read.DirectoryPrefetcher;
import io.balefs.vfs.read.FileLocator;
import io.balefs.vfs.read.FileReads;
import io.balefs.vfs.read.SharedBlobFinder;
import io.balefs.vfs.read.SmallFileLoader;
import io.balefs.vfs.read.UnpackedFiles;
import java.io.IOException;
import java.time.Duration;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import org.jspecify.annotations.Nullable;

/**
 * The objects to which a {@code Vfs} hands its requests. This class builds them, starts their threads and stops them
 * again. It answers no request itself.
 */
final class VfsComponents {
    private static final Duration WAIT_FOR_PACK_AT_RESUME = Duration.ofSeconds(2);
    private static final long WAIT_FOR_THREAD_MILLIS = 1000;

    final Source source;
    final PackGenerations packs;
    final MetadataCache metadata;
    final Invalidations invalidations;
    final StallGuard stallGuard;
    final LookupCounters lookups = new LookupCounters();
    private final EarlyOpens earlyOpens = new EarlyOpens();
    final PackSwitcher packSwitcher;
    final boolean isFrozenByUser;
    private final PackWatcher packWatcher;
    private final NestedPackFinder nestedPacks;
    final DirectorySightings sightings;
    final GroupChecks groupChecks;
    final Revalidator revalidator;
    final Freshness freshness;
    final JobActivity activity;
    final OptionalChecks optionalChecks;
    final NameLeases leases;
    final Sweep sweep;
    final KernelFiller filler;
    final ServedFiles servedFiles = new ServedFiles();
    final FreshnessPolicy freshnessPolicy;
    final DirectoryLister lister;
    final Refresher refresher;
    final FileLocator locator;
    private final UnpackedFiles unpacked;
    private final SmallFileLoader smallFiles;
    final DirectoryPrefetcher prefetcher;
    final FileReads reads;
    final WarmJobs warmJobs;
    final @Nullable Acls acls;
    final StatFsCache statFs;
    final HeardChanges heardChanges;
    final SharedBlobFinder sharedBlobs;
    final CacheCoherence coherence;
    final NodeQueries queries;
    final LostIdRecovery lostIds;
    private final Housekeeping housekeeping;

    /** What {@link #close} ends, from the first to the last. */
    private final Deque<Runnable> closers;

    /** Builds and starts the components. If that fails, those that had been started are stopped again. */
    static VfsComponents open(VfsDependencies dependencies, VfsSettings settings, Clock clock, Warnings warnings)
            throws IOException {
        Deque<Runnable> closers = new ConcurrentLinkedDeque<>();
        boolean complete = false;
        try {
            Invalidations invalidations = Invalidations.start();
            closers.push(invalidations::close);
            StallGuard stallGuard = StallGuard.start(warnings);
            closers.push(stallGuard::close);
            PrefetchScheduler.Queue prefetchQueue = null;
            if (settings.fetchAhead() > 0) {
                prefetchQueue = dependencies
                        .scheduler()
                        .newQueue(
                                PrefetchScheduler.Priority.DIRECTORIES,
                                settings.fetchAhead(),
                                Tuning.CURRENT.directoryPrefetchBacklog());
                closers.push(prefetchQueue::close);
            }
            MetadataCache metadata = MetadataCache.open(
                    dependencies.index(),
                    dependencies.packs(),
                    dependencies.changes(),
                    dependencies.sourceKey(),
                    settings.live(),
                    invalidations,
                    dependencies.memory());
            VfsComponents components = new VfsComponents(
                    dependencies,
                    settings,
                    metadata,
                    LostIdRecovery.IndexAtStart.read(dependencies.index()),
                    invalidations,
                    stallGuard,
                    prefetchQueue,
                    closers,
                    clock,
                    warnings);
            components.start(dependencies.firstPack(), dependencies.resumed());
            complete = true;
            return components;
        } finally {
            if (!complete) {
                runAll(closers);
            }
        }
    }

    /** Only connects objects, from the lowest layer up. {@link #open} does all the I/O and starts all the threads. */
    private VfsComponents(
            VfsDependencies dependencies,
            VfsSettings settings,
            MetadataCache metadata,
            LostIdRecovery.IndexAtStart indexAtStart,
            Invalidations invalidations,
            StallGuard stallGuard,
            PrefetchScheduler.@Nullable Queue prefetchQueue,
            Deque<Runnable> closers,
            Clock clock,
            Warnings warnings) {
        this.source = dependencies.source();
        this.packs = dependencies.packs();
        this.metadata = metadata;
        this.invalidations = invalidations;
        this.stallGuard = stallGuard;
        this.closers = closers;
        MetadataIndex index = dependencies.index();
        ChangeLog changes = dependencies.changes();
        DataCache dataCache = dependencies.dataCache();
        MemoryBudget.Share memory = dependencies.memory();

        // A source that changes only with a new pack needs no checks, because a new pack invalidates everything.
        freshness = source.changesInPlace() ? settings.freshness() : Freshness.FROZEN;
        CheckGroup group = dependencies.group();
        sightings = new DirectorySightings(source, memory, clock);
        groupChecks = new GroupChecks(group, sightings, freshness, settings.ttl(), clock);
        KernelTreeInvalidator kernelTree = new KernelTreeInvalidator(metadata, index, packs, invalidations);
        packSwitcher = new PackSwitcher(packs, index, metadata, kernelTree, freshness == Freshness.FROZEN);
        isFrozenByUser = settings.freshness() == Freshness.FROZEN;
        long packIntervalMillis =
                isFrozenByUser ? PackWatcher.NEVER_MILLIS : settings.ttl().toMillis() / 2;
        packWatcher = new PackWatcher(
                packs, this::switchToNewPackAndTellGroup, packIntervalMillis, dependencies.resumed(), warnings);

        NestedPacks nested = packs.nested();
        nestedPacks = new NestedPackFinder(
                packs,
                metadata,
                nested == null
                        ? null
                        : new NestedPackSwitcher(packs, nested, index, changes, metadata, source.location(), warnings),
                stallGuard,
                this::countUses,
                freshness,
                settings.ttl(),
                clock);
        PackMismatches mismatches = new PackMismatches(packs, source.location(), lookups, warnings);
        activity = new JobActivity(settings.ttl(), clock);
        DirectorySampling sampling =
                new DirectorySampling(freshness, metadata.root(), activity, invalidations, clock, warnings);
        revalidator = new Revalidator(
                source,
                index,
                changes,
                metadata,
                earlyOpens,
                mismatches,
                kernelTree,
                sampling,
                nestedPacks,
                groupChecks,
                freshness,
                memory,
                clock,
                warnings);
        CheckBudget budget = new CheckBudget(settings.checksPerSecond(), settings.checkBurst(), group, clock.nanos());
        optionalChecks = new OptionalChecks(budget, revalidator, stallGuard, activity, clock);
        freshnessPolicy = new FreshnessPolicy(
                metadata,
                changes,
                revalidator,
                stallGuard,
                optionalChecks,
                sampling,
                nestedPacks,
                lookups,
                freshness,
                settings.ttl(),
                settings.live(),
                clock);
        leases = new NameLeases(
                freshnessPolicy,
                revalidator,
                stallGuard,
                sampling,
                activity,
                invalidations,
                metadata.root(),
                freshness,
                settings.ttl(),
                clock);
        sweep = new Sweep(
                index,
                metadata,
                packs,
                freshnessPolicy,
                revalidator,
                activity,
                budget,
                stallGuard,
                invalidations,
                group,
                settings.ttl(),
                clock);
        lister = new DirectoryLister(source, packs, index, metadata, freshnessPolicy, nestedPacks, clock);
        refresher = new Refresher(metadata, changes, revalidator, freshnessPolicy, kernelTree, invalidations, clock);

        locator = new FileLocator(metadata, freshnessPolicy, revalidator, invalidations);
        unpacked = new UnpackedFiles(source, earlyOpens, revalidator, freshnessPolicy, invalidations, memory, clock);
        smallFiles = new SmallFileLoader(dataCache, unpacked, locator, revalidator);
        prefetcher = new DirectoryPrefetcher(
                prefetchQueue, dataCache, metadata, freshnessPolicy, lister, smallFiles, memory);
        reads = new FileReads(dataCache, locator, unpacked, smallFiles, prefetcher);

        filler = new KernelFiller(
                dependencies.scheduler(),
                locator,
                freshnessPolicy,
                activity,
                invalidations,
                servedFiles,
                dependencies.mountCount(),
                memory,
                warnings);
        warmJobs = new WarmJobs(
                dependencies.scheduler(), metadata, freshnessPolicy, lister, dataCache, unpacked, smallFiles);
        acls = settings.allowOther()
                ? new Acls(source, index, metadata, revalidator, locator, invalidations, warnings)
                : null;
        statFs = new StatFsCache(source, stallGuard, clock);
        heardChanges = new HeardChanges(metadata, revalidator, freshnessPolicy, groupChecks, invalidations);
        sharedBlobs = new SharedBlobFinder(metadata, packs, freshnessPolicy, unpacked);
        coherence = new CacheCoherence(metadata, index, packs, changes, revalidator, earlyOpens, groupChecks, clock);
        queries = new NodeQueries(source, packs, index, metadata, locator, clock);
        lostIds = new LostIdRecovery(
                packs, packWatcher, metadata.root(), freshnessPolicy, lister, invalidations, indexAtStart);
        housekeeping = new Housekeeping(
                changes, index, dataCache, packs, reads, filler, sweep, budget, dependencies.mountCount(), warnings);
    }

    private void start(PackLocator.@Nullable OpenedPack firstPack, boolean resumed) throws IOException {
        // The open files are closed last, after the threads that read them have ended.
        closers.addLast(smallFiles::close);
        closers.addLast(unpacked::close);
        closers.addLast(earlyOpens::close);
        closers.push(warmJobs::close);
        closers.push(leases::close);
        closers.push(filler::close);
        housekeeping.shareCheckBudget();
        if (resumed) {
            metadata.applyLoggedRefreshes();
        } else {
            metadata.root().noteNeverListed();
            packSwitcher.use(firstPack);
            statFs.fetch();
            freshnessPolicy.ensureFresh(metadata.root());
        }
        startThread("balefs-tidy", housekeeping);
        startThread("balefs-pack", packWatcher);
        if (resumed) {
            packWatcher.awaitFirstLook(WAIT_FOR_PACK_AT_RESUME);
        }
    }

    private void switchToNewPackAndTellGroup() throws IOException {
        long before = sequenceOfRootPack();
        packSwitcher.switchToNewPack();
        if (sequenceOfRootPack() != before) {
            groupChecks.announce(new Change(Change.Kind.NEW_PACK, SourcePath.ROOT));
        }
    }

    private long sequenceOfRootPack() {
        MountedPack pack = packs.current();
        return pack == null ? 0 : pack.sequence();
    }

    private long countUses() {
        return lookups.fromPack() + reads.firstReads();
    }

    /** Looks at once for new packs of the source, of its ancestors and of the directories below it. */
    void lookForNewPacks() throws IOException {
        packs.lookEverywhereNext();
        packSwitcher.switchToNewPack();
        packSwitcher.showNewPacks(nestedPacks.lookAgain());
    }

    private void startThread(String name, Runnable loop) {
        Thread thread = Threads.start(name, loop);
        closers.push(() -> Threads.interruptAndJoin(thread, WAIT_FOR_THREAD_MILLIS));
    }

    void close() {
        runAll(closers);
    }

    private static void runAll(Deque<Runnable> closers) {
        for (Runnable closer; (closer = closers.poll()) != null; ) {
            closer.run();
        }
    }
}
