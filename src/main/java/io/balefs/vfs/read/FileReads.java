package io.balefs.vfs.read;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.FileRecord;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.SingleFlight;
import io.balefs.vfs.Entry;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.Layers;
import io.balefs.vfs.freshness.EarlyOpens;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The bytes of files: from a shard, from the data cache, or from the source. Whatever comes from the source is checked
 * to be of the version that the reader holds; if that is gone the reader gets ESTALE, and opening again works.
 */
public final class FileReads implements AutoCloseable {
    private static final long PARTLY_READ_BYTES = 32 << 20;
    /** How many files above {@link ScratchBuffer#KEPT_BYTES} may be on their way to the heap at once. */
    private static final int MAX_HEAP_COPIES = 4;

    private static final int MAX_RENAMED_FILES = 1024;

    /** The server is asked this often whether a large file that is being read has changed. The client is asked each time. */
    private static final Duration LARGE_FILE_SYNC_INTERVAL = Duration.ofSeconds(1);

    private final PosixSource source;

    private final EarlyOpens earlyOpens;
    private final DataCache dataCache;
    private final MetadataCache metadata;
    private final Revalidator revalidator;
    private final FreshnessPolicy freshnessPolicy;
    private final Invalidations invalidations;
    private final Semaphore heapCopies = new Semaphore(MAX_HEAP_COPIES);

    /** The large files that have been opened, or that the server has vouched for, within the interval. */
    private final Cache<Long, Boolean> recentlySynced;

    private final Cache<Long, Boolean> renamed = Caffeine.newBuilder()
            .maximumSize(MAX_RENAMED_FILES)
            .executor(Runnable::run)
            .build();

    private final OpenFileCache largeFiles = new OpenFileCache();
    private final SingleFlight<Long, LoadedFile> loading = new SingleFlight<>();
    /** Small files that have been loaded and verified whole, while the kernel reads them in pieces. */
    private final Cache<Long, LoadedFile> partlyRead = Caffeine.newBuilder()
            .maximumWeight(PARTLY_READ_BYTES)
            .<Long, LoadedFile>weigher((id, loaded) -> loaded.bytes.capacity() + 256)
            .expireAfterWrite(Duration.ofSeconds(5))
            .executor(Runnable::run)
            .build();

    private volatile Listener listener = (directory, id, fromSource) -> {};

    private record LoadedFile(ByteBuffer bytes, AtomicInteger unread) {}

    /** Hears of each read of a small file that belongs in the data cache. */
    public interface Listener {
        void noteRead(Directory directory, long id, boolean fromSource);
    }

    public FileReads(
            Layers layers,
            Revalidator revalidator,
            FreshnessPolicy freshnessPolicy,
            Invalidations invalidations,
            Clock clock) {
        this.source = layers.source();

        this.dataCache = layers.dataCache();
        this.metadata = layers.metadata();
        this.revalidator = revalidator;
        this.freshnessPolicy = freshnessPolicy;
        this.invalidations = invalidations;
        this.earlyOpens = layers.earlyOpens();
        recentlySynced = Caffeine.newBuilder()
                .expireAfterWrite(LARGE_FILE_SYNC_INTERVAL)
                .ticker(clock::nanos)
                .executor(Runnable::run)
                .build();
    }

    public void tell(Listener newListener) {
        listener = newListener;
    }

