package io.balefs.util;

import com.github.benmanes.caffeine.cache.Cache;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;

/**
 * Divides a daemon's heap among its mounts. {@link Tuning} gives each cache the size that it may have when its mount is
 * the only one. With n mounts, each cache gets one nth of that size, so the heap does not grow with the mounts. The
 * caches are resized whenever a mount opens or closes its {@link Share}. Any thread may call.
 */
public final class MemoryBudget {
    @GuardedBy("this")
    private final Set<Share> shares = new HashSet<>();

    /** The full size of each cache. A cache that its owner has dropped leaves the map by itself. */
    @GuardedBy("this")
    private final Map<Object, Long> fullSizes = new WeakHashMap<>();

    /** A cache that is not Caffeine's. */
    public interface Resizable {
        void resize(long size);
    }

    public synchronized Share newShare() {
        Share share = new Share();
        shares.add(share);
        fullSizes.keySet().forEach(this::resize);
        return share;
    }

    private synchronized void resize(Object cache) {
        long size = fullSizes.getOrDefault(cache, 0L) / Math.max(1, shares.size());
        if (cache instanceof Resizable resizable) {
            resizable.resize(size);
        } else {
            ((Cache<?, ?>) cache).policy().eviction().orElseThrow().setMaximum(size);
        }
    }

    private synchronized void register(Object cache, long fullSize) {
        fullSizes.put(cache, fullSize);
        resize(cache);
    }

    /** One mount's part of the budget. */
    public final class Share implements AutoCloseable {
        private Share() {}

        /**
         * Keeps a cache within this share from now on, and returns the cache. The cache's present maximum is taken as its
         * full size. The cache must not have a removal listener that takes a lock, because resizing evicts entries.
         */
        public <K, V> Cache<K, V> limit(Cache<K, V> cache) {
            limit(cache, cache.policy().eviction().orElseThrow().getMaximum());
            return cache;
        }

        /** Keeps a cache within this share of a new full size. */
        public void limit(Cache<?, ?> cache, long fullSize) {
            register(cache, fullSize);
        }

        public void limit(Resizable cache, long fullSize) {
            register(cache, fullSize);
        }

        @Override
        public void close() {
            synchronized (MemoryBudget.this) {
                shares.remove(this);
                fullSizes.keySet().forEach(MemoryBudget.this::resize);
            }
        }
    }
}
