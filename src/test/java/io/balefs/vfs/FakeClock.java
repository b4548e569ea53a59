package io.balefs.vfs;

import io.balefs.util.Clock;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Stands still until it is advanced. Its date runs ahead, so that what a test has just written counts as settled. */
public final class FakeClock implements Clock {
    private final AtomicLong nanos = new AtomicLong(1);

    private volatile long aheadMillis = 5000;

    /** Makes what a test has just written count as too new to be trusted. */
    void stopRunningAhead() {
        aheadMillis = -TimeUnit.HOURS.toMillis(1);
    }

    void runAhead() {
        aheadMillis = 5000;
    }

    public void advance(Duration time) {
        nanos.addAndGet(time.toNanos());
    }

    @Override
    public long nanos() {
        return nanos.get();
    }

    @Override
    public long epochMillis() {
        return System.currentTimeMillis() + aheadMillis;
    }
}
