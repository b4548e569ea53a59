package io.balefs.util;

import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Lets concurrent callers that want the same thing share one call, which is named by a key. A call leaves this object
 * before its result is published, so a caller that comes after the result always starts a new call. Results are not
 * kept. Any thread may call, and no lock is held while a call runs.
 */
public final class SingleFlight<K, V> {
    private final Map<K, Call<V>> calls = new ConcurrentHashMap<>();

    /** One shared call. The first thread to invoke {@link #run} does the work, and later invocations do nothing. */
    public static final class Call<V> extends FutureTask<V> {
        private final long createdNanos = System.nanoTime();

        private Call(IoSupplier<V> work) {
            super(work::run);
        }

        /** When the first caller asked, by {@link System#nanoTime}. */
        public long createdNanos() {
            return createdNanos;
        }

        /** Does the work on this thread unless another thread has begun it, and then waits for the result. */
        public V runOrAwait() throws IOException {
            BlockingPolicy.UNBOUNDED.require();
            run();
            return Threads.await(this);
        }
    }

    /** Returns the result of the call with this key. If there is no such call, {@code work} runs on this thread. */
    public V share(K key, IoSupplier<V> work) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        Call<V> mine = newCall(key, work);
        Call<V> earlier = calls.putIfAbsent(key, mine);
        return (earlier != null ? earlier : mine).runOrAwait();
    }

    /** As {@link #share} on a thread that may block. Any other thread runs the work alone, in case it needs no waiting. */
    public V shareIfMayBlock(K key, IoSupplier<V> work) throws IOException {
        return BlockingPolicy.UNBOUNDED.isAllowed() ? share(key, work) : work.run();
    }

    /**
     * Returns the call with this key without waiting. If there is no such call, a new one is given to {@code executor},
     * which must not block and says whether it will run the call. If the executor refuses, the result is null.
     */
    public @Nullable Call<V> start(K key, Predicate<Runnable> executor, IoSupplier<V> work) {
        // The executor is asked inside computeIfAbsent, so that no other caller can join a call that is then refused.
        return calls.computeIfAbsent(key, absent -> {
            Call<V> call = newCall(key, work);
            return executor.test(call) ? call : null;
        });
    }

    /** The call with this key, if one is queued or running. */
    public @Nullable Call<V> find(K key) {
        return calls.get(key);
    }

    /** How many calls are queued or running. */
    public int size() {
        return calls.size();
    }

    private Call<V> newCall(K key, IoSupplier<V> work) {
        return new Call<>(() -> {
            try {
                return work.run();
            } finally {
                calls.remove(key);
            }
        });
    }
}
