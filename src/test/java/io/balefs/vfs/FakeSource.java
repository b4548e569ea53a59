package io.balefs.vfs;

import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Stands between a mount and a real directory. It records every call, and can fail, hold or slow any one of them. */
final class FakeSource implements SourceMetrics.Interceptor {
    private final BlockingQueue<String> calls = new LinkedBlockingQueue<>();
    private final Map<String, Queue<Integer>> failures = new ConcurrentHashMap<>();
    private final Map<String, Gate> gates = new ConcurrentHashMap<>();
    private volatile int failureOfAll;
    private volatile Runnable duringEachCall = () -> {};

    /** Holds back the answer of one call, which has already been given by the directory. */
    static final class Gate {
        private final CompletableFuture<Boolean> reached = new CompletableFuture<>();
        private final CompletableFuture<Boolean> opened = new CompletableFuture<>();

        void awaitCall() {
            reached.orTimeout(1, TimeUnit.MINUTES).join();
        }

        void open() {
            opened.complete(true);
        }
    }

    private static String key(Call call, Object path) {
        return call + " " + path;
    }

    /** Makes the next calls of one kind on one path fail, each with the next of these errors. 0 lets one pass. */
    void fail(Call call, String path, Integer... errnos) {
        failures.put(key(call, path), new ConcurrentLinkedQueue<>(List.of(errnos)));
    }

    /** Makes every call fail; 0 heals the source. */
    void failAll(int errno) {
        failureOfAll = errno;
    }

    Gate hold(Call call, String path) {
        Gate gate = new Gate();
        gates.put(key(call, path), gate);
        return gate;
    }

    void duringEachCall(Runnable action) {
        duringEachCall = action;
    }

    /** The calls since this method was last called, as in "STAT directory/file". */
    List<String> takeCalls() {
        List<String> taken = new ArrayList<>();
        calls.drainTo(taken);
        return taken;
    }

    @Override
    public <T> T around(Call call, Object path, IoSupplier<T> work) throws IOException {
        String key = key(call, path);
        calls.add(key);
        duringEachCall.run();
        int errno = Objects.requireNonNullElse(
                failures.getOrDefault(key, new ArrayDeque<>()).poll(), 0);
        if (errno != 0 || failureOfAll != 0) {
            throw new ErrnoException(errno != 0 ? errno : failureOfAll);
        }
        Gate gate = gates.remove(key);
        try {
            return work.run();
        } finally {
            if (gate != null) {
                gate.reached.complete(true);
                gate.opened.join();
            }
        }
    }
}
