package io.balefs.vfs.fill;

import io.balefs.cache.chunk.Blob;
import java.io.IOException;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;

/** The helper processes of one mount. They start on demand and end when they are idle. Any thread may call. */
final class FillHelpers implements AutoCloseable {
    private static final long IDLE_NANOS = TimeUnit.SECONDS.toNanos(2);

    private final List<FillHelper> all = new CopyOnWriteArrayList<>();
    private final Deque<FillHelper> idle = new ConcurrentLinkedDeque<>();
    private volatile long usedAtNanos;
    private volatile boolean closed;

    /** A helper that the caller must pass to {@link #release} or {@link #discard}. */
    FillHelper take() throws IOException {
        FillHelper helper = idle.poll();
        if (helper == null) {
            helper = FillHelper.start(ShardOrder.MAX_SPAN_BYTES + Blob.SLACK_BYTES);
            all.add(helper);
        }
        return helper;
    }

    void release(FillHelper helper) {
        usedAtNanos = System.nanoTime();
        idle.push(helper);
        if (closed) {
            discardIdle();
        }
    }

    void discard(FillHelper helper) {
        all.remove(helper);
        helper.close();
    }

    boolean contains(int pid) {
        for (FillHelper helper : all) {
            if (helper.pid() == pid) {
                return true;
            }
        }
        return false;
    }

    void endIdle() {
        if (System.nanoTime() - usedAtNanos > IDLE_NANOS) {
            discardIdle();
        }
    }

    private void discardIdle() {
        for (FillHelper helper; (helper = idle.poll()) != null; ) {
            discard(helper);
        }
    }

    /** Ends the idle helpers, and makes the calls to the others fail, so that their users discard them. */
    @Override
    public void close() {
        closed = true;
        all.forEach(FillHelper::interrupt);
        discardIdle();
    }
}
