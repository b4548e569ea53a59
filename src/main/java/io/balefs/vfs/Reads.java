package io.balefs.vfs;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.index.FileRecord;
import io.balefs.source.Flights;
import io.balefs.source.OpenFiles;
import io.balefs.source.Patience;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.stage.Blob;
import io.balefs.stage.Key;
import io.balefs.stage.Stage;
import io.balefs.sys.Attributes;
import io.balefs.sys.Clock;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The bytes of files: from a shard, from the data cache, or from the source. Whatever comes from the source is checked
 * to be of the version that the reader holds; if that is gone the reader gets ESTALE, and opening again works.
 */
final class Reads implements AutoCloseable {
    private static final long PARTLY_READ_BYTES = 32 << 20;
    /** A read this soon after the version was seen belongs to the same open, and need not ask the server again. */
    private static final long SAME_OPEN_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    private final Source source;

    private final Stage stage;
    private final Tree tree;
    private final Checker checker;
    private final Lookups lookups;
    private final Invalidations invalidations;
    private final Clock clock;
    private final OpenFiles largeFiles = new OpenFiles();
    private final Flights<Long, Whole> loading = new Flights<>();
    /** Small files that have been loaded and verified whole, while the kernel reads them in pieces. */
    private final Cache<Long, Whole> partlyRead = Caffeine.newBuilder()
            .maximumWeight(PARTLY_READ_BYTES)
            .<Long, Whole>weigher((id, whole) -> whole.bytes.capacity() + 256)
            .expireAfterWrite(Duration.ofSeconds(5))
            .executor(Runnable::run)
            .build();

    private volatile Listener listener = (directory, fromSource) -> {};

    private record Whole(ByteBuffer bytes, AtomicInteger unread) {}

    /** Hears of each read of a small file that belongs in the data cache. */
    interface Listener {
        void noteRead(Directory directory, boolean fromSource);
    }

    Reads(Layers layers, Checker checker, Lookups lookups, Invalidations invalidations, Clock clock) {
        this.source = layers.source();

        this.stage = layers.stage();
        this.tree = layers.tree();
        this.checker = checker;
        this.lookups = lookups;
        this.invalidations = invalidations;
        this.clock = clock;
    }

    void tell(Listener newListener) {
        listener = newListener;
    }

    /** Fills the range, up to the end of the file. The buffer needs {@link Blob#SLACK_BYTES} after it. */
    int read(FileNode file, long offset, NativeBuffer into, int at, int wanted) throws IOException {
        long size = file.attributes().size();
        int length = (int) Math.max(0, Math.min(wanted, size - offset));
        if (length == 0) {
            return 0;
        }
        try {
            if (!file.isLarge()) {
                readSmall(file, (int) offset, into, at, length);
            } else if (!readPacked(file, offset, into, at, length)) {
                stage.read(blob(file, locate(file)), offset, into, at, length);
            }
            return length;
        } catch (ErrnoException e) {
            if (e.is(Errno.ESTALE)) {
                retire(file, true);
            }
            throw e;
        }
    }

    private static boolean readPacked(FileNode file, long offset, NativeBuffer into, int at, int length) {
        MountedPack pack = file.supplier();
        return pack != null && pack.read(file, offset, into, at, length);
    }

    private void readSmall(FileNode file, int offset, NativeBuffer into, int at, int length) throws IOException {
        boolean all = length == file.attributes().size();
        if (file.supplier() != null) {
            if (all && readPacked(file, 0, into, at, length)) {
                return;
            }
        } else {
            Location location = locate(file);
            if (isCacheable(file, location) && stage.readStored(blob(file, location), offset, into, at, length)) {
                listener.noteRead(location.directory(), false);
                return;
            }
        }
        Whole whole = partlyRead.getIfPresent(file.id());
        if (whole == null) {
            whole = loading.shareIfPatient(file.id(), () -> load(file, all));
        }
        into.bytes().put(at, whole.bytes, offset, length);
        if (!all && whole.unread.addAndGet(-length) <= 0) {
            partlyRead.invalidate(file.id());
        }
    }

    private Whole load(FileNode file, boolean all) throws IOException {
        int size = (int) file.attributes().size();
        try (Workspace space = Workspace.of(size)) {
            if (!readPacked(file, 0, space.buffer(), 0, size)) {
                Location location = locate(file);
                Blob blob = blob(file, location);
                boolean cacheable = isCacheable(file, location);
                if (!cacheable || !stage.readStored(blob, 0, space.buffer(), 0, size)) {
                    Patience.LONG.require();
                    boolean keep = cacheable && stage.admits(blob);
                    if (keep) {
                        listener.noteRead(location.directory(), true);
                    }
                    fetch(file, location, space.buffer(), keep);
                }
            }
            Whole whole = whole(space.buffer(), size);
            if (!all) {
                partlyRead.put(file.id(), whole);
            }
            return whole;
        }
    }

