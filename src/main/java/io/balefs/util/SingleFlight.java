package io.balefs.util;

import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Lets concurrent callers that want the same thing share one call, which is named by a key. A call leaves this object
 * before its result is published, so a caller that comes after the result always starts a new call. Results are not
 * kept. Any thread may call, and no lock is held while a call runs. The work of a call must not ask for its own key,
 * because it would wait for itself.
 */
public final class SingleFlight<K, V> {
    private final Map<K, Call<V>> calls = new ConcurrentHashMap<>();

    /** One shared call. The work is done at most once, however many threads invoke {@link #run}. */
    public static final class Call<V> extends FutureTask<V> {
        private final long createdNanos = System.nanoTime();

        /** The only thread that may do the work, or null if any thread may. */
        private final @Nullable Thread owner;

        private final Consumer<Call<V>> unregister;

        private Call(IoSupplier<V> work, @Nullable Thread owner, Consumer<Call<V>> unregister) {
            super(work::run);
            this.owner = owner;
            this.unregister = unregister;
        }

        @Override
        public void run() {
            if (owner == null || owner.equals(Thread.currentThread())) {
                super.run();
            }
        }

        @Override
        protected void set(V result) {
            unregister.accept(this);
            super.set(result);
        }

        @Override
        protected void setException(Throwable failure) {
            unregister.accept(this);
            super.setException(failure);
            if (owner != null && failure instanceof Error error) {
                throw error; // Threads.await would wrap it, and so hide an OutOfMemoryError from the owner's caller.
            }
        }

        /** When the first caller asked, by {@link System#nanoTime}. */
        public long createdNanos() {
            return createdNanos;
        }

        /** Waits for the result. If the call is still queued for an executor, this thread does the work itself. */
        @MayRestart
        public V runOrAwait() throws IOException {
            BlockingPolicy.UNBOUNDED.require();
            run();
            return Threads.await(this);
        }
    }

    /**
     * Returns the result of the call with this key. If there is no such call, {@code work} runs on this thread and on
     * no other, so the work may use this thread's locks and buffers.
     */
    @MayRestart
    public V share(K key, IoSupplier<V> work) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        Call<V> mine = newCall(key, Thread.currentThread(), work);
        Call<V> earlier = calls.putIfAbsent(key, mine);
        return (earlier != null ? earlier : mine).runOrAwait();
    }

    /** As {@link #share} on a thread that may block. Any other thread runs the work alone, in case it needs no waiting. */
    @MayRestart
    public V shareIfMayBlock(K key, IoSupplier<V> work) throws IOException {
        return BlockingPolicy.UNBOUNDED.isAllowed() ? share(key, work) : work.run();
    }

    /**
     * Returns the call with this key without waiting. If there is no such call, a new one is given to {@code executor},
     * which says whether it will run the call on another thread. If the executor refuses, the result is null. The
     * executor must not block or use this object. It may drop an accepted call when it closes, so a caller waits either
     * through {@link Call#runOrAwait} or for a limited time.
     */
    public @Nullable Call<V> start(K key, Predicate<Runnable> executor, IoSupplier<V> work) {
        // The executor is asked inside computeIfAbsent, so that no other caller can join a call that is then refused.
        return calls.computeIfAbsent(key, absent -> {
            Call<V> call = newCall(key, null, work);
            return executor.test(call) ? call : null;
        });
    }

    /** The call with this key, if one is queued or running. */
    public @Nullable Call<V> find(K key) {
        return calls.get(key);
    }

    private Call<V> newCall(K key, @Nullable Thread owner, IoSupplier<V> work) {
        return new Call<>(work, owner, call -> calls.remove(key, call));
    }
}
