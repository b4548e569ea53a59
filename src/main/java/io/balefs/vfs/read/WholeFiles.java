package io.balefs.vfs.read;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The small files that are in memory whole, outside the heap. Threads that want the same file share one load. A file that
 * the kernel reads in pieces is <em>kept</em> until all of its bytes have been asked for, or until it has gone unread for a
 * moment. Once the limit on kept files is reached, no further file is kept, and none is evicted: evicting would make each
 * of many readers load its file again and again. Any thread may call.
 */
final class WholeFiles implements AutoCloseable {
    private static final long UNREAD_NANOS = TimeUnit.SECONDS.toNanos(3);

    private final long maxKeptBytes;
    private final AtomicLong keptBytes = new AtomicLong();
    private final FileBufferPool buffers;
    private final Map<Long, File> files = new ConcurrentHashMap<>();

    /** Puts a file's verified bytes at the start of a buffer. */
    interface Loader {
        void load(NativeBuffer into) throws IOException;
    }

    WholeFiles(long maxKeptBytes) {
        this.maxKeptBytes = maxKeptBytes;
        buffers = new FileBufferPool(maxKeptBytes / 4);
    }

    /** One file. Each thread that has opened it must close it. */
    final class File implements AutoCloseable {
        private final long cacheId;
        private final int size;
        private final NativeBuffer buffer;
        private final ReentrantLock loading = new ReentrantLock();
        private final AtomicInteger unreadBytes;
        private final AtomicBoolean kept = new AtomicBoolean();
        private volatile boolean loaded;
        private volatile long readAtNanos;

        /** Changes only inside a computation of the map, which also makes the change visible. Being kept counts as a user. */
        private int users;

        private File(long cacheId, int size) {
            this.cacheId = cacheId;
            this.size = size;
            buffer = buffers.take(size);
            unreadBytes = new AtomicInteger(size);
        }

        private File addUser() {
            users++;
            return this;
        }

        boolean isLoaded() {
            return loaded;
        }

        /** The buffer of a file that {@link #isLoaded}. Other threads are reading the file's bytes there. */
        NativeBuffer loadedBytes() {
            return buffer;
        }

        /** Runs the loader unless the file is loaded, or waits for the thread that is loading it. */
        @MayRestart
        void load(Loader loader) throws IOException {
            if (loaded) {
                return;
            }
            if (!loading.tryLock()) {
                BlockingPolicy.UNBOUNDED.require();
                try {
                    loading.lockInterruptibly();
                } catch (InterruptedException e) {
                    throw Threads.interrupted();
                }
            }
            try {
                if (!loaded) {
                    loader.load(buffer);
                    loaded = true;
                }
            } finally {
                loading.unlock();
            }
        }

        /** Copies a range of the loaded file. The file is kept for its other ranges, if there is room. */
        void read(int offset, NativeBuffer into, int at, int length) {
            buffer.copyTo(offset, into, at, length);
            if (unreadBytes.addAndGet(-length) > 0) {
                keep();
            } else {
                stopKeeping();
            }
        }

        void keep() {
            readAtNanos = System.nanoTime();
            if (!kept.get() && hasRoomFor(size)) {
                files.computeIfPresent(cacheId, (id, file) -> {
                    if (unreadBytes.get() > 0 && kept.compareAndSet(false, true)) {
                        keptBytes.addAndGet(buffer.capacity());
                        addUser();
                    }
                    return file;
                });
            }
        }

        private void stopKeeping() {
            if (kept.compareAndSet(true, false)) {
                keptBytes.addAndGet(-FileBufferPool.capacityFor(size));
                close();
            }
        }

        @Override
        public void close() {
            files.computeIfPresent(cacheId, (id, file) -> {
                if (--users > 0) {
                    return file;
                }
                buffers.giveBack(buffer);
                return null;
            });
        }
    }

    /** The file with this cache id, which may not be loaded yet. */
    File open(long cacheId, int size) {
        return files.compute(cacheId, (id, file) -> (file != null ? file : new File(cacheId, size)).addUser());
    }

    /** Whether a file is loaded or being loaded. This takes no lock. */
    boolean contains(long cacheId) {
        return files.containsKey(cacheId);
    }

    int count() {
        return files.size();
    }

    /** Whether a file of this size would be kept. */
    boolean hasRoomFor(int size) {
        return keptBytes.get() + FileBufferPool.capacityFor(size) <= maxKeptBytes;
    }

    void releaseIdle() {
        long nowNanos = System.nanoTime();
        for (File file : files.values()) {
            if (nowNanos - file.readAtNanos > UNREAD_NANOS) {
                file.stopKeeping();
            }
        }
        buffers.freeIfIdle();
    }

    /** Frees what no thread is using. The garbage collector frees the rest. */
    @Override
    public void close() {
        files.values().forEach(File::stopKeeping);
        buffers.freeSpares();
    }
}