    private static Whole whole(NativeBuffer buffer, int size) {
        return new Whole(ByteBuffer.wrap(buffer.toArray(0, size)), new AtomicInteger(size));
    }

    private void fetch(FileNode file, Location location, NativeBuffer into, boolean keep) throws IOException {
        long checkedAt = checker.checkedAtNanos(file);
        boolean sync = checkedAt == Directory.NEVER || clock.nanos() - checkedAt > SAME_OPEN_NANOS;
        for (int attempt = 1; ; attempt++) {
            try (SourceFile opened = open(location)) {
                if (opened.readWhole(file.attributes(), into, 0, sync)) {
                    break;
                }
                throw new ErrnoException(Errno.ESTALE);
            } catch (ErrnoException e) {
                if (!e.is(Errno.ESTALE) || attempt == 2) {
                    throw e;
                }
                sync = true;
            }
        }
        if (keep) {
            stage.store(blob(file, location), into);
        }
    }

    /** Whether a file is one that the data cache would keep, and does not have. Shards are not its concern. */
    boolean isWorthFetching(FileNode file, Location location) {
        return file.attributes().isRegular()
                && file.supplier() == null
                && isCacheable(file, location)
                && !stage.contains(blob(file, location));
    }

    /** Copies a small file from the source to the data cache. A reader that wants it meanwhile shares the fetch. */
    void fetchSmall(FileNode file, Location location) throws IOException {
        loading.share(file.id(), () -> {
            int size = (int) file.attributes().size();
            try (Workspace space = Workspace.of(size)) {
                // A reader may have fetched it since the caller looked.
                Blob blob = blob(file, location);
                if (!stage.contains(blob) || !stage.readStored(blob, 0, space.buffer(), 0, size)) {
                    fetch(file, location, space.buffer(), true);
                }
                return whole(space.buffer(), size);
            }
        });
    }

    private boolean isCacheable(FileNode file, Location location) {
        return file.isSettled() && !lookups.isLive(location.directory(), location.name());
    }

    Blob blob(FileNode file, Location location) {
        Attributes a = file.attributes();
        boolean cacheable = isCacheable(file, location);
        // The timestamps of a file that has not settled do not tell its versions apart, but its id does.
        Key key = location.directory()
                .key
                .with(
                        location.name().bytes(),
                        a.inode(),
                        a.size(),
                        a.mtime(),
                        a.mtimeFraction(),
                        a.ctime(),
                        a.ctimeFraction(),
                        cacheable ? 0 : file.id());
        Blob.Kind kind =
                !file.isLarge() ? Blob.Kind.SMALL_FILE : cacheable ? Blob.Kind.LARGE_FILE : Blob.Kind.VOLATILE_FILE;
        return new Blob(
                key, a.size(), kind, (offset, into, at, length) -> readLarge(file, location, offset, into, at, length));
    }

    private void readLarge(FileNode file, Location location, long offset, NativeBuffer into, int at, int length)
            throws IOException {
        largeFiles.use(file.id(), () -> open(location), opened -> {
            if (opened.read(offset, into, at, length) < length || !opened.holds(file.attributes(), true)) {
                throw new ErrnoException(Errno.ESTALE);
            }
        });
    }

    private SourceFile open(Location location) throws IOException {
        try {
            return source.openUncached(location.path());
        } catch (ErrnoException e) {
            throw e.isAbsent() || e.is(Errno.ELOOP) ? new ErrnoException(Errno.ESTALE) : e;
        }
    }

    SourcePath pathOf(Node node) throws IOException {
        return node instanceof Directory directory
                ? directory.path
                : locate((FileNode) node).path();
    }

    Location locate(FileNode file) throws IOException {
        FileRecord local = file.local();
        if (local != null) {
            return new Location(tree.directory(local.parent()), local.name());
        }
        SourcePath path = requireNonNull(file.pack()).pathOf(requireNonNull(file.packed()));
        Directory directory = tree.root();
        for (Name name : requireNonNull(path.parent()).names()) {
            // The file's bytes do not depend on how fresh its ancestors are, so any that are known will do.
            Directory child = tree.lastKnownDirectory(directory, name);
            Entry entry = child == null ? lookups.lookup(directory, name) : Lookups.entryOf(child, 0);
            if (!entry.attributes().isDirectory()) {
                throw new ErrnoException(Errno.ESTALE);
            }
            directory = tree.directory(entry.id());
        }
        return new Location(directory, path.name());
    }

    /** Makes sure that the name no longer leads to a version that is gone, here or in the kernel. */
    void retire(FileNode file, boolean waitForKernel) throws IOException {
        Patience.LONG.require();
        Location location = locate(file);
        Directory directory = location.directory();
        checker.check(directory, location.name(), lookups.isLive(directory, location.name()));
        invalidations.dropName(directory.id, location.name(), waitForKernel);
    }

    void closeIdle() {
        largeFiles.closeIdle();
        partlyRead.cleanUp();
    }

    @Override
    public void close() {
        largeFiles.close();
    }
}
