package io.balefs.fuse;

import io.balefs.sys.FdStreams;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.function.LongConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The requests that are waiting for the source. The kernel holds a caller until its request is answered, even through
 * SIGKILL, so one that is being killed is answered here. Other signals are left to wait, as on a hard NFS mount: an
 * EINTR would surprise most callers of {@code stat}.
 */
final class Waiting {
    private static final long POLL_MILLIS = 100;
    private static final long SIGKILL_BIT = 1 << 8;
    private static final Pattern PENDING = Pattern.compile("SigPnd:\\s*([0-9a-f]{1,16})");

    private final Map<Long, Integer> callers = new ConcurrentHashMap<>();
    private final Set<Long> interrupted = ConcurrentHashMap.newKeySet();
    private final LongConsumer release;
    private final ThreadPoolExecutor watcher = Threads.pool("balefs-interrupts", 1, 1);

    /** {@code release} answers a request with EINTR. */
    Waiting(LongConsumer release) {
        this.release = release;
        watcher.setRejectedExecutionHandler(new ThreadPoolExecutor.DiscardPolicy());
    }

    void add(long unique, int thread) {
        callers.put(unique, thread);
    }

    void remove(long unique) {
        callers.remove(unique);
    }

    void interrupt(long unique) {
        interrupted.add(unique);
        watcher.execute(this::watch);
    }

    private void watch() {
        try {
            while (!interrupted.isEmpty()) {
                Threads.sleep(POLL_MILLIS);
                interrupted.removeIf(this::settle);
            }
        } catch (InterruptedIOException e) {
            interrupted.clear();
        }
    }

    /** Returns whether the request needs no more watching. */
    private boolean settle(long unique) {
        Integer thread = callers.get(unique);
        if (thread == null) {
            return true;
        }
        try {
            Matcher pending = PENDING.matcher(FdStreams.readText("/proc/" + thread + "/status"));
            if (!pending.find() || (Long.parseUnsignedLong(pending.group(1), 16) & SIGKILL_BIT) == 0) {
                return false;
            }
            release.accept(unique);
        } catch (IOException e) {
            // The caller is in another PID namespace, and has to wait for the source.
        }
        return true;
    }
}
