package io.balefs.cli;

import io.balefs.index.Index;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackDamage;
import io.balefs.pack.PackIndex;
import io.balefs.pack.Packer;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.stage.CacheDirectory;
import io.balefs.stage.Key;
import io.balefs.stage.Stage;
import io.balefs.sys.Attributes;
import io.balefs.sys.Clock;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Text;
import io.balefs.sys.Threads;
import io.balefs.sys.Warnings;
import io.balefs.vfs.PackStore;
import io.balefs.vfs.Settings;
import io.balefs.vfs.Vfs;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.OptionalLong;
import java.util.concurrent.FutureTask;
import org.jspecify.annotations.Nullable;

/** Everything that serves one source, wired together. It is closed in the reverse order of opening. */
final class Session implements AutoCloseable {
    final Source source;
    final Warnings warnings = new Warnings();
    final @Nullable String cachePath;
    final @Nullable String logPath;
    final Stage stage;
    final Index index;
    final Vfs.@Nullable Pack pack;
    final Vfs vfs;

    private final Deque<Closeable> opened = new ArrayDeque<>();

    Session(Source source, String mountPoint, MountOptions options, Settings settings) throws IOException {
        this.source = source;
        try {
            Attributes root = source.stat(SourcePath.ROOT, false);
            Key key = Key.NONE.with(Text.encode(source.location()), root.inode());
            CacheDirectory cache = openCache(options, mountPoint);
            CacheDirectory.Slot slot = claimSlot(cache, key);
            cachePath = cache == null ? null : cache.path();
            logPath = slot == null ? null : slot.path() + "/balefs.log";
            FutureTask<Index> opening =
                    new FutureTask<>(() -> new Index(slot == null ? null : slot.directory(), warnings));
            Threads.start("balefs-open-index", opening);
            stage = new Stage(
                    cache,
                    key,
                    options.cacheSize == null ? OptionalLong.empty() : OptionalLong.of(options.cacheSize),
                    warnings);
            opened.push(stage::close);
            pack = options.noPacks ? null : openPack(options.packs, root);
            index = Threads.await(opening);
            opened.push(index::close);
            vfs = new Vfs(new Vfs.Parts(source, key, pack, index, stage), settings, Clock.SYSTEM, warnings);
            opened.push(vfs::close);
        } catch (ErrnoException e) {
            close();
            throw new Failure("cannot read source " + source.location(), e);
        }
    }

    private @Nullable CacheDirectory openCache(MountOptions options, String mountPoint) throws IOException {
        String given = options.cacheDir != null ? options.cacheDir : CacheDirectory.defaultPath();
        String path = Places.resolve("cache directory", given);
        if (LocalPaths.isWithin(path, source.location()) || LocalPaths.isWithin(path, mountPoint)) {
            throw new Failure("cache directory " + given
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
                throw new Failure("cache directory " + given + " is not a directory");
            }
            warnUnusable(path, e);
            return null;
        }
    }

    private CacheDirectory.@Nullable Slot claimSlot(@Nullable CacheDirectory cache, Key key) throws IOException {
        if (cache == null) {
            return null;
        }
        try {
            CacheDirectory.Slot slot = cache.claimSlot(key);
            opened.push(slot::close);
            return slot;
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

    private Vfs.@Nullable Pack openPack(@Nullable String given, Attributes root) throws IOException {
        String path = given != null ? Places.resolve("pack", given) : Packer.defaultPath(source.location());
        Source directory;
        try {
            directory = Source.open(path, source.traffic());
        } catch (ErrnoException e) {
            if (given != null || !(e.isAbsent() || e.is(Errno.ENAMETOOLONG))) {
                warnIgnored(path, e.getMessage());
            }
            return null;
        }
        opened.push(directory::close);
        try {
            if (given == null
                    && !(isTrusted(directory, SourcePath.ROOT, root)
                            && isTrusted(directory, SourcePath.ROOT.child(Manifest.FILE), root))) {
                throw new PackDamage(
                        "it belongs to neither the source's owner, you nor root. To trust it, name it with --packs");
            }
            PackStore store = new PackStore(directory, Manifest.read(directory), stage);
            opened.push(store::close);
            PackIndex packIndex = new PackIndex(store.manifest(), store);
            long packedRoot = packIndex.self(0).attributes().inode();
            if (packedRoot != 0 && packedRoot != root.inode()) {
                warnings.warn(
                        "pack_foreign",
                        "the pack " + path
                                + " was made from another directory, so it may serve nothing; run balefs pack again");
            }
            return new Vfs.Pack(store, packIndex);
        } catch (IOException e) {
            warnIgnored(
                    path,
                    e instanceof ErrnoException
                            ? "cannot read its manifest or index: " + e.getMessage()
                            : e.getMessage());
            return null;
        }
    }

    /** Anyone who can write beside the source could otherwise choose what its readers see. */
    private static boolean isTrusted(Source pack, SourcePath file, Attributes sourceRoot) throws IOException {
        int owner = pack.stat(file, false).uid();
        return owner == 0 || owner == Host.uid() || owner == sourceRoot.uid();
    }

    private void warnIgnored(String path, @Nullable String reason) {
        warnings.warn("pack_damaged", "not using the pack " + path + ", reading the source instead: " + reason);
    }

    @Override
    public void close() throws IOException {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}
