package io.balefs.cache;

import io.balefs.util.Clock;
import java.time.Duration;

/** A clock that stands still until it is advanced. It starts at the real time, which the kernel gives to files. */
public final class ShiftedClock implements Clock {
    private final long startMillis = System.currentTimeMillis();
    private volatile Duration shift = Duration.ofNanos(1);

    public synchronized void advance(Duration time) {
        shift = shift.plus(time);
    }

    @Override
    public long nanos() {
        return shift.toNanos();
    }

    @Override
    public long epochMillis() {
        return startMillis + shift.toMillis();
    }
}
