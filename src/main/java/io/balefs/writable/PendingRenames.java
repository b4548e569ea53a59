package io.balefs.writable;

import io.balefs.sys.IoAction;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** The renames under way. Between the source's doing one and the table's hearing of it, paths lead nowhere. */
final class PendingRenames {
    private final Map<Thread, CompletableFuture<Boolean>> underWay = new ConcurrentHashMap<>();
    private final AtomicLong ended = new AtomicLong();

    void during(IoAction rename) throws IOException {
        CompletableFuture<Boolean> mine = new CompletableFuture<>();
        underWay.put(Thread.currentThread(), mine);
        try {
            rename.run();
        } finally {
            ended.incrementAndGet();
            underWay.remove(Thread.currentThread());
            mine.complete(true);
        }
    }

    long stamp() {
        return ended.get();
    }

    /** Whether one may have got in the way of what was done since the stamp was taken. */
    boolean anySince(long stamp) {
        return !underWay.isEmpty() || ended.get() != stamp;
    }

    void await() throws IOException {
        for (CompletableFuture<Boolean> rename : List.copyOf(underWay.values())) {
            Threads.await(rename);
        }
    }
}
