package io.balefs.db;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.jspecify.annotations.Nullable;

/**
 * A sorted key-value store for cached data, which keeps working when its disk fails. A damaged store is replaced by an
 * empty store on disk. A store that cannot be written is replaced by an empty store in memory, and a store in memory is
 * replaced by another whenever it outgrows its limit. Each replacement loses the contents and starts a new {@link
 * #incarnation}, although {@link #getIncludingAbandoned} can still read the store that was replaced last.
 *
 * <p>Any thread may call. {@link #close} waits for the calls that are running, and later calls fail with ENOTCONN.
 */
public final class RecoveringDatabase implements AutoCloseable {
    private static final String PREFIX = "db-";
    private static final int WRITES_BETWEEN_SIZE_CHECKS = 10_000;

    /** Holds the stores on disk, which are named db-0, db-1 and so on. Null if this database never uses a disk. */
    private final @Nullable Fd directory;

    private final BlockCache blockCache;
    private final Warnings warnings;
    private final AtomicLong writes = new AtomicLong();

    /**
     * Every call of a store holds the read lock. Replacing or closing the store takes the write lock. Error Prone does
     * not check the fields that a read-write lock guards.
     */
    private final ReentrantReadWriteLock storeLock = new ReentrantReadWriteLock();

    @GuardedBy("storeLock")
    private RocksStore store;

    /** The store that was replaced last. It is only read. */
    @GuardedBy("storeLock")
    private @Nullable RocksStore abandoned;

    /** The number in the name of the newest store on disk. */
    @GuardedBy("storeLock")
    private int storeNumber;

    @GuardedBy("storeLock")
    private boolean closed;

    // These two change under the write lock, and are read without a lock.
    private volatile boolean inMemory;
    private volatile int incarnation;

    private interface Operation<T> {
        T apply(RocksStore store) throws StoreException;
    }

    private RecoveringDatabase(@Nullable Fd directory, BlockCache blockCache, Warnings warnings) throws IOException {
        this.directory = directory;
        this.blockCache = blockCache;
        this.warnings = warnings;
        store = directory == null ? openInMemory() : openNewestOrRebuild(directory);
    }

    /**
     * Opens the newest store in a directory that no other database uses, or a store in memory if {@code directory} is
     * null. The caller keeps the directory open until this database is closed.
     */
    public static RecoveringDatabase open(@Nullable Fd directory, BlockCache blockCache, Warnings warnings)
            throws IOException {
        return new RecoveringDatabase(directory, blockCache, warnings);
    }

    private RocksStore openNewestOrRebuild(Fd parent) throws IOException {
        for (Name name : parent.names()) {
            if (name.toString().matches(PREFIX + "\\d{1,9}")) {
                storeNumber =
                        Math.max(storeNumber, Integer.parseInt(name.toString().substring(PREFIX.length())));
            }
        }
        removeStores(parent, PREFIX + storeNumber);
        try {
            return openOnDisk(parent, storeNumber);
        } catch (StoreException e) {
            if (parent.names().contains(Name.of(PREFIX + storeNumber)) && !e.isDiskFull()) {
                warnDamaged(e);
            }
        }
        try {
            removeStores(parent, null);
            return openOnDisk(parent, ++storeNumber);
        } catch (IOException e) {
            warnUnwritable(e.getMessage());
            return openInMemory();
        }
    }

    private RocksStore openOnDisk(Fd parent, int number) throws StoreException {
        return RocksStore.openOnDisk(parent.procPath() + "/" + PREFIX + number, blockCache);
    }

    private RocksStore openInMemory() throws IOException {
        inMemory = true;
        try {
            return RocksStore.openInMemory(blockCache);
        } catch (StoreException e) {
            throw new UserError("cannot keep the metadata cache in memory", e);
        }
    }

    private static void removeStores(Fd directory, @Nullable String except) throws IOException {
        for (Name name : directory.names()) {
            if (name.toString().startsWith(PREFIX) && !name.toString().equals(except)) {
                directory.remove(name);
            }
        }
    }

    public byte @Nullable [] get(byte[] key) throws IOException {
        return run(current -> Optional.ofNullable(current.get(key))).orElse(null);
    }

    /** As {@link #get}, but also finds what the store held before it was last replaced. */
    public byte @Nullable [] getIncludingAbandoned(byte[] key) throws IOException {
        byte[] value = get(key);
        storeLock.readLock().lock();
        try {
            return value != null || abandoned == null || closed ? value : abandoned.get(key);
        } catch (StoreException e) {
            return null; // The abandoned store has failed before, and a warning has said so.
        } finally {
            storeLock.readLock().unlock();
        }
    }

