package io.balefs.util;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * A bounded set of open files that threads share. A file is closed once the cache has dropped it and its last {@link
 * Lease} is closed, so never under a running call. Idle files are dropped too, because an open descriptor keeps a
 * deleted file's space in use. Any thread may call.
 */
public final class FdCache<K, V extends FdCache.OpenFile> implements AutoCloseable {
    private static final Duration MAX_IDLE = Duration.ofSeconds(20);

    private final Cache<K, Lease<V>> open;
    private volatile boolean closed;

    /** Something that holds a descriptor. */
    public interface OpenFile extends AutoCloseable {
        @Override
        void close();
    }

    /** The right to use a file. Each lease that {@link #find} or {@link #add} returns must be closed exactly once. */
    public static final class Lease<V extends OpenFile> implements AutoCloseable {
        private final V file;
        private final AtomicInteger users = new AtomicInteger(2); // The cache and the thread that added the file.

        private Lease(V file) {
            this.file = file;
        }

        public V file() {
            return file;
        }

        private boolean retain() {
            return users.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
        }

        @Override
        public void close() {
            if (users.decrementAndGet() == 0) {
                file.close();
            }
        }
    }

    public FdCache(int maxFiles) {
        open = Caffeine.newBuilder()
                .maximumSize(maxFiles)
                .expireAfterAccess(MAX_IDLE)
                .executor(Runnable::run)
                .<K, Lease<V>>removalListener(
                        (key, lease, cause) -> requireNonNull(lease).close())
                .build();
    }

    /** A lease on the file, or null if the file is not open. */
    public @Nullable Lease<V> find(K key) {
        Lease<V> lease = open.getIfPresent(key);
        return lease != null && lease.retain() ? lease : null;
    }

    /** Takes over a newly opened file. */
    public Lease<V> add(K key, V file) {
        Lease<V> lease = new Lease<>(file);
        open.put(key, lease);
        if (closed) {
            open.invalidate(key);
        }
        return lease;
    }

    public void drop(K key) {
        open.invalidate(key);
    }

    public void dropIf(Predicate<K> unwanted) {
        open.asMap().keySet().removeIf(unwanted);
    }

    /** Closes the files that have been idle too long. The cache has no thread to do this by itself. */
    public void closeIdle() {
        open.cleanUp();
    }

    /** Drops every file. A file that is added later is closed with its lease. */
    @Override
    public void close() {
        closed = true;
        open.invalidateAll();
    }
}
