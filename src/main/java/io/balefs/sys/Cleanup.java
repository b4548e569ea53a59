package io.balefs.sys;

import java.io.Closeable;
import java.io.IOException;
import org.slf4j.LoggerFactory;

/** Runs an action once: when this is closed, or when the process is told to stop, whichever comes first. */
public final class Cleanup implements AutoCloseable {
    private final Closeable action;
    private final Thread hook = new Thread(this::runAtExit, "balefs-cleanup");
    private boolean due = true;

    public Cleanup(Closeable action) {
        this.action = action;
        Runtime.getRuntime().addShutdownHook(hook);
    }

    public synchronized void cancel() {
        due = false;
    }

    private synchronized void run() throws IOException {
        if (due) {
            due = false;
            action.close();
        }
    }

    private void runAtExit() {
        try {
            run();
        } catch (IOException e) {
            LoggerFactory.getLogger("balefs").warn("could not clean up: {}", e.getMessage());
        }
    }

    @Override
    public void close() throws IOException {
        run();
        try {
            Runtime.getRuntime().removeShutdownHook(hook);
        } catch (IllegalStateException e) {
            // The process is stopping, and the hook has nothing left to do.
        }
    }
}
