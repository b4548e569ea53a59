package io.balefs.control;

import static java.util.stream.Collectors.groupingBy;

import io.balefs.control.GpuSource.Reading;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Reads the node's GPUs once a second on a thread of its own, and gives the means of the last ten seconds. One reading
 * describes a second at most, which says little about the time between two scrapes.
 *
 * <p>A GPU's driver can hang. So no other thread ever waits for the watcher's thread, not even to close the watcher.
 * The readings of a driver that hangs grow too old, and the means disappear. Any thread may call.
 */
final class GpuWatcher implements AutoCloseable {
    static final Duration WINDOW = Duration.ofSeconds(10);

    /** A daemon that starts with the machine may be there before the driver is. */
    private static final int INTERVALS_BETWEEN_OPENS = 60;

    private final GpuSource.Opener opener;
    private final Consumer<String> warn;
    private final Clock clock;
    private final Duration interval;
    private final CountDownLatch closed = new CountDownLatch(1);

    /** The problems that have been passed on. Only the watcher's thread uses this. */
    private final Set<String> reported = new HashSet<>();

    /** Only the watcher's thread replaces this list. */
    private volatile List<TimedReading> history = List.of();

    private record TimedReading(long atNanos, Reading reading) {}

    /** {@code warn} is told of each problem once. Tests choose a shorter interval between readings. */
    GpuWatcher(GpuSource.Opener opener, Consumer<String> warn, Clock clock, Duration interval) {
        this.opener = opener;
        this.warn = warn;
        this.clock = clock;
        this.interval = interval;
    }

    void start() {
        if (!Threads.tryStart("balefs-gpu-metrics", this::run)) {
            warn.accept("no thread can be started; raise ulimit -u or the cgroup's pids.max");
        }
    }

    private void run() {
        try {
            do {
                watchUntilClosed();
            } while (!isClosedWithin(interval.multipliedBy(INTERVALS_BETWEEN_OPENS)));
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Returns early if the GPUs cannot be opened, or if the driver's library lacks a function. */
    private void watchUntilClosed() throws InterruptedException {
        try (GpuSource gpus = opener.open(this::report)) {
            do {
                add(gpus.read());
            } while (!isClosedWithin(interval));
        } catch (UserError | UnsatisfiedLinkError e) {
            report(String.valueOf(e.getMessage()));
        }
    }

    private boolean isClosedWithin(Duration time) throws InterruptedException {
        return closed.await(time.toNanos(), TimeUnit.NANOSECONDS);
    }

    private void report(String problem) {
        if (reported.add(problem)) {
            warn.accept(problem);
        }
    }

    private void add(List<Reading> readings) {
        long now = clock.nanos();
        history = Stream.concat(recent(), readings.stream().map(reading -> new TimedReading(now, reading)))
                .toList();
    }

    private Stream<TimedReading> recent() {
        long oldestNanos = clock.nanos() - WINDOW.toNanos();
        return history.stream().filter(timed -> timed.atNanos > oldestNanos);
    }

    /** The means of each GPU that has been read lately. This never waits. */
    List<Reading> means() {
        return recent().map(TimedReading::reading).collect(groupingBy(Reading::uuid)).values().stream()
                .map(readings -> new Reading(
                        readings.get(0).uuid(),
                        readings.get(0).model(),
                        mean(readings, Reading::utilizationPercent),
                        mean(readings, Reading::smActivityPercent),
                        mean(readings, Reading::memoryBytes),
                        mean(readings, Reading::powerWatts)))
                .toList();
    }

    private static @Nullable Double mean(List<Reading> readings, Function<Reading, @Nullable Double> value) {
        OptionalDouble mean = readings.stream()
                .map(value)
                .filter(Objects::nonNull)
                .mapToDouble(Double::doubleValue)
                .average();
        return mean.isPresent() ? mean.getAsDouble() : null;
    }

    @Override
    public void close() {
        closed.countDown();
    }
}
