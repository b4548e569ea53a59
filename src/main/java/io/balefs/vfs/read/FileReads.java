package io.balefs.vfs.read;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.pack.PackEntry;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import java.io.IOException;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Decides where a read goes: to a shard if the pack has the file, otherwise to the data cache, and otherwise to the
 * source. A reader only ever gets bytes of the version that it holds. If that version is gone the read fails with
 * ESTALE, and opening the file again works. Any thread may call.
 */
public final class FileReads {
    /**
     * The kernel begins a file with several short reads, and each would fetch the whole first piece. A file of up to this
     * size is cheaper to fetch once.
     */
    private static final int ALWAYS_WHOLE_BYTES = 4 * PackEntry.PIECE_BYTES;

    private static final int MAX_HELD_FILES = 4;

    private final DataCache dataCache;
    private final FileLocator locator;
    private final UnpackedFiles unpacked;
    private final SmallFileLoader smallFiles;
    private final DirectoryPrefetcher prefetcher;
    private final SmallFileLoader.FetchListener fetchListener;
    private final LongAdder firstReads = new LongAdder();
    private volatile boolean prefersCachedFiles;

    public FileReads(
            DataCache dataCache,
            FileLocator locator,
            UnpackedFiles unpacked,
            SmallFileLoader smallFiles,
            DirectoryPrefetcher prefetcher) {
        this.dataCache = dataCache;
        this.locator = locator;
        this.unpacked = unpacked;
        this.smallFiles = smallFiles;
        this.prefetcher = prefetcher;
        fetchListener = prefetcher::noteSourceRead;
    }

    /**
     * Fills the range, up to the end of the file, and returns the count. The buffer needs {@link Blob#SLACK_BYTES}
     * more.
     */
    @MayRestart
    public int read(FileNode file, long offset, NativeBuffer into, int at, int wantedBytes) throws IOException {
        int length = (int) Math.max(0, Math.min(wantedBytes, file.attributes().size() - offset));
        if (length > 0) {
            readRange(file, offset, into, at, length);
        }
        if (offset == 0) {
            firstReads.increment();
        }
        return length;
    }

    private void readRange(FileNode file, long offset, NativeBuffer into, int at, int length) throws IOException {
        try {
            if (!file.isLarge()) {
                readSmall(file, (int) offset, into, at, length);
            } else if (!file.readFromShard(offset, into, at, length)) {
                dataCache.read(unpacked.blob(file, locator.locate(file)), offset, into, at, length);
            }
        } catch (ErrnoException e) {
            if (e.is(Errno.ESTALE)) {
                locator.retire(file, true);
            }
            throw e;
        }
    }

    /** The common cases go straight into the reader's buffer. The others need the whole file in memory. */
    private void readSmall(FileNode file, int offset, NativeBuffer into, int at, int length) throws IOException {
        boolean inPieces = length != file.attributes().size();
        if (file.isInShard()) {
            Blob copy = earlierCopy(file);
            if (copy != null && dataCache.readStored(copy, offset, into, at, length)) {
                return;
            }
            boolean whole = inPieces && (smallFiles.holds(file) || isWorthLoadingWhole(file, offset, length));
            if (whole || !file.readFromShard(offset, into, at, length)) {
                smallFiles.read(file, offset, into, at, length, fetchListener);
            }
            return;
        }
        Location location = locator.locate(file);
        Blob blob = unpacked.blob(file, location);
        boolean cacheable = unpacked.isCacheable(file, location);
        if (cacheable && dataCache.readStored(blob, offset, into, at, length)) {
            prefetcher.noteCachedRead(location.directory(), file.cacheId());
        } else if (inPieces
                && !smallFiles.holds(file)
                && !smallFiles.hasRoomFor(file)
                && !(cacheable && dataCache.hasRoom(blob.size()))) {
            // Nothing would keep the file, so loading it whole would be repeated for each piece.
            dataCache.readFromOrigin(blob, offset, into, at, length);
        } else if (smallFiles.read(file, offset, into, at, length, fetchListener)) {
            // A load counts too, because this reader may have shared it with a prefetch.
            prefetcher.noteCachedRead(location.directory(), file.cacheId());
        }
    }

    /** Whether a packed file is served from its copy in the cache; see {@link #preferCachedFiles}. */
    @MayRestart
    public boolean hasEarlierCopy(FileNode file) throws IOException {
        Blob copy = earlierCopy(file);
        return copy != null && dataCache.contains(copy);
    }

    /** What the data cache would call a packed file's copy from before it was packed; null if no copy is to be used. */
    private @Nullable Blob earlierCopy(FileNode file) throws IOException {
        try {
            return prefersCachedFiles && file.isInShard() && !file.isLarge()
                    ? unpacked.blob(file, locator.locate(file))
                    : null;
        } catch (ErrnoException e) {
            return null; // the file's directory has gone, but the shard still has the file
        }
    }

    /**
     * Whether to fetch all of a packed file for a read of a part. A request gets to a thread that may wait only after it
     * has missed on this node. One large request to the source then saves a wait for each piece, if the reader wants the
     * whole file. The kernel shows that by asking for whole pieces from the start. Many readers overlap their waits by
     * themselves, and are served faster without the extra copy.
     */
    private boolean isWorthLoadingWhole(FileNode file, int offset, int length) {
        boolean wantsAll = length >= PackEntry.PIECE_BYTES && offset <= length;
        return BlockingPolicy.UNBOUNDED.isAllowed()
                && (file.attributes().size() <= ALWAYS_WHOLE_BYTES
                        || (wantsAll && smallFiles.heldFiles() < MAX_HELD_FILES))
                && smallFiles.hasRoomFor(file);
    }

    /**
     * From now on, a packed file is read from the copy that was cached before the file was packed, if there is one.
     * Otherwise the source would send a dataset that is packed during a job once more, as shards.
     */
    public void preferCachedFiles() {
        prefersCachedFiles = true;
    }

    /** How many reads have started at the beginning of a file. Each stands for an open, which a mount does not see. */
    public long firstReads() {
        return firstReads.sum();
    }

    /** Closes the descriptors and frees the memory that reads have left behind and not used lately. */
    public void releaseIdle() {
        unpacked.closeIdle();
        smallFiles.releaseIdle();
    }
}
