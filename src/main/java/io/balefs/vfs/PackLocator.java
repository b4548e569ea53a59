package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Host;
import io.balefs.util.Warnings;
import io.balefs.vfs.packs.CachedPackFiles;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Where a mount looks for its pack, now and whenever the manifest may have been swapped. */
public final class PackLocator implements AutoCloseable {
    private final String path;
    private final boolean named;
    private final PosixSource source;
    private final DataCache dataCache;
    private final Warnings warnings;
    private final OpenFileCache open = new OpenFileCache();

    // Guarded by this. A directory that has been replaced stays open, for the readers of its files.
    private final Deque<PosixSource> directories = new ArrayDeque<>();
    private Attributes seen = Attributes.NONE;

    private volatile boolean hiddenByAFault;

    /** A pack that has been opened, with the time at which its packer began to read the source. */
    public record OpenedPack(CachedPackFiles store, PackIndex index, long startedAtMillis) {}

    /** {@code named} says that the user chose the path, and so trusts whoever owns it. */
    public PackLocator(String path, boolean named, PosixSource source, DataCache dataCache, Warnings warnings) {
        this.path = path;
        this.named = named;
        this.source = source;
        this.dataCache = dataCache;
        this.warnings = warnings;
    }

    /** Anyone who can write beside the source could otherwise choose what its readers see. */
    public static void requireTrusted(PosixSource pack, int sourceOwner) throws IOException {
        for (SourcePath file : List.of(SourcePath.ROOT, SourcePath.ROOT.child(Manifest.FILE))) {
            int owner = pack.stat(file, false).uid();
            if (owner != 0 && owner != Host.uid() && owner != sourceOwner) {
                throw new PackFormatException(
                        "it belongs to neither the source's owner, you nor root. To trust it, name it with --packs");
            }
        }
    }

    /** The pack, if its manifest is another than the last time and it can be used; otherwise null, perhaps with a warning. */
    public synchronized @Nullable OpenedPack openIfChanged() {
        hiddenByAFault = false;
        try {
            return open();
        } catch (IOException e) {
            if (e instanceof ErrnoException error && SourceErrors.isFault(error)) {
                hiddenByAFault = true; // the source's error has been logged where it happened
                return null;
            }
            boolean none = e instanceof ErrnoException error && (error.isAbsent() || error.is(Errno.ENAMETOOLONG));
            if (!none || named || hasLostItsManifest()) {
                warnings.warn(
                        "pack_damaged",
                        "not using the pack " + path + (source.isGone() ? "" : ", reading the source instead") + ": "
                                + (e instanceof ErrnoException ? "cannot read its manifest or index: " : "")
                                + e.getMessage());
            }
            return null;
        }
    }

    /** Whether the last look failed with an error of the source that may pass. */
    public boolean isHiddenByAFault() {
        return hiddenByAFault;
    }

    private boolean hasLostItsManifest() {
        try {
            return !directories.isEmpty() && PackNames.hasShardsAndNoPacker(directories.getFirst());
        } catch (IOException e) {
            return false;
        }
    }

    /** As {@link #openIfChanged}, but it throws what is wrong. */
    public synchronized @Nullable OpenedPack open() throws IOException {
        PosixSource directory = directory();
        Attributes now = directory.stat(SourcePath.ROOT.child(Manifest.FILE), true);
        if (now.sameVersion(seen)) {
            return null;
        }
        Attributes root = source.isGone() ? null : source.stat(SourcePath.ROOT, false);
        if (root != null && !named) {
            requireTrusted(directory, root.uid());
        }
        Manifest manifest = Manifest.read(directory);
        // An earlier release's manifest tells only when its packer finished.
        OpenedPack pack = reopen(
                manifest, manifest.startedAtMillis() != 0 ? manifest.startedAtMillis() : now.mtimeNanos() / 1_000_000);
        long packedRoot = pack.index.self(0).attributes().inode();
        if (root != null && packedRoot != 0 && packedRoot != root.inode()) {
            warnings.warn(
                    "pack_foreign",
                    "the pack " + path + " was made from another directory, so it may serve nothing; run balefs pack "
                            + source.location());
        }
        // Two manifests within one tick of the server's clock could look the same.
        seen = System.currentTimeMillis() < now.settlesAtEpochMillis() ? now.withIdentity(0, 0) : now;
        return pack;
    }

    private PosixSource directory() throws IOException {
        if (source.isGone()) {
            source.followPath();
        }
        // A pack that is mounted alone may be covered by its own mount.
        PosixSource latest =
                PosixSource.open(path, source.isGone() ? source.root().procPath() : path, source.metrics());
        if (!directories.isEmpty() && directories.getFirst().isSameAs(latest)) {
            latest.close();
        } else {
            // After the filesystem has been mounted again, the pack is opened again, unless someone else has put it
            // there.
            int owner = latest.rootAsOpened().uid();
            latest.follow(new PosixSource.RootListener() {
                @Override
                public boolean accepts(Attributes newRoot) {
                    return newRoot.uid() == owner;
                }
            });
            directories.push(latest);
        }
        return directories.getFirst();
    }

    /** Opens a pack by its manifest, which need not be the current one. */
    public synchronized OpenedPack reopen(Manifest manifest, long startedAtMillis) throws IOException {
        PosixSource directory = directories.isEmpty() ? directory() : directories.getFirst();
        CachedPackFiles store = new CachedPackFiles(
                new PackReader(
                        directory,
                        manifest,
                        open,
                        source.isGone() ? PackReader.Use.STANDALONE : PackReader.Use.BESIDE_A_SOURCE),
                dataCache);
        return new OpenedPack(store, new PackIndex(manifest, store), startedAtMillis);
    }

    public void closeIdle() {
        open.closeIdle();
    }

    /** It does not wait for a look that the source has stalled. */
    @Override
    public void close() {
        open.close();
        List.copyOf(directories).forEach(PosixSource::close);
    }
}
