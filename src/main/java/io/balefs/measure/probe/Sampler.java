package io.balefs.measure.probe;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * Reads probes at regular intervals on a thread of its own, until {@link #stop}. Whenever the timeline reaches {@code
 * MAX_POINTS}, neighbouring points are merged and the interval doubles, so a long run needs bounded memory.
 */
public final class Sampler implements AutoCloseable {
    static final int READINGS_BEFORE_THE_START = 2;

    private static final long FIRST_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
    private static final int MAX_POINTS = 2000;

    private final List<Probe> probes;
    private final Consumer<String> notes;
    private final CountDownLatch stopped = new CountDownLatch(1);

    @GuardedBy("this")
    private final List<Trial.Point> timeline = new ArrayList<>();

    @GuardedBy("this")
    private final CounterRates rates = new CounterRates();

    @GuardedBy("this")
    private long startNanos;

    @GuardedBy("this")
    private long intervalNanos = FIRST_INTERVAL_NANOS;

    private Sampler(List<Probe> probes, Consumer<String> notes) {
        this.probes = probes;
        this.notes = notes;
    }

    /** {@code notes} receives a sentence for each reading that fails. */
    public static Sampler start(List<Probe> probes, Consumer<String> notes) {
        Sampler sampler = new Sampler(probes, notes);
        long startNanos = sampler.readBaseline();
        Threads.start("balefs-sampler", () -> sampler.run(startNanos + FIRST_INTERVAL_NANOS));
        return sampler;
    }

    /** Takes the readings that the first rates are computed from, and returns the time of the start. */
    private synchronized long readBaseline() {
        read(System.nanoTime()); // the first reading loads classes, so it is kept out of the timed interval
        startNanos = System.nanoTime();
        read(startNanos);
        return startNanos;
    }

    private void run(long nextNanos) {
        try {
            while (!stopped.await(nextNanos - System.nanoTime(), TimeUnit.NANOSECONDS)) {
                nextNanos = Math.max(nextNanos + sample(), System.nanoTime() + FIRST_INTERVAL_NANOS / 2);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Adds a point, and returns the time to the next. */
    private synchronized long sample() {
        if (stopped.getCount() > 0) {
            long now = System.nanoTime();
            timeline.add(new Trial.Point((now - startNanos) / 1e9, read(now)));
        }
        if (timeline.size() == MAX_POINTS) {
            List<Trial.Point> points = List.copyOf(timeline);
            timeline.clear();
            for (int i = 0; i < MAX_POINTS; i += 2) {
                timeline.add(new Trial.Point(
                        points.get(i + 1).seconds(),
                        Trial.means(
                                points.subList(i, i + 2),
                                i == 0 ? 0 : points.get(i - 1).seconds(),
                                Double.MAX_VALUE)));
            }
            intervalNanos *= 2;
        }
        return intervalNanos;
    }

    private synchronized Map<Metric, Double> read(long now) {
        Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
        for (Probe probe : probes) {
            try {
                Probe.Reading reading = probe.read();
                metrics.putAll(rates.add(reading.totals(), now));
                metrics.putAll(reading.levels());
            } catch (IOException e) {
                notes.accept("Missing: " + e.getMessage() + ".");
            }
        }
        return metrics;
    }

    /** Stops sampling, and returns the means, the time taken and the timeline. */
    public synchronized Trial stop() {
        sample();
        close();
        Map<Metric, Double> metrics = Trial.means(timeline, 0, Double.MAX_VALUE);
        metrics.put(Metric.SECONDS, timeline.get(timeline.size() - 1).seconds());
        return new Trial(metrics, List.copyOf(timeline), Map.of());
    }

    @Override
    public synchronized void close() {
        stopped.countDown();
    }
}
