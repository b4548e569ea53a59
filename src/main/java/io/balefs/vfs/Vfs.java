package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackEntry;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.StatFs;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.KernelCache;
import io.balefs.vfs.api.VfsSettings;
import io.balefs.vfs.freshness.CheckBudget;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.EarlyOpens;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.LookupCounters;
import io.balefs.vfs.freshness.OptionalChecks;
import io.balefs.vfs.freshness.PackMismatches;
import io.balefs.vfs.freshness.Refresher;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.freshness.StallGuard;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.KernelTreeInvalidator;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.meta.PackSwitcher;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.packs.PackWatcher;
import io.balefs.vfs.read.DirectoryPrefetcher;
import io.balefs.vfs.read.FileLocator;
import io.balefs.vfs.read.FileReads;
import io.balefs.vfs.read.SmallFileLoader;
import io.balefs.vfs.read.UnpackedFiles;
import java.io.IOException;
import java.time.Duration;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * A read-only view of a source, by cache id. A cache id names a directory, or one version of any other file, so this
 * class keeps no state for open files; see {@link CacheIds}. Transports translate requests into these calls and decide
 * nothing.
 *
 * <p>Any thread may call. A thread whose blocking policy is less than {@link BlockingPolicy#UNBOUNDED} may get
 * {@link BlockingPolicy.WouldBlockException}, and should then hand the request on. Expected failures are
 * {@link ErrnoException}s.
 */
public final class Vfs implements AutoCloseable {
    public static final long ROOT = CacheIds.ROOT;

    /** The room that a buffer needs after the range to be read. */
    public static final int READ_SLACK_BYTES = Blob.SLACK_BYTES;

    private static final Duration WAIT_FOR_PACK_AT_RESUME = Duration.ofSeconds(2);
    private static final long WAIT_FOR_THREAD_MILLIS = 1000;

    /** No filesystem that balefs is used on has a lower limit for the length of a name. */
    private static final int NAME_BYTES_ALWAYS_ALLOWED = 143;

    private static final int X_OK = 1;
    private static final int W_OK = 2;
    private static final int R_OK = 4;

    private final Source source;
    private final PackGenerations packs;
    private final MetadataCache metadata;
    private final Invalidations invalidations;
    private final StallGuard stallGuard;
    private final DaemonUser daemonUser = new DaemonUser();
    private final LookupCounters lookups = new LookupCounters();
    private final EarlyOpens earlyOpens = new EarlyOpens();
    private final PackSwitcher packSwitcher;
    private final PackWatcher packWatcher;
    private final Revalidator revalidator;
    private final OptionalChecks optionalChecks;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final Refresher refresher;
    private final FileLocator locator;
    private final UnpackedFiles unpacked;
    private final DirectoryPrefetcher prefetcher;
    private final FileReads reads;
    private final WarmJobs warmJobs;
    private final @Nullable Acls acls;
    private final StatFsCache statFs;
    private final CacheCoherence coherence;
    private final NodeQueries queries;
    private final LostIdRecovery lostIds;
    private final Housekeeping housekeeping;

    /** What {@link #close} ends, from the first to the last. */
    private final Deque<Runnable> closers;

    /**
     * What a mount has answered so far.
     *
     * @param packLookups the part of {@code cachedLookups} that found a file of the pack
     * @param firstReads reads from the start of a file, each of which stands for an open
     * @param staleFiles checks that found a file changed or gone while the cache still believed in it
     */
    public record Stats(
            long cachedLookups,
            long packLookups,
            long sourceLookups,
            long firstReads,
            long staleFiles,
            long filesFetchedAhead,
            boolean sourceStalled,
            CheckStats checks) {}

    /**
     * The optional checks that readers have waited for, for how long in all, and those that nobody waited for.
     *
     * @param mounts how many mounts on this node share the budget
     */
    public record CheckStats(long awaited, long awaitedNanos, long inBackground, int mounts) {}

    /**
     * The arguments of {@link #open} that outlive the {@code Vfs}. The caller closes them after it.
     *
     * @param sourceKey the key from which the data cache's keys of this source's files are made
     * @param firstPack the pack to start with; null if there is none, or if the mount is resumed
     * @param mountCount counts the running mounts of this source on the node, which share the budget for checks
     * @param resumed whether an earlier daemon has served this mount. The source may then be failing or stalled, so the
     *     {@code Vfs} starts without asking the source, and looks for the pack in the background
     */
    public record Dependencies(
            Source source,
            CacheKey sourceKey,
            PackGenerations packs,
            PackLocator.@Nullable OpenedPack firstPack,
            MetadataIndex index,
            ChangeLog changes,
            DataCache dataCache,
            PrefetchScheduler scheduler,
            MemoryBudget.Share memory,
            IntSupplier mountCount,
            boolean resumed) {}

    /** Opens the view and starts its threads. Unless the mount is resumed, this checks the source's root. */
    public static Vfs open(Dependencies dependencies, VfsSettings settings, Clock clock, Warnings warnings)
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
                prefetchQueue = dependencies.scheduler.newQueue(
                        PrefetchScheduler.Priority.DIRECTORIES,
                        settings.fetchAhead(),
                        Tuning.CURRENT.directoryPrefetchBacklog());
                closers.push(prefetchQueue::close);
            }
            MetadataCache metadata = MetadataCache.open(
                    dependencies.index,
                    dependencies.packs,
                    dependencies.changes,
                    dependencies.sourceKey,
                    settings.live(),
                    invalidations,
                    dependencies.memory);
            Vfs vfs = new Vfs(
                    dependencies,
                    settings,
                    metadata,
                    LostIdRecovery.IndexAtStart.read(dependencies.index),
                    invalidations,
                    stallGuard,
                    prefetchQueue,
                    closers,
                    clock,
                    warnings);
            vfs.start(dependencies.firstPack, dependencies.resumed);
            complete = true;
            return vfs;
        } finally {
            if (!complete) {
                runAll(closers);
            }
        }
    }

    /** Only connects objects, from the lowest layer up. {@link #open} does all the I/O and starts all the threads. */
    private Vfs(
            Dependencies dependencies,
            VfsSettings settings,
            MetadataCache metadata,
            LostIdRecovery.IndexAtStart indexAtStart,
            Invalidations invalidations,
            StallGuard stallGuard,
            PrefetchScheduler.@Nullable Queue prefetchQueue,
            Deque<Runnable> closers,
            Clock clock,
            Warnings warnings) {
        this.source = dependencies.source;
        this.packs = dependencies.packs;
        this.metadata = metadata;
        this.invalidations = invalidations;
        this.stallGuard = stallGuard;
        this.closers = closers;
        MetadataIndex index = dependencies.index;
        ChangeLog changes = dependencies.changes;
        DataCache dataCache = dependencies.dataCache;
        MemoryBudget.Share memory = dependencies.memory;

        // A source that changes only with a new pack needs no checks, because a new pack invalidates everything.
        Freshness freshness = source.changesInPlace() ? settings.freshness() : Freshness.FROZEN;
        KernelTreeInvalidator kernelTree = new KernelTreeInvalidator(metadata, index, packs, invalidations);
        packSwitcher = new PackSwitcher(packs, index, metadata, kernelTree, freshness == Freshness.FROZEN);
        long packIntervalMillis = settings.freshness() == Freshness.FROZEN
                ? PackWatcher.NEVER_MILLIS
                : settings.ttl().toMillis() / 2;
        packWatcher = new PackWatcher(
                packs, packSwitcher::switchToNewPack, packIntervalMillis, dependencies.resumed, warnings);

        PackMismatches mismatches = new PackMismatches(packs, source.location(), lookups, warnings);
        revalidator = new Revalidator(
                source,
                index,
                changes,
                metadata,
                earlyOpens,
                mismatches,
                kernelTree,
                freshness,
                memory,
                clock,
                warnings);
        CheckBudget budget = new CheckBudget(settings.checksPerSecond(), settings.checkBurst(), clock.nanos());
        optionalChecks = new OptionalChecks(budget, revalidator, stallGuard, invalidations, clock);
        freshnessPolicy = new FreshnessPolicy(
                metadata,
                changes,
                revalidator,
                stallGuard,
                optionalChecks,
                lookups,
                freshness,
                settings.ttl(),
                settings.live(),
                clock);
        lister = new DirectoryLister(source, packs, index, metadata, freshnessPolicy, clock);
        refresher = new Refresher(metadata, changes, revalidator, freshnessPolicy, kernelTree, invalidations, clock);

        locator = new FileLocator(metadata, freshnessPolicy, revalidator, invalidations);
        unpacked = new UnpackedFiles(source, earlyOpens, revalidator, freshnessPolicy, invalidations, memory, clock);
        SmallFileLoader smallFiles = new SmallFileLoader(dataCache, unpacked, locator, revalidator, memory);
        prefetcher = new DirectoryPrefetcher(
                prefetchQueue, dataCache, metadata, freshnessPolicy, lister, smallFiles, memory);
        reads = new FileReads(dataCache, locator, unpacked, smallFiles, prefetcher);

        warmJobs = new WarmJobs(
                dependencies.scheduler, metadata, freshnessPolicy, lister, dataCache, unpacked, smallFiles);
        acls = settings.allowOther()
                ? new Acls(source, index, metadata, revalidator, locator, invalidations, warnings)
                : null;
        statFs = new StatFsCache(source, stallGuard, clock);
        coherence = new CacheCoherence(metadata, index, packs, changes, revalidator, earlyOpens, clock);
        queries = new NodeQueries(source, packs, index, metadata, locator, clock);
        lostIds = new LostIdRecovery(
                packs, packWatcher, metadata.root(), freshnessPolicy, lister, invalidations, indexAtStart);
        housekeeping =
                new Housekeeping(changes, index, dataCache, packs, reads, budget, dependencies.mountCount, warnings);
    }

    private void start(PackLocator.@Nullable OpenedPack firstPack, boolean resumed) throws IOException {
        // The open files are closed last, after the threads that read them have ended.
        closers.addLast(unpacked::close);
        closers.addLast(earlyOpens::close);
        closers.push(warmJobs::close);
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

    private void startThread(String name, Runnable loop) {
        Thread thread = Threads.start(name, loop);
        closers.push(() -> {
            thread.interrupt();
            try {
                thread.join(WAIT_FOR_THREAD_MILLIS);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        });
    }

    /** Says whom to tell when something that the kernel may hold is no longer true. */
    public void attach(KernelCache kernel) {
        invalidations.attach(kernel);
        packSwitcher.repeatMissedInvalidation();
    }

    @MayRestart
    public Entry lookup(long parentCacheId, Name name) throws IOException {
        if (!name.isValid()) {
            throw new ErrnoException(name.bytes().length > Name.MAX_BYTES ? Errno.ENAMETOOLONG : Errno.EINVAL);
        }
        packSwitcher.findRequiredPack();
        Directory directory = metadata.directory(parentCacheId);
        Entry entry = freshnessPolicy.lookup(directory, name);
        // A cache calls an overlong name missing, where the source would have refused it.
        if (!entry.exists() && name.bytes().length > NAME_BYTES_ALWAYS_ALLOWED) {
            long maxNameBytes = statFs.maxNameBytes();
            if (maxNameBytes > 0 && name.bytes().length > maxNameBytes) {
                throw new ErrnoException(Errno.ENAMETOOLONG);
            }
        }
        lister.listAfterManyLookups(directory);
        return entry;
    }

    @MayRestart
    public Entry getattr(long cacheId) throws IOException {
        packSwitcher.findRequiredPack();
        Node node = metadata.node(cacheId);
        return node instanceof Directory directory
                ? directory.toEntry(freshnessPolicy.ensureFresh(directory))
                : ((FileNode) node).toEntry(0);
    }

    @MayRestart
    public byte[] readlink(long cacheId) throws IOException {
        if (metadata.node(cacheId) instanceof FileNode file && file.attributes().isSymlink()) {
            return file.linkTarget().bytes();
        }
        throw new ErrnoException(Errno.EINVAL);
    }

    /** Fills the range unless the file ends first, and returns the count. See {@link #READ_SLACK_BYTES}. */
    @MayRestart
    public int read(long cacheId, long offset, NativeBuffer into, int at, int length) throws IOException {
        Node node = metadata.node(cacheId);
        if (node instanceof FileNode file && file.attributes().isRegular() && offset >= 0) {
            return reads.read(file, offset, into, at, length);
        }
        throw new ErrnoException(node instanceof Directory ? Errno.EISDIR : Errno.EINVAL);
    }

    /** Adds the entries after a cookie until the sink is full. Cookie 0 is the start. */
    @MayRestart
    public void readdir(long cacheId, long cookie, DirectorySink sink) throws IOException {
        packSwitcher.findRequiredPack();
        Directory directory = metadata.directory(cacheId);
        try {
            lister.read(directory, cookie, sink);
        } finally {
            directory.noteListingServed();
        }
    }

    @MayRestart
    public StatFs statfs() throws IOException {
        return statFs.get();
    }

    /** Throws unless the mounting user has this access. If the mode bits do not grant it, the source is asked. */
    @MayRestart
    public void access(long cacheId, int mask) throws IOException {
        if ((mask & W_OK) != 0) {
            throw new ErrnoException(Errno.EROFS);
        }
        if (!daemonUser.isGrantedByMode(getattr(cacheId).attributes(), mask)) {
            source.access(locator.pathOf(metadata.node(cacheId)), mask);
        }
    }

    /** Whether the kernel should ask for ACLs, and enforce them. */
    public boolean servesAcls() {
        return acls != null;
    }

    /** An extended attribute. Only a mount for several users has any, and then only the access ACL. */
    @MayRestart
    public byte[] getxattr(long cacheId, Name name) throws IOException {
        if (acls == null) {
            throw new ErrnoException(Errno.EOPNOTSUPP);
        }
        byte[] value = name.toString().equals(Acl.POSIX) ? acls.accessAcl(cacheId) : new byte[0];
        if (value.length == 0) {
            throw new ErrnoException(Errno.ENODATA);
        }
        return value;
    }

    /**
     * Whether mode bits explain this user's access to the source. If only an ACL does, the kernel cannot judge access.
     */
    public boolean kernelCanCheckPermissions() {
        return daemonUser.isGrantedByMode(metadata.root().attributes(), R_OK | X_OK);
    }

    /** Whether the mode alone lets the mounting user read this file. */
    public boolean isReadable(Attributes file) {
        return daemonUser.isGrantedByMode(file, R_OK);
    }

    /** Whether a file is read and cached in chunks, and not whole. */
    public static boolean isLarge(Attributes file) {
        return file.size() > PackEntry.MAX_SMALL_BYTES;
    }

    public CacheCoherence coherence() {
        return coherence;
    }

    /** Forgets what is known of a file or a tree, and looks for a new pack. Returns whether the path exists. */
    public boolean refresh(SourcePath path) throws IOException {
        switchToNewPack();
        return refresher.refresh(path);
    }

    /** Prepares to warm. Cached data that has not been used since the given time gives way if there is no room. */
    public WarmJob newWarmJob(boolean withData, long unusedSinceMillis) {
        return warmJobs.newJob(withData, unusedSinceMillis);
    }

    public Stats stats() {
        return new Stats(
                lookups.cached(),
                lookups.fromPack(),
                lookups.fromSource(),
                reads.firstReads(),
                revalidator.staleFiles(),
                prefetcher.prefetchedFiles(),
                stallGuard.isStalled(),
                new CheckStats(
                        optionalChecks.awaited(),
                        optionalChecks.awaitedNanos(),
                        optionalChecks.inBackground(),
                        optionalChecks.mountCount()));
    }

    /** The pack in use, if any. */
    public PackLocator.@Nullable OpenedPack pack() {
        MountedPack current = packs.current();
        return current == null ? null : current.opened();
    }

    /** Takes a newly published pack into use without waiting for the {@link PackWatcher}. */
    void switchToNewPack() throws IOException {
        packSwitcher.switchToNewPack();
    }

    NodeQueries queries() {
        return queries;
    }

    LostIdRecovery lostIds() {
        return lostIds;
    }

    /** Ends the threads and the warm jobs, and closes the open files. A thread that is stuck on the source is left. */
    @Override
    public void close() {
        runAll(closers);
    }

    private static void runAll(Deque<Runnable> closers) {
        for (Runnable closer; (closer = closers.poll()) != null; ) {
            closer.run();
        }
    }
}
