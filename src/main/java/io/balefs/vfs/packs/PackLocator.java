package io.balefs.vfs.packs;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.pack.Publication;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.RootListener;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import org.jspecify.annotations.Nullable;

/**
 * Finds and opens a mount's pack, at first and whenever a packer may have published a new manifest. It owns the
 * descriptors of the pack's directory and shards.
 *
 * <p>Any thread may call. The monitor is held while waiting for the pack's filesystem, so only {@link #close} and the
 * methods that do not open a pack are sure to return during a stall.
 */
public final class PackLocator implements AutoCloseable {
    /** An earlier pack is compared with no refresh and with no other pack, so its times are not needed. */
    private static final long TIME_UNKNOWN = 0;

    private final PackRole role;
    private final DataCache dataCache;
    private final MemoryBudget.Share memory;
    private final Warnings warnings;
    private final OpenFileCache openFiles = new OpenFileCache();

    /** The pack's directory, followed by those that it has replaced, which stay open for the readers of their files. */
    private final Deque<PosixSource> directories = new ConcurrentLinkedDeque<>();

    /** The attributes of the manifest that was opened last. */
    @GuardedBy("this")
    private Attributes seenManifest = Attributes.NONE;

    private volatile boolean hiddenByAFault;
    private volatile boolean closed;

    /**
     * A pack that has been opened.
     *
     * @param startedAtMillis when its packer began to read the source
     * @param publishedAtNanos the mtime of its manifest
     */
    public record OpenedPack(
            CachedPackFiles files, PackIndex index, Placement placement, long startedAtMillis, long publishedAtNanos) {
        public Publication publication() {
            return new Publication(publishedAtNanos, files.manifest().recipe());
        }

        public String generation() {
            return files.manifest().generation();
        }
    }

    public PackLocator(PackRole role, DataCache dataCache, MemoryBudget.Share memory, Warnings warnings) {
        this.role = role;
        this.dataCache = dataCache;
        this.memory = memory;
        this.warnings = warnings;
    }

    public PackRole role() {
        return role;
    }

    /**
     * The pack, if its manifest has changed since the last call and is usable. Otherwise null, perhaps with a warning.
     */
    @MayRestart
    public synchronized @Nullable OpenedPack openIfChanged() {
        hiddenByAFault = false;
        try {
            return open();
        } catch (IOException e) {
            if (e instanceof ErrnoException error && SourceErrors.isFault(error)) {
                hiddenByAFault = true; // the source's error has been logged where it happened
                return null;
            }
            boolean absent = e instanceof ErrnoException error && (error.isAbsent() || error.is(Errno.ENAMETOOLONG));
            if (!absent || role.isExpected() || hasLostItsManifest()) {
                warnings.warn(
                        "pack_damaged",
                        "not using the pack " + role.path() + role.fallbackNote() + ": "
                                + (e instanceof ErrnoException ? "cannot read its manifest or index: " : "")
                                + e.getMessage());
            }
            return null;
        }
    }

    /** Whether the last {@link #openIfChanged} failed with an error of the filesystem that may pass. */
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

    /** As {@link #openIfChanged}, but a failure is thrown and not turned into a warning. */
    @MayRestart
    public synchronized @Nullable OpenedPack open() throws IOException {
        PosixSource directory = currentDirectory();
        Attributes manifestFile = directory.stat(SourcePath.ROOT.child(Manifest.FILE), true);
        if (manifestFile.sameVersion(seenManifest)) {
            return null;
        }
        role.admit(directory);
        Manifest manifest = Manifest.read(directory);
        // An earlier release's manifest has no starting time. Its mtime tells when the packer finished.
        long publishedAtNanos = manifestFile.mtimeNanos();
        OpenedPack pack = open(
                directory,
                manifest,
                manifest.startedAtMillis() != 0 ? manifest.startedAtMillis() : publishedAtNanos / 1_000_000,
                publishedAtNanos);
        role.checkOrigin(pack.index, pack.placement, warnings);
        // Two manifests within one tick of the server's clock could look the same, so a young one is opened again.
        boolean settled = System.currentTimeMillis() >= manifestFile.settlesAtEpochMillis();
        seenManifest = settled ? manifestFile : manifestFile.withIdentity(0, 0);
        return pack;
    }

    /** Opens the directory that the pack's path leads to, unless that is the directory which is open already. */
    @GuardedBy("this")
    private PosixSource currentDirectory() throws IOException {
        PosixSource latest = role.openDirectory();
        if (!directories.isEmpty() && directories.getFirst().isSameAs(latest)) {
            latest.close();
            return directories.getFirst();
        }
        // When the filesystem is mounted again, the pack is opened again, unless the new one has another owner.
        int owner = latest.rootAsOpened().uid();
        latest.follow(new RootListener() {
            @Override
            public boolean accepts(Attributes newRoot) {
                return newRoot.uid() == owner;
            }
        });
        directories.push(latest);
        if (closed) {
            latest.close(); // close() has run during the open, and may have missed this directory
        }
        return latest;
    }

    /** Opens a pack by its manifest, which need not be the current one. */
    @MayRestart
    public synchronized OpenedPack reopen(Manifest manifest) throws IOException {
        return open(
                directories.isEmpty() ? currentDirectory() : directories.getFirst(),
                manifest,
                TIME_UNKNOWN,
                TIME_UNKNOWN);
    }

    private OpenedPack open(PosixSource directory, Manifest manifest, long startedAtMillis, long publishedAtNanos)
            throws IOException {
        PackReader reader = new PackReader(directory, manifest, openFiles, role.readerUse());
        reader.limitCaches(memory);
        CachedPackFiles files = new CachedPackFiles(reader, SourcePath.ROOT, CacheKey.NONE, dataCache, memory);
        PackIndex index = PackIndex.open(manifest, files);
        Placement placement = new Placement(SourcePath.ROOT, role.locateRoot(index));
        if (!placement.inner().isRoot()) {
            files.notePartlyShown();
        }
        return new OpenedPack(files, index, placement, startedAtMillis, publishedAtNanos);
    }

    public void closeIdleFiles() {
        openFiles.closeIdle();
    }

    /** Does not wait for a call that the filesystem has stalled. That call closes what it has opened when it ends. */
    @Override
    public void close() {
        closed = true;
        openFiles.close();
        directories.forEach(PosixSource::close);
    }
}
