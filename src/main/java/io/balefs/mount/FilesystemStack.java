package io.balefs.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.MountCount;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.PackLocator;
import io.balefs.vfs.Vfs;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The read-only filesystem of one mount and the stores beneath it, wired together: the cache directory, the metadata
 * index, the data cache, the pack and the {@link Vfs}. It knows nothing of the kernel, so tests use it without FUSE. The
 * parts are closed in the reverse order of opening. The caller owns the source.
 */
public final class FilesystemStack implements AutoCloseable {
    private final PosixSource source;
    private final Warnings warnings;
    private final @Nullable String cachePath;
    private final CacheDirectory.@Nullable Slot slot;
    private final DataCache dataCache;
    private final MetadataIndex index;
    private final Vfs vfs;
    private final SharedResources shared;
    private final MemoryBudget.Share memory;
    private final Deque<Closeable> opened = new ArrayDeque<>();

    /**
     * What an earlier daemon of the same mount has passed on.
     *
     * @param slot the cache slot that holds the mount's index; null if the index was in memory
     * @param standalone whether the source is itself a pack; null if the predecessor's release did not say
     */
    public record Predecessor(
            @Nullable InheritedSlot slot, @Nullable Boolean standalone) {}

    /** A cache slot's name, and the descriptor of its lock that the supervisor has kept. */
    public record InheritedSlot(String name, Fd lock) {}

    /**
     * A successor asks the source nothing here, because the source may be failing or stalled while readers wait.
     *
     * @param spec with real paths for the source and the mount point
     * @param predecessor null for a new mount
     * @param onNewRoot is given the source's root whenever that has been opened again
     */
    public static FilesystemStack open(
            MountSpec spec,
            PosixSource source,
            SharedResources shared,
            @Nullable Predecessor predecessor,
            Consumer<Fd> onNewRoot,
            Clock clock)
            throws IOException {
        return new FilesystemStack(spec, source, shared, predecessor, onNewRoot, clock);
    }

    private FilesystemStack(
            MountSpec spec,
            PosixSource source,
            SharedResources shared,
            @Nullable Predecessor predecessor,
            Consumer<Fd> onNewRoot,
            Clock clock)
            throws IOException {
        this.source = source;
        this.shared = shared;
        warnings = new Warnings();
        boolean complete = false;
        try {
            source.metrics().intercept(SourceErrors.loggingTo(warnings));
            if (spec.get(MountOption.ALLOW_OTHER) && predecessor == null) {
                checkSharing(spec.mountPoint());
            }
            Boolean wasAlone = predecessor == null ? null : predecessor.standalone;
            boolean alone = wasAlone != null ? wasAlone : PackNames.isPack(source);
            if (alone && spec.get(MountOption.WRITABLE)) {
                throw new UserError(source.location()
                        + " is itself a pack, which cannot be written to; mount it without --writable, or unpack it");
            }
            source.follow(new RootKeeper(onNewRoot));
            CacheKey location = CacheKey.NONE.with(ByteStrings.encode(source.location()));
            CacheKey key = CacheKey.NONE.with(
                    ByteStrings.encode(source.location()), source.rootAsOpened().inode());
            boolean predecessorHadNoCache = predecessor != null
                    && predecessor.slot == null
                    && spec.get(MountOption.CACHE_DIR).isEmpty();
            CacheDirectory cache = predecessorHadNoCache ? null : openCache(spec);
            slot = claimSlot(cache, key, predecessor);
            cachePath = cache == null ? null : cache.path();
            boolean hadLog = cache != null && cache.hasShared(location, ChangeLog.RECORDS_SUFFIX);
            ChangeLog changes = openChangeLog(cache, location);
            memory = shared.memoryBudget().newShare();
            opened.push(memory::close);

            FutureTask<MetadataIndex> opening = new FutureTask<>(() ->
                    MetadataIndex.open(slot == null ? null : slot.directory(), shared.blockCache(), memory, warnings));
            Threads.start("balefs-open-index", opening);
            opened.push(() -> closeIfOpened(opening));
            dataCache = new DataCache(
                    cache,
                    key,
                    spec.get(MountOption.CACHE_SIZE).map(OptionalLong::of).orElse(OptionalLong.empty()),
                    shared.prefetchScheduler(),
                    shared.chunkBuffers(),
                    memory,
                    warnings);
            opened.push(dataCache::close);
            PackLocator place = placeOfPack(spec, alone, predecessor == null ? spec.mountPoint() : null);
            PackLocator.OpenedPack pack = null;
            if (place != null && predecessor == null) {
                pack = alone ? openAlone(place, spec) : place.openIfChanged();
            } else if (alone) {
                source.markGone();
            }
            index = Threads.await(opening);
            if (predecessor != null && !hadLog && index.startedEmpty()) {
                changes.noteUnknownChanges(); // the predecessor's writes and refreshes are recorded nowhere
            }
            vfs = new Vfs(
                    new Vfs.Parts(
                            source,
                            key,
                            place,
                            pack,
                            index,
                            changes,
                            dataCache,
                            countMounts(cache, location),
                            predecessor != null),
                    spec.vfsSettings(),
                    clock,
                    warnings);
            opened.push(vfs::close);
            complete = true;
        } catch (ErrnoException e) {
            throw new UserError("cannot read source " + source.location(), e);
        } finally {
            if (!complete) {
                close();
            }
        }
    }

