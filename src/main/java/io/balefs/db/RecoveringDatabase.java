package io.balefs.db;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.jspecify.annotations.Nullable;
import org.rocksdb.RocksDBException;
import org.rocksdb.Status;

/**
 * A sorted key-value store that outlives its failures. A damaged store is replaced by an empty one on disk. One that
 * cannot be written is replaced by one in memory, and that in turn whenever it reaches its bound. Each replacement
 * loses the contents and starts a new {@link #incarnation}, except that {@link #getIncludingAbandoned} still sees the store before.
 */
public final class RecoveringDatabase implements AutoCloseable {
    private static final String PREFIX = "db-";
    private static final long MEMORY_BYTES = 48 << 20;
    private static final int WRITES_BETWEEN_MEASURES = 10_000;

    private final @Nullable Fd slot;
    private final Warnings warnings;
    private final ReentrantReadWriteLock replacing = new ReentrantReadWriteLock();
    private final AtomicLong writes = new AtomicLong();

    // Guarded by replacing.
    private RocksStore store;
    private @Nullable RocksStore previous;
    private int number;
    private boolean closed;

    private volatile boolean inMemory;
    private volatile int incarnation;

    private interface Operation<T> {
        T apply(RocksStore store) throws RocksDBException;
    }

    /** Opens the newest store in a directory that this process has to itself; without one, in memory. */
    public RecoveringDatabase(@Nullable Fd slot, Warnings warnings) throws IOException {
        this.slot = slot;
        this.warnings = warnings;
        if (slot != null) {
            for (Name name : slot.names()) {
                if (name.toString().matches(PREFIX + "\\d{1,9}")) {
                    number = Math.max(number, Integer.parseInt(name.toString().substring(PREFIX.length())));
                }
            }
            removeStores(slot, PREFIX + number);
        }
        store = slot == null ? memory() : openOrRebuild(slot);
    }

    private RocksStore openOrRebuild(Fd directory) throws IOException {
        try {
            return new RocksStore(directory.procPath() + "/" + PREFIX + number);
        } catch (RocksDBException e) {
            if (directory.names().contains(Name.of(PREFIX + number)) && !isFull(e)) {
                warnDamaged(e);
            }
        }
        try {
            removeStores(directory, "");
            return new RocksStore(directory.procPath() + "/" + PREFIX + ++number);
        } catch (RocksDBException | IOException e) {
            warnUnwritable(e.getMessage());
            return memory();
        }
    }

    private RocksStore memory() throws IOException {
        inMemory = true;
        try {
            return new RocksStore(null);
        } catch (RocksDBException e) {
            throw new UserError("cannot keep the metadata cache in memory", e);
        }
    }

    private static void removeStores(Fd directory, String except) throws IOException {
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
        replacing.readLock().lock();
        try {
            return value != null || previous == null || closed ? value : previous.get(key);
        } catch (RocksDBException e) {
            return null; // that store has been given up already
        } finally {
            replacing.readLock().unlock();
        }
    }

    public void write(Batch batch) throws IOException {
        long before = writes.getAndAdd(batch.size());
        if (inMemory && before / WRITES_BETWEEN_MEASURES != (before + batch.size()) / WRITES_BETWEEN_MEASURES) {
            int measured = incarnation;
            if (run(RocksStore::tableBytes) > MEMORY_BYTES) {
                replace(measured, false);
            }
        }
        run(current -> {
            current.write(batch);
            return true;
        });
    }

    public List<Map.Entry<byte[], byte[]>> range(byte[] prefix, byte[] start, int most) throws IOException {
        return run(current -> current.range(prefix, start, most));
    }

    /** Stops using the disk. */
    public void moveToMemory(String reason) throws IOException {
        int current = incarnation;
        if (!inMemory) {
            warnUnwritable(reason);
            replace(current, false);
        }
    }

    public int incarnation() {
        return incarnation;
    }

    public long writes() {
        return writes.get();
    }

    public boolean isInMemory() {
        return inMemory;
    }

    private <T> T run(Operation<T> operation) throws IOException {
        for (int attempt = 0; ; attempt++) {
            int failedEra;
            RocksDBException failure;
            replacing.readLock().lock();
            try {
                if (closed) {
                    throw new ErrnoException(Errno.ENOTCONN);
                }
                return operation.apply(store);
            } catch (RocksDBException e) {
                failure = e;
                failedEra = incarnation;
            } finally {
                replacing.readLock().unlock();
            }
            if (attempt == 2) {
                throw new UserError("the metadata cache failed", failure);
            }
            // A disk that damages a rebuilt store too is not worth a third.
            boolean rebuild = failedEra == 0 && codeOf(failure) == Status.Code.Corruption;
            if (rebuild) {
                warnDamaged(failure);
            } else {
                warnUnwritable(failure.getMessage());
            }
            replace(failedEra, rebuild);
        }
    }

    private void replace(int failedEra, boolean onDisk) throws IOException {
        replacing.writeLock().lock();
        try {
            if (incarnation != failedEra || closed) {
                return;
            }
            RocksStore next = null;
            if (onDisk && slot != null) {
                try {
                    next = new RocksStore(slot.procPath() + "/" + PREFIX + ++number);
                } catch (RocksDBException e) {
                    warnUnwritable(e.getMessage());
                }
            }
            next = next == null ? memory() : next;
            if (previous != null) {
                previous.close();
            }
            previous = store;
            previous.freeze();
            store = next;
            incarnation = failedEra + 1;
            removeAbandonedStores();
        } finally {
            replacing.writeLock().unlock();
        }
    }

    /**
     * A store that was left behind lacks whatever is learned afterwards, so no later daemon may open it. {@link #getIncludingAbandoned}
     * can still read those of its files that are open.
     */
    private void removeAbandonedStores() {
        try {
            if (slot != null) {
                removeStores(slot, inMemory ? "" : PREFIX + number);
            }
        } catch (IOException e) {
            warnUnwritable(e.getMessage());
        }
    }

    private static Status.Code codeOf(RocksDBException failure) {
        return failure.getStatus() == null
                ? Status.Code.Undefined
                : failure.getStatus().getCode();
    }

    private static boolean isFull(RocksDBException failure) {
        return failure.getStatus() != null && failure.getStatus().getSubCode() == Status.SubCode.NoSpace;
    }

    private void warnDamaged(RocksDBException cause) {
        warnings.warn(
                "index_damaged", "the local metadata cache is damaged and is being rebuilt: " + cause.getMessage());
    }

    private void warnUnwritable(@Nullable String reason) {
        warnings.warn("cache_disk", "the cache directory cannot hold the metadata, which stays in memory: " + reason);
    }

    @Override
    public void close() {
        replacing.writeLock().lock();
        try {
            closed = true;
            try {
                if (!inMemory) {
                    store.flush();
                }
            } catch (RocksDBException e) {
                warnUnwritable(e.getMessage());
            }
            store.close();
            if (previous != null) {
                previous.close();
            }
            removeAbandonedStores();
        } finally {
            replacing.writeLock().unlock();
        }
    }
}
