package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.source.PosixSource;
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
import io.balefs.util.Warnings;
import io.balefs.vfs.freshness.CheckBudget;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.LookupCounters;
import io.balefs.vfs.freshness.OptionalChecks;
import io.balefs.vfs.freshness.Refresher;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.freshness.StallGuard;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackWatcher;
import io.balefs.vfs.read.DirectoryPrefetcher;
import io.balefs.vfs.read.FileReads;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * A read-only view of a source, by node id. Transports translate requests into these calls and decide nothing.
 *
 * <p>Any thread may call. One with less than {@link BlockingPolicy#UNBOUNDED} may get {@link BlockingPolicy.WouldBlockException}, and should then
 * hand the request on. Expected failures are {@link ErrnoException}s.
 */
public final class Vfs implements AutoCloseable {
    public static final long ROOT = 1;

    /** The room that a buffer needs after the range to be read. */
    public static final int READ_SLACK_BYTES = Blob.SLACK_BYTES;

    private static final long USAGE_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);
    private static final Duration WAIT_FOR_PACK_AT_RESUME = Duration.ofSeconds(2);

    /** No filesystem that balefs is used on has a lower limit for the length of a name. */
    private static final int NAME_BYTES_ALWAYS_ALLOWED = 143;

    private static final int W_OK = 2;
    private static final int R_OK = 4;

    private final Layers layers;
    private final MetadataCache metadata;
    private final Clock clock;
    private final DaemonUser identity = new DaemonUser();
    private final LookupCounters counters = new LookupCounters();
    private final Invalidations invalidations = new Invalidations();
    private final StallGuard stallGuard;
    private final Revalidator revalidator;
    private final OptionalChecks optionalChecks;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final FileReads reads;
    private final DirectoryPrefetcher fetchAhead;
    private final @Nullable Acls acls;
    private final NodeQueries queries;
    private final Housekeeping housekeeping;
    private final PackWatcher packWatcher;
    private final boolean indexStartedEmpty;
    private final boolean hadPack;

    private volatile boolean hasSwappedPack;
    private volatile @Nullable StatFs usage;
    private volatile long usageAtNanos;

    /** What a mount has answered so far. */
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
     * What a mount is made of. The caller closes each part after the Vfs.
     *
     * @param pack what the place holds now; null if there is none, or if the mount is resumed
     * @param mounts counts the running mounts of this source on the node, which share the budget for checks
     * @param resumed whether an earlier daemon has served this mount. The source may then be failing or stalled, so the
     *     Vfs starts without it and looks for the pack by itself
     */
    public record Parts(
            PosixSource source,
            CacheKey sourceKey,
            @Nullable PackLocator place,
            PackLocator.@Nullable OpenedPack pack,
            MetadataIndex index,
            ChangeLog changes,
            DataCache dataCache,
            IntSupplier mounts,
            boolean resumed) {}

    public Vfs(Parts parts, VfsSettings settings, Clock clock, Warnings warnings) throws IOException {
        this.clock = clock;
        parts.index.moveEditsTo(parts.changes);
        layers = Layers.assemble(parts, settings, invalidations, warnings);
        metadata = layers.metadata();
        stallGuard = new StallGuard(warnings);
        revalidator =
                new Revalidator(layers, settings.freshness(), counters, this::dropTreeInBackground, clock, warnings);
        CheckBudget budget = new CheckBudget(settings.checksPerSecond(), settings.checkBurst(), clock.nanos());
        budget.shareAmong(parts.mounts.getAsInt());
        optionalChecks = new OptionalChecks(budget, revalidator, stallGuard, invalidations, clock);
        freshnessPolicy =
                new FreshnessPolicy(layers, revalidator, stallGuard, optionalChecks, settings, clock, counters);
        lister = new DirectoryLister(layers, freshnessPolicy, invalidations, clock);
        reads = new FileReads(layers, revalidator, freshnessPolicy, invalidations, clock);
        queries = new NodeQueries(layers, reads, clock);
        fetchAhead = new DirectoryPrefetcher(settings.fetchAhead(), layers, freshnessPolicy, lister, reads);
        acls = settings.allowOther() ? new Acls(layers, revalidator, reads, invalidations, warnings) : null;
        reads.tell(fetchAhead::noteRead);
        indexStartedEmpty = parts.index.startedEmpty();
        hadPack = !parts.index.manifests().isEmpty();
        if (parts.resumed) {
            metadata.applyLoggedRefreshes();
        } else {
            layers.use(parts.pack);
            usage = parts.source.statFs();
            usageAtNanos = clock.nanos();
            freshnessPolicy.ensureFresh(metadata.root());
        }
        housekeeping = new Housekeeping(layers, reads, budget, parts.mounts, warnings);
        packWatcher = new PackWatcher(layers.packs(), this::swapPack, settings, parts.resumed, warnings);
        if (parts.resumed) {
            packWatcher.awaitFirstLook(WAIT_FOR_PACK_AT_RESUME);
        }
    }

    /** Says whom to tell when something that the kernel may hold is no longer true. */
    public void attach(KernelCache kernel) {
        invalidations.attach(kernel);
        // A successor can find a new pack before it has a way to tell the kernel.
        if (hasSwappedPack) {
            dropTreeInBackground();
        }
    }

    private void dropTreeInBackground() {
        invalidations.runInBackground(() -> refresher().dropFromKernel(metadata.root()));
    }

    public Entry lookup(long parent, Name name) throws IOException {
        if (!name.isValid()) {
            throw new ErrnoException(name.bytes().length > Name.MAX_BYTES ? Errno.ENAMETOOLONG : Errno.EINVAL);
        }
        requirePackIfAlone();
        Directory directory = metadata.directory(parent);
        Entry entry = freshnessPolicy.lookup(directory, name);
        if (!entry.exists() && name.bytes().length > NAME_BYTES_ALWAYS_ALLOWED) {
            StatFs known = usage;
            long limit = (known != null ? known : statfs()).nameBytes();
            if (limit > 0 && name.bytes().length > limit) {
                throw new ErrnoException(Errno.ENAMETOOLONG);
            }
        }
        lister.listAfterManyQuestions(directory);
        return entry;
    }

    /** A pack that is mounted alone is all there is to answer from, so a resumed mount that lacks it looks again at once. */
    private void requirePackIfAlone() throws IOException {
        if (queries.isPackAlone() && layers.packs().current() == null) {
            BlockingPolicy.UNBOUNDED.require();
            if (layers.swapPack()) {
                dropTreeInBackground();
            }
        }
    }

    public Entry getattr(long id) throws IOException {
        requirePackIfAlone();
        Node node = metadata.node(id);
        return node instanceof Directory directory
                ? FreshnessPolicy.entryOf(directory, freshnessPolicy.ensureFresh(directory))
                : Entry.of((FileNode) node, 0);
    }

    public byte[] readlink(long id) throws IOException {
        if (metadata.node(id) instanceof FileNode file && file.attributes().isSymlink()) {
            return file.target().bytes();
        }
        throw new ErrnoException(Errno.EINVAL);
    }

    /** Fills the range unless the file ends first, and returns the count. */
    public int read(long id, long offset, NativeBuffer into, int at, int length) throws IOException {
        Node node = metadata.node(id);
        if (node instanceof FileNode file && file.attributes().isRegular() && offset >= 0) {
            int count = reads.read(file, offset, into, at, length);
            if (offset == 0) {
                counters.firstReads.increment();
            }
            return count;
        }
        throw new ErrnoException(node instanceof Directory ? Errno.EISDIR : Errno.EINVAL);
    }

    /** Adds the entries after a cookie until the sink is full. Cookie 0 is the start. */
    public void readdir(long id, long cookie, DirectorySink sink) throws IOException {
        requirePackIfAlone();
        lister.read(metadata.directory(id), cookie, sink);
    }

    public StatFs statfs() throws IOException {
        StatFs known = usage;
        if (known == null) {
            return askUsage();
        }
        StatFs fresh = clock.nanos() - usageAtNanos > USAGE_TTL_NANOS
                ? stallGuard.attempt(StatFs.class, StatFs.class, this::askUsage)
                : null;
        return fresh != null ? fresh : known;
    }

    private StatFs askUsage() throws IOException {
        StatFs now = layers.source().statFs();
        usageAtNanos = clock.nanos();
        usage = now;
        return now;
    }

    /** Throws unless the mounting user has this access. What mode bits do not grant, the source is asked about. */
    public void access(long id, int mask) throws IOException {
        if ((mask & W_OK) != 0) {
            throw new ErrnoException(Errno.EROFS);
        }
        if (!identity.isGrantedByMode(getattr(id).attributes(), mask)) {
            layers.source().access(reads.pathOf(metadata.node(id)), mask);
        }
    }

    /** Whether the kernel should ask for ACLs, and enforce them. */
    public boolean servesAcls() {
        return acls != null;
    }

    /** An extended attribute. Only a mount for several users has any, and then only the access ACL. */
    public byte[] getxattr(long id, Name name) throws IOException {
        if (acls == null) {
            throw new ErrnoException(Errno.EOPNOTSUPP);
        }
        byte[] value = name.toString().equals(Acl.POSIX) ? acls.of(id) : new byte[0];
        if (value.length == 0) {
            throw new ErrnoException(Errno.ENODATA);
        }
        return value;
    }

    /** Whether mode bits explain this user's access to the source. If an ACL does, the kernel cannot judge for it. */
    public boolean kernelCanCheckPermissions() {
        return identity.isGrantedByMode(metadata.root().record.attributes(), 5);
    }

    /** Whether the mode alone lets the mounting user read this. */
    public boolean isReadable(Attributes file) {
        return identity.isGrantedByMode(file, R_OK);
    }

    public CacheCoherence coherence() {
        return new CacheCoherence(layers, revalidator, clock);
    }

    /** Forgets what is known of a file or a tree. Returns whether the path exists. */
    public boolean refresh(SourcePath path) throws IOException {
        swapPack();
        return refresher().refresh(path);
    }

    /** Prepares to warm. Cached data that has not been used since the given time gives way if there is no room. */
    public WarmJob newWarmJob(boolean withData, long unusedSinceMillis) {
        return new WarmJob(layers, freshnessPolicy, lister, reads, withData, unusedSinceMillis);
    }

    public Stats stats() {
        return new Stats(
                counters.cachedLookups.sum(),
                counters.packLookups.sum(),
                counters.sourceLookups.sum(),
                counters.firstReads.sum(),
                revalidator.staleFiles(),
                fetchAhead.fetchedFiles(),
                stallGuard.isStalled(),
                optionalChecks.figures());
    }

    /** The pack in use, if any. */
    public PackLocator.@Nullable OpenedPack pack() {
        MountedPack current = layers.packs().current();
        return current == null ? null : current.opened();
    }

    /** Takes a newly published pack into use. */
    void swapPack() throws IOException {
        // Where nothing expires, nothing else would make the kernel ask again.
        if (layers.swapPack() && freshnessPolicy.isFrozen()) {
            hasSwappedPack = true;
            refresher().dropFromKernel(metadata.root());
        }
    }

    NodeQueries queries() {
        return queries;
    }

    /**
     * Makes the kernel look every name up again if the index or the pack that an earlier daemon used has gone, and then
     * runs {@code afterwards}. This is a last resort, since it takes the working directory from running processes.
     */
    void dropNamesIfIdsAreLost(Runnable afterwards) {
        packWatcher.afterFirstLook(() -> {
            if (indexStartedEmpty || (hadPack && layers.packs().isMissing())) {
                invalidations.runInBackground(() -> {
                    dropNamesInRoot();
                    afterwards.run();
                });
            }
        });
    }

    private void dropNamesInRoot() throws IOException {
        freshnessPolicy.ensureFresh(metadata.root());
        List<DirectoryLister.Item> items = lister.after(metadata.root(), 0);
        while (!items.isEmpty()) {
            items.forEach(item -> invalidations.kernel().dropName(ROOT, item.name()));
            items = lister.after(
                    metadata.root(), items.get(items.size() - 1).name().hash());
        }
    }

    private Refresher refresher() {
        return new Refresher(layers, revalidator, freshnessPolicy, invalidations, clock);
    }

    @Override
    public void close() {
        housekeeping.close();
        packWatcher.close();
        fetchAhead.close();
        stallGuard.close();
        invalidations.close();
        reads.close();
    }
}
