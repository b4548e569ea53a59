package io.balefs.vfs.read;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.source.SourceFile;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.SingleFlight;
import io.balefs.util.Tuning;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Loads small files whole, from a shard, the data cache or the source. A small file can be verified only as a whole,
 * but the kernel may ask for it in pieces. So a file stays on the heap until all of its bytes have been asked for, or
 * for a few seconds. Any thread may call, and concurrent readers and prefetches of one file share one load.
 */
public final class SmallFileLoader {
    private static final Duration PARTLY_READ_TTL = Duration.ofSeconds(5);

    /** Roughly what a loaded file takes on the heap beyond its bytes. */
    private static final int OVERHEAD_BYTES = 256;

    private final DataCache dataCache;
    private final UnpackedFiles unpacked;
    private final FileLocator locator;
    private final Revalidator revalidator;
    private final SingleFlight<Long, LoadedFile> loads = new SingleFlight<>();

    /** Limits how many files that are too large for a thread's own scratch buffer are copied to the heap at once. */
    private final Semaphore heapCopies = new Semaphore(Tuning.CURRENT.concurrentHeapCopies());

    /** The files that the kernel is reading in pieces, by cache id. */
    private final Cache<Long, LoadedFile> partlyRead;

    /** A whole, verified file. */
    record LoadedFile(ByteBuffer bytes, AtomicInteger unreadBytes) {}

    /** Hears that a reader is about to fetch a file from the source, and that the data cache will keep the file. */
    interface FetchListener {
        void beforeFetch(Directory directory, long cacheId);
    }

    public SmallFileLoader(
            DataCache dataCache,
            UnpackedFiles unpacked,
            FileLocator locator,
            Revalidator revalidator,
            MemoryBudget.Share memory) {
        this.dataCache = dataCache;
        this.unpacked = unpacked;
        this.locator = locator;
        this.revalidator = revalidator;
        partlyRead = memory.limit(Caffeine.newBuilder()
                .maximumWeight(Tuning.CURRENT.partlyReadBytes())
                .<Long, LoadedFile>weigher((cacheId, loaded) -> loaded.bytes.capacity() + OVERHEAD_BYTES)
                .expireAfterWrite(PARTLY_READ_TTL)
                .executor(Runnable::run)
                .build());
    }

    /** Fills a range from the whole file. Returns false if the file was still on the heap and needed no load. */
    @MayRestart
    boolean read(FileNode file, int offset, NativeBuffer into, int at, int length, FetchListener listener)
            throws IOException {
        boolean inPieces = length != file.attributes().size();
        LoadedFile kept = partlyRead.getIfPresent(file.cacheId());
        LoadedFile loaded =
                kept != null ? kept : loads.shareIfMayBlock(file.cacheId(), () -> load(file, inPieces, listener));
        into.bytes().put(at, loaded.bytes, offset, length);
        if (inPieces && loaded.unreadBytes.addAndGet(-length) <= 0) {
            partlyRead.invalidate(file.cacheId());
        }
        return kept == null;
    }

    private LoadedFile load(FileNode file, boolean keepOnHeap, FetchListener listener) throws IOException {
        int size = (int) file.attributes().size();
        try (ScratchBuffer scratch = ScratchBuffer.of(size)) {
            if (!file.readFromShard(0, scratch.buffer(), 0, size)) {
                Location location = locator.locate(file);
                Blob blob = unpacked.blob(file, location);
                boolean cacheable = unpacked.isCacheable(file, location);
                if (!cacheable || !dataCache.readStored(blob, 0, scratch.buffer(), 0, size)) {
                    BlockingPolicy.UNBOUNDED.require();
                    boolean store = cacheable && dataCache.admits(blob);
                    if (store) {
                        listener.beforeFetch(location.directory(), file.cacheId());
                    }
                    fetch(file, location, scratch, store);
                }
            }
            return copyToHeap(file, scratch, keepOnHeap);
        }
    }

    /** Whether the data cache would keep a file, small or large, that it lacks and that no shard supplies. */
    public boolean isWorthFetching(FileNode file, Location location) {
        return file.attributes().isRegular()
                && !file.isInShard()
                && unpacked.isCacheable(file, location)
                && !dataCache.contains(unpacked.blob(file, location));
    }

    /**
     * Copies a small file from the source to the data cache. A reader that wants the file meanwhile shares the fetch.
     */
    public void prefetch(FileNode file, Location location) throws IOException {
        loads.share(file.cacheId(), () -> {
            int size = (int) file.attributes().size();
            try (ScratchBuffer scratch = ScratchBuffer.of(size)) {
                // A reader may have fetched the file since the caller looked.
                Blob blob = unpacked.blob(file, location);
                if (!dataCache.contains(blob) || !dataCache.readStored(blob, 0, scratch.buffer(), 0, size)) {
                    fetch(file, location, scratch, true);
                }
                return copyToHeap(file, scratch, false);
            }
        });
    }

    /**
     * Reads a small file from the source, and with {@code store} gives it to the data cache. The version is compared
     * after the read, because a write moves the timestamps before it changes a byte. The client answers that comparison
     * without the server, since the open has just brought the client up to date. After ESTALE there is one more
     * attempt, in which the server is asked.
     */
    private void fetch(FileNode file, Location location, ScratchBuffer scratch, boolean store) throws IOException {
        int size = (int) file.attributes().size();
        for (boolean lastAttempt = false; ; lastAttempt = true) {
            Revalidator.Start start = revalidator.start();
            try (SourceFile opened = unpacked.open(file, location)) {
                boolean whole = opened.readsAsFileOf(size, scratch.buffer(), 0);
                Attributes now = opened.version(lastAttempt);
                if (whole && opened.isVersion(now, file.attributes())) {
                    break;
                }
                if (whole && now.isRegular() && now.sameData(file.attributes()) && now.links() > 0) {
                    lastAttempt = true; // the answer is clear, so the ESTALE below is not retried
                    keepForLaterVersion(location, revalidator.recordOpened(location, start, now), scratch, store);
                }
                throw new ErrnoException(Errno.ESTALE);
            } catch (ErrnoException e) {
                if (!e.is(Errno.ESTALE) || lastAttempt) {
                    throw e;
                }
            }
        }
        if (store) {
            dataCache.store(unpacked.blob(file, location), scratch.buffer());
        }
    }

    /**
     * Keeps bytes that turned out to be a later version's. If only the ctime has moved, the reader comes back for them.
     */
    private void keepForLaterVersion(Location location, Node later, ScratchBuffer scratch, boolean store) {
        if (later instanceof FileNode file && file.isSettled()) {
            copyToHeap(file, scratch, true);
            if (store) {
                dataCache.store(unpacked.blob(file, location), scratch.buffer());
            }
        }
    }

    private LoadedFile copyToHeap(FileNode file, ScratchBuffer scratch, boolean keepOnHeap) {
        int size = (int) file.attributes().size();
        int permits = scratch.temporary() ? 1 : 0;
        heapCopies.acquireUninterruptibly(permits);
        try {
            LoadedFile loaded =
                    new LoadedFile(ByteBuffer.wrap(scratch.buffer().toArray(0, size)), new AtomicInteger(size));
            if (keepOnHeap) {
                partlyRead.put(file.cacheId(), loaded);
            }
            return loaded;
        } finally {
            heapCopies.release(permits);
        }
    }

    void dropExpired() {
        partlyRead.cleanUp();
    }
}
