package io.balefs.autopack;

import io.balefs.util.Clock;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/** One node's clock. It stands still until it is advanced, and its date may be wrong by any amount. */
public final class ManualClock implements Clock {
    private final AtomicLong nanos = new AtomicLong(1);
    private final Duration ahead;

    public ManualClock(Duration ahead) {
        this.ahead = ahead;
    }

    public void advance(long byNanos) {
        nanos.addAndGet(byNanos);
    }

    @Override
    public long nanos() {
        return nanos.get();
    }

    @Override
    public long epochMillis() {
        return System.currentTimeMillis() + ahead.toMillis();
    }
}
