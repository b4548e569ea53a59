package io.balefs.vfs.read;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.source.SourceFile;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.Tuning;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import java.io.IOException;

/**
 * Loads small files whole, from a shard, the data cache or the source, into {@link WholeFiles}. Any thread may call, and
 * concurrent readers and prefetches of one file share one load.
 */
public final class SmallFileLoader implements AutoCloseable {
    private final DataCache dataCache;
    private final UnpackedFiles unpacked;
    private final FileLocator locator;
    private final Revalidator revalidator;
    private final WholeFiles wholeFiles = new WholeFiles(Tuning.CURRENT.partlyReadBytes());

    /** Hears that a reader is about to fetch a file from the source, and that the data cache will keep the file. */
    interface FetchListener {
        void beforeFetch(Directory directory, long cacheId);
    }

    public SmallFileLoader(DataCache dataCache, UnpackedFiles unpacked, FileLocator locator, Revalidator revalidator) {
        this.dataCache = dataCache;
        this.unpacked = unpacked;
        this.locator = locator;
        this.revalidator = revalidator;
    }

    /** Whether a file is in memory whole, or on its way there. */
    boolean holds(FileNode file) {
        return wholeFiles.contains(file.cacheId());
    }

    /** How many files are in memory whole, or on their way there. */
    int heldFiles() {
        return wholeFiles.count();
    }

    /** Whether a file that is loaded now would stay in memory until the kernel has read all of its pieces. */
    boolean hasRoomFor(FileNode file) {
        return wholeFiles.hasRoomFor((int) file.attributes().size());
    }

    /** Fills a range from the whole file. Returns false if the file was still in memory and needed no load. */
    @MayRestart
    boolean read(FileNode file, int offset, NativeBuffer into, int at, int length, FetchListener listener)
            throws IOException {
        try (WholeFiles.File whole =
                wholeFiles.open(file.cacheId(), (int) file.attributes().size())) {
            boolean wasLoaded = whole.isLoaded();
            whole.load(buffer -> load(file, buffer, listener));
            whole.read(offset, into, at, length);
            return !wasLoaded;
        }
    }

    private void load(FileNode file, NativeBuffer buffer, FetchListener listener) throws IOException {
        int size = (int) file.attributes().size();
        if (file.readFromShard(0, buffer, 0, size)) {
            return;
        }
        Location location = locator.locate(file);
        Blob blob = unpacked.blob(file, location);
        boolean cacheable = unpacked.isCacheable(file, location);
        if (!cacheable || !dataCache.readStored(blob, 0, buffer, 0, size)) {
            BlockingPolicy.UNBOUNDED.require();
            boolean store = cacheable && dataCache.admits(blob);
            if (store) {
                listener.beforeFetch(location.directory(), file.cacheId());
            }
            fetch(file, location, buffer, store);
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
        int size = (int) file.attributes().size();
        dataCache.awaitBandwidth(size); // before the file is opened, so that no reader comes to share this wait
        try (WholeFiles.File whole = wholeFiles.open(file.cacheId(), size)) {
            Blob blob = unpacked.blob(file, location);
            if (whole.isLoaded() && !dataCache.contains(blob)) {
                dataCache.store(
                        blob, whole.loadedBytes()); // The stored copy was evicted while the file was being read.
            }
            whole.load(buffer -> {
                // A reader may have fetched the file since the caller looked.
                if (!dataCache.contains(blob) || !dataCache.readStored(blob, 0, buffer, 0, size)) {
                    fetch(file, location, buffer, true);
                }
            });
        }
    }

    /**
     * Reads a small file from the source, and with {@code store} gives it to the data cache. The version is compared
     * after the read, because a write moves the timestamps before it changes a byte. The client answers that comparison
     * without the server, since the open has just brought the client up to date. After ESTALE there is one more
     * attempt, in which the server is asked.
     */
    private void fetch(FileNode file, Location location, NativeBuffer buffer, boolean store) throws IOException {
        int size = (int) file.attributes().size();
        for (boolean lastAttempt = false; ; lastAttempt = true) {
            Revalidator.Start start = revalidator.start();
            try (SourceFile opened = unpacked.open(file, location)) {
                boolean whole = opened.readsAsFileOf(size, buffer, 0);
                Attributes now = opened.version(lastAttempt);
                if (whole && opened.isVersion(now, file.attributes())) {
                    break;
                }
                if (whole && now.isRegular() && now.sameData(file.attributes()) && now.links() > 0) {
                    lastAttempt = true; // the answer is clear, so the ESTALE below is not retried
                    keepForLaterVersion(location, revalidator.recordOpened(location, start, now), buffer, store);
                }
                throw new ErrnoException(Errno.ESTALE);
            } catch (ErrnoException e) {
                if (!e.is(Errno.ESTALE) || lastAttempt) {
                    throw e;
                }
            }
        }
        if (store) {
            dataCache.store(unpacked.blob(file, location), buffer);
        }
    }

    /**
     * Keeps bytes that turned out to be a later version's. If only the ctime has moved, the reader comes back for them.
     */
    private void keepForLaterVersion(Location location, Node later, NativeBuffer buffer, boolean store)
            throws IOException {
        if (later instanceof FileNode file && file.isSettled()) {
            int size = (int) file.attributes().size();
            try (WholeFiles.File whole = wholeFiles.open(file.cacheId(), size)) {
                whole.load(into -> buffer.copyTo(0, into, 0, size));
                whole.keep();
            }
            if (store) {
                dataCache.store(unpacked.blob(file, location), buffer);
            }
        }
    }

    void releaseIdle() {
        wholeFiles.releaseIdle();
    }

    @Override
    public void close() {
        wholeFiles.close();
    }
}