    /** Fills the range, up to the end of the file. The buffer needs {@link Blob#SLACK_BYTES} after it. */
    public int read(FileNode file, long offset, NativeBuffer into, int at, int wanted) throws IOException {
        long size = file.attributes().size();
        int length = (int) Math.max(0, Math.min(wanted, size - offset));
        if (length == 0) {
            return 0;
        }
        try {
            if (!file.isLarge()) {
                readSmall(file, (int) offset, into, at, length);
            } else if (!readPacked(file, offset, into, at, length)) {
                dataCache.read(blob(file, locate(file)), offset, into, at, length);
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
        Directory directory = null;
        if (file.supplier() != null) {
            if (all && readPacked(file, 0, into, at, length)) {
                return;
            }
        } else {
            Location location = locate(file);
            directory = location.directory();
            if (isCacheable(file, location) && dataCache.readStored(blob(file, location), offset, into, at, length)) {
                listener.noteRead(directory, file.id(), false);
                return;
            }
        }
        LoadedFile loaded = partlyRead.getIfPresent(file.id());
        if (loaded == null) {
            loaded = loading.shareIfMayBlock(file.id(), () -> load(file, all));
            if (directory != null) {
                listener.noteRead(directory, file.id(), false); // in case this reader has shared a fetch ahead
            }
        }
        into.bytes().put(at, loaded.bytes, offset, length);
        if (!all && loaded.unread.addAndGet(-length) <= 0) {
            partlyRead.invalidate(file.id());
        }
    }

    private LoadedFile load(FileNode file, boolean all) throws IOException {
        int size = (int) file.attributes().size();
        try (ScratchBuffer space = ScratchBuffer.of(size)) {
            if (!readPacked(file, 0, space.buffer(), 0, size)) {
                Location location = locate(file);
                Blob blob = blob(file, location);
                boolean cacheable = isCacheable(file, location);
                if (!cacheable || !dataCache.readStored(blob, 0, space.buffer(), 0, size)) {
                    BlockingPolicy.UNBOUNDED.require();
                    boolean keep = cacheable && dataCache.admits(blob);
                    if (keep) {
                        listener.noteRead(location.directory(), file.id(), true);
                    }
                    fetch(file, location, space, keep);
                }
            }
            return copyToHeap(file, space, !all);
        }
    }

    private LoadedFile copyToHeap(FileNode file, ScratchBuffer space, boolean keep) {
        int size = (int) file.attributes().size();
        int permits = space.temporary() ? 1 : 0;
        heapCopies.acquireUninterruptibly(permits);
        try {
            LoadedFile loaded =
                    new LoadedFile(ByteBuffer.wrap(space.buffer().toArray(0, size)), new AtomicInteger(size));
            if (keep) {
                partlyRead.put(file.id(), loaded);
            }
            return loaded;
        } finally {
            heapCopies.release(permits);
        }
    }

    /**
     * Reads a small file from the source. The version is compared afterwards, because a write moves the timestamps before
     * it changes a byte. The client answers that without the server, since the open has just brought it up to date.
     */
    private void fetch(FileNode file, Location location, ScratchBuffer space, boolean keep) throws IOException {
        int size = (int) file.attributes().size();
        for (boolean lastAttempt = false; ; lastAttempt = true) {
            Revalidator.Start start = revalidator.start();
            try (SourceFile opened = open(file, location)) {
                boolean whole = opened.readsAsFileOf(size, space.buffer(), 0);
                Attributes now = opened.version(lastAttempt);
                if (whole && opened.isVersion(now, file.attributes())) {
                    break;
                }
                if (whole && now.isRegular() && now.sameData(file.attributes()) && now.links() > 0) {
                    lastAttempt = true; // the answer is clear, so the ESTALE below is not retried
                    passOn(location, revalidator.recordOpened(location, start, now), space, keep);
                }
                throw new ErrnoException(Errno.ESTALE);
            } catch (ErrnoException e) {
                if (!e.is(Errno.ESTALE) || lastAttempt) {
                    throw e;
                }
            }
        }
        if (keep) {
            dataCache.store(blob(file, location), space.buffer());
        }
    }

    /** Keeps bytes that turned out to be another version's. After a mere change of ctime the reader comes back for them. */
    private void passOn(Location location, Node successor, ScratchBuffer space, boolean keep) {
        if (successor instanceof FileNode file && file.isSettled()) {
            copyToHeap(file, space, true);
            if (keep) {
                dataCache.store(blob(file, location), space.buffer());
            }
        }
    }

    /** Whether a file is one that the data cache would keep, and does not have. Shards are not its concern. */
    public boolean isWorthFetching(FileNode file, Location location) {
        return file.attributes().isRegular()
                && file.supplier() == null
                && isCacheable(file, location)
                && !dataCache.contains(blob(file, location));
    }

    /** Copies a small file from the source to the data cache. A reader that wants it meanwhile shares the fetch. */
    public void fetchSmall(FileNode file, Location location) throws IOException {
        loading.share(file.id(), () -> {
            int size = (int) file.attributes().size();
            try (ScratchBuffer space = ScratchBuffer.of(size)) {
                // A reader may have fetched it since the caller looked.
                Blob blob = blob(file, location);
                if (!dataCache.contains(blob) || !dataCache.readStored(blob, 0, space.buffer(), 0, size)) {
                    fetch(file, location, space, true);
                }
                return copyToHeap(file, space, false);
            }
        });
    }

    private boolean isCacheable(FileNode file, Location location) {
        return file.isSettled() && !freshnessPolicy.isLive(location.directory(), location.name());
    }

    public Blob blob(FileNode file, Location location) {
        Attributes a = file.attributes();
        boolean cacheable = isCacheable(file, location);
        // The timestamps of a file that has not settled do not tell its versions apart, but its id does.
        CacheKey key = location.directory()
                .key
                .with(
                        location.name().bytes(),
                        a.inode(),
                        a.size(),
                        a.mtime(),
                        a.mtimeNsec(),
                        a.ctime(),
                        a.ctimeNsec(),
                        cacheable ? 0 : file.id());
        Blob.Kind kind =
                !file.isLarge() ? Blob.Kind.SMALL_FILE : cacheable ? Blob.Kind.LARGE_FILE : Blob.Kind.VOLATILE_FILE;
        return new Blob(
                key, a.size(), kind, (offset, into, at, length) -> readLarge(file, location, offset, into, at, length));
    }

    private void readLarge(FileNode file, Location location, long offset, NativeBuffer into, int at, int length)
            throws IOException {
        IoSupplier<SourceFile> opener = () -> {
            recentlySynced.put(file.id(), true);
            return open(file, location);
        };
        largeFiles.use(file.id(), opener, opened -> {
            int count = opened.read(offset, into, at, length);
            boolean sync = !file.isSettled() || recentlySynced.asMap().putIfAbsent(file.id(), true) == null;
            Attributes now = opened.version(sync);
            if (count < length || !(opened.isVersion(now, file.attributes()) || hasLeftItsName(file, location, now))) {
                throw new ErrnoException(Errno.ESTALE);
            }
        });
    }

    /**
     * Whether a file that is open on the source has the same bytes, but has been renamed. After any other change of ctime
     * the reader finds the new version by its name. After this one, only the open descriptor still leads to the file.
     */
    private boolean hasLeftItsName(FileNode file, Location location, Attributes now) throws IOException {
        if (now.visibleInode() != file.attributes().visibleInode() || !now.sameData(file.attributes())) {
            return false;
        }
        if (renamed.getIfPresent(file.id()) == null) {
            Node named = revalidator.check(location.directory(), location.name(), true);
            if (named instanceof FileNode other && other.attributes().visibleInode() == now.visibleInode()) {
                return false;
            }
            invalidations.dropName(location.directory().id, location.name(), false);
            renamed.put(file.id(), true);
        }
        return true;
    }

    private SourceFile open(FileNode file, Location location) throws IOException {
        earlyOpens.noteOpen(location.directory());
        SourceFile early = earlyOpens.take(file.id());
        if (early != null) {
            return early;
        }
        try {
            return source.openUncached(location.path());
        } catch (ErrnoException e) {
            throw e.isAbsent() || e.is(Errno.ELOOP) ? new ErrnoException(Errno.ESTALE) : e;
        }
    }

    public SourcePath pathOf(Node node) throws IOException {
        return node instanceof Directory directory
                ? directory.path
                : locate((FileNode) node).path();
    }

    Location locate(FileNode file) throws IOException {
        FileRecord local = file.local();
        if (local != null) {
            return new Location(metadata.directory(local.parent()), local.name());
        }
        SourcePath path = requireNonNull(file.pack()).pathOf(requireNonNull(file.packed()));
        Directory directory = metadata.root();
        for (Name name : requireNonNull(path.parent()).names()) {
            // The file's bytes do not depend on how fresh its ancestors are, so any that are known will do.
            Directory child = metadata.lastKnownDirectory(directory, name);
            Entry entry = child == null ? freshnessPolicy.lookup(directory, name) : FreshnessPolicy.entryOf(child, 0);
            if (!entry.attributes().isDirectory()) {
                throw new ErrnoException(Errno.ESTALE);
            }
            directory = metadata.directory(entry.id());
        }
        return new Location(directory, path.name());
    }

    /** Makes sure that the name no longer leads to a version that is gone, here or in the kernel. */
    public void retire(FileNode file, boolean waitForKernel) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        Location location = locate(file);
        Directory directory = location.directory();
        Node known = metadata.known(directory, location.name());
        if (!(known instanceof FileNode other)
                || other.attributes().ctimeNanos() <= file.attributes().ctimeNanos()) {
            revalidator.check(directory, location.name(), freshnessPolicy.isLive(directory, location.name()));
        }
        invalidations.dropName(directory.id, location.name(), waitForKernel);
    }

    public void closeIdle() {
        largeFiles.closeIdle();
        earlyOpens.closeIdle();
        partlyRead.cleanUp();
    }

    @Override
    public void close() {
        largeFiles.close();
        earlyOpens.close();
    }
}
