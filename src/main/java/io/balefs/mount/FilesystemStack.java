package io.balefs.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.MountCount;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.cli.mount.MountOptions;
import io.balefs.db.BlockCache;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.mount.supervisor.NativeSupervisor;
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
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.PackLocator;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.VfsSettings;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.OptionalLong;
import java.util.concurrent.FutureTask;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/** Everything that serves one source, wired together. It is closed in the reverse order of opening. */
public final class FilesystemStack implements AutoCloseable {
    public final PosixSource source;
    public final Warnings warnings = new Warnings();
    public final @Nullable String cachePath;
    public final CacheDirectory.@Nullable Slot slot;
    final DataCache dataCache;
    final MetadataIndex index;

    public final Vfs vfs;

    private final Deque<Closeable> opened = new ArrayDeque<>();

    /**
     * What an earlier daemon of the same mount has passed on.
     *
     * @param slot the name of its slot in the cache directory; empty if it had none
     * @param alone whether the source is itself a pack; null if the predecessor's release did not say
     */
    public record Predecessor(String slot, @Nullable Boolean alone) {}

    /** A successor asks the source nothing here, because the source may be failing or stalled while readers wait. */
    public FilesystemStack(
            PosixSource source,
            String mountPoint,
            MountOptions options,
            VfsSettings settings,
            @Nullable Predecessor predecessor)
            throws IOException {
        this.source = source;
        boolean complete = false;
        try {
            source.metrics().intercept(SourceErrors.loggingTo(warnings));
            if (options.allowOther && predecessor == null) {
                checkSharing(mountPoint);
            }
            Boolean wasAlone = predecessor == null ? null : predecessor.alone;
            boolean alone = wasAlone != null ? wasAlone : PackNames.isPack(source);
            if (alone && options.writable) {
                throw new UserError(source.location()
                        + " is itself a pack, which cannot be written to; mount it without --writable, or unpack it");
            }
            source.follow(new RootKeeper());
            CacheKey location = CacheKey.NONE.with(ByteStrings.encode(source.location()));
            CacheKey key = CacheKey.NONE.with(
                    ByteStrings.encode(source.location()), source.rootAsOpened().inode());
            String inheritedSlot = predecessor == null ? null : predecessor.slot;
            CacheDirectory cache =
                    "".equals(inheritedSlot) && options.cacheDir == null ? null : openCache(options, mountPoint);
            slot = claimSlot(cache, key, inheritedSlot);
            cachePath = cache == null ? null : cache.path();
            boolean hadLog = cache != null && cache.hasShared(location, ChangeLog.RECORDS_SUFFIX);
            ChangeLog changes = openChangeLog(cache, location);

            FutureTask<MetadataIndex> opening = new FutureTask<>(() -> new MetadataIndex(
                    slot == null ? null : slot.directory(),
                    new BlockCache(Tuning.CURRENT.databaseBlockCacheBytes()),
                    MemoryBudget.undivided(),
                    warnings));
            Threads.start("balefs-open-index", opening);
            opened.push(() -> closeIfOpened(opening));
            dataCache = new DataCache(
                    cache,
                    key,
                    options.cacheSize == null ? OptionalLong.empty() : OptionalLong.of(options.cacheSize),
                    PrefetchScheduler.start(Tuning.CURRENT),
                    new ChunkBufferPool(Tuning.CURRENT),
                    MemoryBudget.undivided(),
                    warnings);
            opened.push(dataCache::close);
            PackLocator place = placeOfPack(options, alone, predecessor == null ? mountPoint : null);
            PackLocator.OpenedPack pack = null;
            if (place != null && predecessor == null) {
                pack = alone ? openAlone(place, options) : place.openIfChanged();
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
                    settings,
                    Clock.SYSTEM,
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

    /** Hands a root that has been opened again to the supervisor, and warns when the source's path cannot be followed. */
    private final class RootKeeper implements PosixSource.RootListener {
        private static final String LOST = "source_lost";

        @Override
        public void reopened(Fd newRoot) {
            warnings.withdraw(LOST);
            warnings.warn(
                    "source_reopened",
                    "the source " + source.location()
                            + " was mounted again or replaced; the mount now shows the new one");
            try {
                NativeSupervisor.Kept.SOURCE.keep(newRoot);
            } catch (ErrnoException e) {
                // The supervisor has gone, which has a warning of its own.
            }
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

    private @Nullable CacheDirectory openCache(MountOptions options, String mountPoint) throws IOException {
        String given = options.cacheDir != null ? options.cacheDir : CacheDirectory.defaultPath();
        String path = PathArguments.resolve("cache directory", given);
        if (LocalPaths.isWithin(path, source.location()) || LocalPaths.isWithin(path, mountPoint)) {
            throw new UserError("cache directory " + given
                    + " is inside the source or the mount point; choose another with --cache-dir");
        }
        try {
            CacheDirectory cache = CacheDirectory.open(path);
            opened.push(cache::close);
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
            @Nullable CacheDirectory cache, CacheKey key, @Nullable String inherited) throws IOException {
        if (cache == null || "".equals(inherited)) {
            return null;
        }
        try {
            CacheDirectory.Slot claimed = inherited == null
                    ? cache.claimSlot(key)
                    : cache.resumeSlot(Name.of(inherited), NativeSupervisor.Kept.SLOT_LOCK.inherited());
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
    private @Nullable PackLocator placeOfPack(MountOptions options, boolean alone, @Nullable String newMountPoint)
            throws IOException {
        if (alone && (options.noPacks || options.packs != null || !options.live.isEmpty())) {
            throw new UserError(
                    source.location() + " is itself a pack, so --packs, --no-packs and --live do not apply");
        }
        if (options.noPacks) {
            return null;
        }
        String path = alone
                ? source.location()
                : options.packs != null ? options.packs : PackNames.defaultPath(source.location());
        if (!alone && newMountPoint != null) {
            path = options.packs != null ? PathArguments.resolve("pack", path) : path;
            PathArguments.requireUncovered("the pack", path, newMountPoint);
        }
        PackLocator place = new PackLocator(path, alone || options.packs != null, source, dataCache, warnings);
        opened.push(place::close);
        return place;
    }

    private PackLocator.OpenedPack openAlone(PackLocator place, MountOptions options) throws IOException {
        try {
            // A manifest can name any file as a shard, which the daemon would then read for others.
            if (options.allowOther
                    && Manifest.read(source).shards().stream()
                            .anyMatch(shard -> !shard.external().isEmpty())) {
                PackLocator.requireTrusted(source, Host.uid());
            }
            source.markGone();
            PackLocator.OpenedPack pack = requireNonNull(place.open());
            // What goes into a private pack is not checked for ACLs.
            if (options.allowOther && (source.root().stat().mode() & 077) == 0) {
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
