package io.balefs.util;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.io.Closeable;
import java.io.IOException;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.locks.LockSupport;
import org.slf4j.LoggerFactory;

/**
 * Runs an action once: when this object is closed, or when the process is told to stop, whichever comes first. When the
 * process stops, the newest action runs first, as in nested {@code try} blocks. Any thread may call.
 */
public final class Cleanup implements AutoCloseable {
    private static final Deque<Cleanup> PENDING = new ConcurrentLinkedDeque<>();
    private static final Thread HOOK = new Thread(Cleanup::runPending, "balefs-cleanup");
    private static volatile boolean stopping;

    static {
        Runtime.getRuntime().addShutdownHook(HOOK);
    }

    private final Closeable action;

    @GuardedBy("this")
    private boolean due = true;

    /** Once the process is stopping this does not return, so that nothing new is started. */
    public Cleanup(Closeable action) {
        this.action = action;
        PENDING.push(this);
        while (stopping && !Thread.currentThread().equals(HOOK)) {
            LockSupport.park();
        }
    }

    /**
     * Whether the process has been told to stop. A failure may then only mean that an action has removed what was in
     * use.
     */
    public static boolean isStopping() {
        return stopping;
    }

    /** Makes sure that the action never runs. */
    public synchronized void cancel() {
        due = false;
        PENDING.remove(this);
    }

    private static void runPending() {
        stopping = true;
        for (Cleanup next; (next = PENDING.poll()) != null; ) {
            try {
                next.close();
            } catch (IOException e) {
                LoggerFactory.getLogger("balefs").warn("could not clean up: {}", e.getMessage());
            }
        }
    }

    @Override
    public synchronized void close() throws IOException {
        try {
            if (due) {
                due = false;
                action.close();
            }
        } finally {
            PENDING.remove(this);
        }
    }
}