    public Vfs vfs() {
        return vfs;
    }

    public MetadataIndex index() {
        return index;
    }

    public DataCache dataCache() {
        return dataCache;
    }

    /** This mount's share of the daemon's heap. */
    MemoryBudget.Share memory() {
        return memory;
    }

    public Warnings warnings() {
        return warnings;
    }

    /** Whether the source is itself a pack. */
    public boolean isStandalone() {
        return source.isGone();
    }

    /** The cache directory in use; null if none could be opened. */
    public @Nullable String cachePath() {
        return cachePath;
    }

    /** The directory in the cache that holds this mount's index and log; null if the index is in memory. */
    public CacheDirectory.@Nullable Slot slot() {
        return slot;
    }

    /** Hands a root that has been opened again to the supervisor, and warns when the source's path cannot be followed. */
    private final class RootKeeper implements PosixSource.RootListener {
        private static final String LOST = "source_lost";

        private final Consumer<Fd> onNewRoot;

        RootKeeper(Consumer<Fd> onNewRoot) {
            this.onNewRoot = onNewRoot;
        }

        @Override
        public void reopened(Fd newRoot) {
            warnings.withdraw(LOST);
            warnings.warn(
                    "source_reopened",
                    "the source " + source.location()
                            + " was mounted again or replaced; the mount now shows the new one");
            onNewRoot.accept(newRoot);
        }

        @Override
        public void found() {
            warnings.withdraw(LOST);
        }

        @Override
        public void lost(String reason) {
            warnings.warn(
                    LOST,
                    "THIS MOUNT MAY BE OUT OF DATE: it cannot follow the source " + source.location() + ", because "
                            + reason + ". If that lasts, unmount and mount again");
        }
    }

    private static void closeIfOpened(FutureTask<MetadataIndex> opening) {
        try {
            Threads.await(opening).close();
        } catch (IOException e) {
            // The index never opened, and the constructor has reported why.
        }
    }

    private ChangeLog openChangeLog(@Nullable CacheDirectory cache, CacheKey location) {
        ChangeLog.Files files = null;
        try {
            files = cache == null ? null : ChangeLog.Files.open(suffix -> cache.openShared(location, suffix));
        } catch (ErrnoException e) {
            warnUnusable(requireNonNull(cache).path(), e);
        }
        ChangeLog changes = new ChangeLog(files, warnings);
        opened.push(changes::close);
        return changes;
    }

    private IntSupplier countMounts(@Nullable CacheDirectory cache, CacheKey location) {
        try {
            if (cache != null) {
                MountCount count = new MountCount(cache.openShared(location, MountCount.SUFFIX));
                opened.push(count::close);
                return count::get;
            }
        } catch (ErrnoException e) {
            warnUnusable(requireNonNull(cache).path(), e);
        }
        return () -> 1;
    }

    public @Nullable String logPath() {
        return slot == null ? null : slot.path() + "/balefs.log";
    }

    private void checkSharing(String mountPoint) throws IOException {
        try (SourceFile root = source.locate(SourcePath.ROOT)) {
            if (Acl.isOpaque(root::xattr)) {
                throw new UserError(
                        source.location()
                                + " has an NFSv4 ACL, which --allow-other cannot enforce. Let each user mount it, or use balefs run.");
            }
        }
        String guard = Acl.guardAbove(source.location(), mountPoint);
        if (guard != null) {
            warnings.warn("guard_bypassed", guard + " keeps some users from the source, but not from " + mountPoint);
        }
    }

