package io.balefs.vfs;

import io.balefs.sys.Clock;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/** Stands still until it is advanced. Its date runs ahead, so that what a test has just written counts as settled. */
public final class FakeClock implements Clock {
    private final AtomicLong nanos = new AtomicLong(1);

    void advance(Duration time) {
        nanos.addAndGet(time.toNanos());
    }

    @Override
    public long nanos() {
        return nanos.get();
    }

    @Override
    public long epochMillis() {
        return System.currentTimeMillis() + 5000;
    }
}
