package io.balefs.util;

import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.util.concurrent.TimeUnit;

/** Waits for something that another thread is about to do. */
public final class Await {
    private static final long TIMEOUT_NANOS = TimeUnit.MINUTES.toNanos(1);

    private Await() {}

    public static void until(String description, IoSupplier<Boolean> condition) throws IOException {
        for (long start = System.nanoTime(); !condition.run(); Threads.sleep(1)) {
            if (System.nanoTime() - start > TIMEOUT_NANOS) {
                throw new AssertionError("never happened: " + description);
            }
        }
    }
}
