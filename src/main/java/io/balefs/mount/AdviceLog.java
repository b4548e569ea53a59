package io.balefs.mount;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.control.Status;
import io.balefs.sys.ByteStrings;
import io.balefs.util.Threads;
import java.io.Closeable;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/** Logs each kind of a mount's advice once: within ten seconds of its becoming true, or when the mount closes. */
final class AdviceLog implements Closeable {
    private static final long INTERVAL_MILLIS = 10_000;

    private final Supplier<Status> status;
    private final Supplier<Map<String, Long>> requests;

    @GuardedBy("this")
    private final Set<String> logged = new HashSet<>();

    @GuardedBy("this")
    private Map<String, Long> requestsSeen = Map.of();

    @GuardedBy("this")
    private boolean closed;

    private AdviceLog(Supplier<Status> status, Supplier<Map<String, Long>> requests) {
        this.status = status;
        this.requests = requests;
    }

    /** A status measures the cache directory, so none is taken while the counts of {@code requests} stand still. */
    static AdviceLog start(Supplier<Status> status, Supplier<Map<String, Long>> requests) {
        AdviceLog log = new AdviceLog(status, requests);
        Threads.tryStart("balefs-advice", log::watch);
        return log;
    }

    private synchronized void watch() {
        try {
            while (!closed) {
                wait(INTERVAL_MILLIS);
                look();
            }
        } catch (InterruptedException e) {
            // The process is ending.
        }
    }

    @GuardedBy("this")
    private void look() {
        Map<String, Long> now = requests.get();
        Status.Advice advice =
                closed || now.equals(requestsSeen) ? null : status.get().advice();
        requestsSeen = now;
        if (advice != null && logged.add(advice.kind())) {
            LoggerFactory.getLogger("balefs").info("advice: " + ByteStrings.printable(advice.message()));
        }
    }

    @Override
    public synchronized void close() {
        look();
        closed = true;
        notifyAll();
    }
}