    private @Nullable CacheDirectory openCache(MountSpec spec) throws IOException {
        Optional<String> chosen = spec.get(MountOption.CACHE_DIR);
        String given = chosen.isPresent() ? chosen.get() : CacheDirectory.defaultPath();
        String path = PathArguments.resolve("cache directory", given);
        if (LocalPaths.isWithin(path, source.location()) || LocalPaths.isWithin(path, spec.mountPoint())) {
            throw new UserError("cache directory " + given
                    + " is inside the source or the mount point; choose another with --cache-dir");
        }
        try {
            CacheDirectory cache = shared.acquireCacheDirectory(path);
            opened.push(() -> shared.release(cache));
            if (cache.isRemote()) {
                warnings.warn(
                        "cache_remote",
                        "the cache directory " + path
                                + " is not on a local disk, and must not be shared between nodes");
            }
            return cache;
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOTDIR)) {
                throw new UserError("cache directory " + given + " is not a directory");
            }
            warnUnusable(path, e);
            return null;
        }
    }

    private CacheDirectory.@Nullable Slot claimSlot(
            @Nullable CacheDirectory cache, CacheKey key, @Nullable Predecessor predecessor) throws IOException {
        InheritedSlot inherited = predecessor == null ? null : predecessor.slot;
        if (cache == null || (predecessor != null && inherited == null)) {
            return null;
        }
        try {
            CacheDirectory.Slot claimed = inherited == null
                    ? cache.claimSlot(key)
                    : cache.resumeSlot(Name.of(inherited.name), inherited.lock);
            opened.push(claimed::close);
            return claimed;
        } catch (ErrnoException e) {
            warnUnusable(cache.path(), e);
            return null;
        }
    }

    private void warnUnusable(String path, ErrnoException cause) {
        warnings.warn(
                "cache_disk",
                "cannot write to the cache directory " + path + " (" + cause.getMessage()
                        + "); keeping metadata in memory");
    }

    /** {@code newMountPoint} is null for a successor, whose paths were resolved and checked by the first daemon. */
    private @Nullable PackLocator placeOfPack(MountSpec spec, boolean alone, @Nullable String newMountPoint)
            throws IOException {
        String packs = spec.get(MountOption.PACKS).orElse(null);
        if (alone
                && (spec.get(MountOption.NO_PACKS)
                        || packs != null
                        || !spec.get(MountOption.LIVE).isEmpty())) {
            throw new UserError(
                    source.location() + " is itself a pack, so --packs, --no-packs and --live do not apply");
        }
        if (spec.get(MountOption.NO_PACKS)) {
            return null;
        }
        String path = alone ? source.location() : packs != null ? packs : PackNames.defaultPath(source.location());
        if (!alone && newMountPoint != null) {
            path = packs != null ? PathArguments.resolve("pack", path) : path;
            PathArguments.requireUncovered("the pack", path, newMountPoint);
        }
        PackLocator place = new PackLocator(path, alone || packs != null, source, dataCache, warnings);
        opened.push(place::close);
        return place;
    }

    private PackLocator.OpenedPack openAlone(PackLocator place, MountSpec spec) throws IOException {
        try {
            // A manifest can name any file as a shard, which the daemon would then read for others.
            if (spec.get(MountOption.ALLOW_OTHER)
                    && Manifest.read(source).shards().stream()
                            .anyMatch(shard -> !shard.external().isEmpty())) {
                PackLocator.requireTrusted(source, Host.uid());
            }
            source.markGone();
            PackLocator.OpenedPack pack = requireNonNull(place.open());
            // What goes into a private pack is not checked for ACLs.
            if (spec.get(MountOption.ALLOW_OTHER) && (source.root().stat().mode() & 077) == 0) {
                throw new UserError("the pack is private, so --allow-other would show more than it was made to");
            }
            if (!pack.store().manifest().complete()) {
                warnings.warn(
                        "pack_incomplete",
                        "some files were left out of this pack, and give EIO; balefs verify lists them");
            }
            return pack;
        } catch (PackFormatException | ErrnoException e) {
            throw PackNames.unusable(source, e);
        }
    }

    @Override
    public void close() throws IOException {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}