    public void write(Batch batch) throws IOException {
        long before = writes.getAndAdd(batch.size());
        if (inMemory && before / WRITES_BETWEEN_SIZE_CHECKS != (before + batch.size()) / WRITES_BETWEEN_SIZE_CHECKS) {
            int measured = incarnation;
            if (run(RocksStore::tableBytes) > Tuning.CURRENT.inMemoryIndexBytes()) {
                replace(measured, false);
            }
        }
        run(current -> {
            current.write(batch);
            return true;
        });
    }

    /** See {@link RocksStore#range}. */
    public List<Map.Entry<byte[], byte[]>> range(byte[] prefix, byte[] start, int maxPairs) throws IOException {
        return run(current -> current.range(prefix, start, maxPairs));
    }

    /** Replaces the store on disk by an empty store in memory, with a warning that gives the reason. */
    public void moveToMemory(String reason) throws IOException {
        int current = incarnation;
        if (!inMemory) {
            warnUnwritable(reason);
            replace(current, false);
        }
    }

    /** How many times the store has been replaced since this database was opened. */
    public int incarnation() {
        return incarnation;
    }

    /** How many keys have been put or deleted since this database was opened. */
    public long writes() {
        return writes.get();
    }

    public boolean isInMemory() {
        return inMemory;
    }

    /** Applies an operation to the store. After each of the first two failures, replaces the store and tries again. */
    private <T> T run(Operation<T> operation) throws IOException {
        for (int attempt = 0; ; attempt++) {
            int failedIncarnation;
            StoreException failure;
            storeLock.readLock().lock();
            try {
                if (closed) {
                    throw new ErrnoException(Errno.ENOTCONN);
                }
                return operation.apply(store);
            } catch (StoreException e) {
                failure = e;
                failedIncarnation = incarnation;
            } finally {
                storeLock.readLock().unlock();
            }
            if (attempt == 2) {
                throw new UserError("the metadata cache failed", failure);
            }
            // Only the first store is rebuilt on disk. A disk that damages the second store too is given up.
            boolean rebuild = failedIncarnation == 0 && failure.isDamaged();
            if (rebuild) {
                warnDamaged(failure);
            } else {
                warnUnwritable(failure.getMessage());
            }
            replace(failedIncarnation, rebuild);
        }
    }

    /** Replaces the store by an empty one, unless another thread has replaced that incarnation already. */
    private void replace(int failedIncarnation, boolean onDisk) throws IOException {
        storeLock.writeLock().lock();
        try {
            if (incarnation != failedIncarnation || closed) {
                return;
            }
            RocksStore next = null;
            if (onDisk && directory != null) {
                try {
                    next = openOnDisk(directory, ++storeNumber);
                } catch (StoreException e) {
                    warnUnwritable(e.getMessage());
                }
            }
            next = next == null ? openInMemory() : next;
            if (abandoned != null) {
                abandoned.close();
            }
            abandoned = store;
            abandoned.stopBackgroundWork();
            store = next;
            incarnation = failedIncarnation + 1;
            removeAbandonedStores();
        } finally {
            storeLock.writeLock().unlock();
        }
    }

    /**
     * An abandoned store lacks every later write, so no later daemon may open it. {@link #getIncludingAbandoned} can
     * still read the removed files that RocksDB has open.
     */
    private void removeAbandonedStores() {
        try {
            if (directory != null) {
                removeStores(directory, inMemory ? null : PREFIX + storeNumber);
            }
        } catch (IOException e) {
            warnUnwritable(e.getMessage());
        }
    }

    private void warnDamaged(StoreException cause) {
        warnings.warn(
                "index_damaged", "the local metadata cache is damaged and is being rebuilt: " + cause.getMessage());
    }

    private void warnUnwritable(@Nullable String reason) {
        warnings.warn("cache_disk", "the cache directory cannot hold the metadata, which stays in memory: " + reason);
    }

    @Override
    public void close() {
        storeLock.writeLock().lock();
        try {
            if (closed) {
                return;
            }
            closed = true;
            try {
                if (!inMemory) {
                    store.flush();
                }
            } catch (StoreException e) {
                warnUnwritable(e.getMessage());
            }
            store.close();
            if (abandoned != null) {
                abandoned.close();
            }
            removeAbandonedStores();
        } finally {
            storeLock.writeLock().unlock();
        }
    }
}
