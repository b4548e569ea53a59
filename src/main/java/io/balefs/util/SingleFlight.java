package io.balefs.util;

import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** Lets concurrent callers that want the same thing from the source share one call. Results are not kept. */
public final class SingleFlight<K, V> {
    private final Map<K, CompletableFuture<V>> underWay = new ConcurrentHashMap<>();

    /** As {@link #share} on a thread that may wait. Others run the work themselves, in case it needs no waiting. */
    public V shareIfMayBlock(K key, IoSupplier<V> work) throws IOException {
        return BlockingPolicy.UNBOUNDED.isAllowed() ? share(key, work) : work.run();
    }

    public V share(K key, IoSupplier<V> work) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        CompletableFuture<V> mine = new CompletableFuture<>();
        CompletableFuture<V> earlier = underWay.putIfAbsent(key, mine);
        if (earlier != null) {
            return Threads.await(earlier);
        }
        try {
            V result = work.run();
            underWay.remove(key);
            mine.complete(result);
            return result;
        } catch (IOException | RuntimeException | Error e) {
            underWay.remove(key);
            mine.completeExceptionally(e);
            throw e;
        }
    }
}
