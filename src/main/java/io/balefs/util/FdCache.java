package io.balefs.util;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * A bounded set of open files shared between threads. A file is closed once it has been dropped and its last user is
 * done. Idle ones go too, since an open descriptor keeps a deleted file's space.
 */
public final class FdCache<K, V extends FdCache.OpenFile> implements AutoCloseable {
    private static final Duration IDLE = Duration.ofSeconds(20);

    private final Cache<K, Lease<V>> open;

    /** Something that holds a descriptor. */
    public interface OpenFile extends AutoCloseable {
        @Override
        void close();
    }

    /** The right to use a file until {@link #close}. */
    public static final class Lease<V extends OpenFile> implements AutoCloseable {
        private final V file;
        private final AtomicInteger users = new AtomicInteger(2); // the set and the opener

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

    public FdCache(int limit) {
        open = Caffeine.newBuilder()
                .maximumSize(limit)
                .expireAfterAccess(IDLE)
                .executor(Runnable::run)
                .<K, Lease<V>>removalListener(
                        (key, lease, cause) -> requireNonNull(lease).close())
                .build();
    }

    /** The file if it is open, else null. */
    public @Nullable Lease<V> find(K key) {
        Lease<V> lease = open.getIfPresent(key);
        return lease != null && lease.retain() ? lease : null;
    }

    /** Takes over a newly opened file. */
    public Lease<V> add(K key, V file) {
        Lease<V> lease = new Lease<>(file);
        open.put(key, lease);
        return lease;
    }

    public void drop(K key) {
        open.invalidate(key);
    }

    public void dropIf(Predicate<K> unwanted) {
        open.asMap().keySet().removeIf(unwanted);
    }

    public void closeIdle() {
        open.cleanUp();
    }

    @Override
    public void close() {
        open.invalidateAll();
    }
}
