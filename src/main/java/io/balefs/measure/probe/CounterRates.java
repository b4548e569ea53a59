package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import java.util.EnumMap;
import java.util.Map;
import java.util.Set;

/**
 * Turns the readings of counters into rates. A rate takes two readings, so a counter that has been
 * read only once has none. One thread at a time may use an instance.
 */
public final class CounterRates {
    private final Map<Metric, Growth> growth = new EnumMap<>(Metric.class);

    private static final class Growth {
        double lastValue;
        long lastNanos;
        double total;
        double seconds;
    }

    /** Adds a reading, and returns each counter's rate since the reading before. */
    public Map<Metric, Double> add(Map<Metric, Double> counters, long nowNanos) {
        Map<Metric, Double> rates = new EnumMap<>(Metric.class);
        counters.forEach((metric, value) -> {
            boolean isFirst = !growth.containsKey(metric);
            Growth counter = growth.computeIfAbsent(metric, key -> new Growth());
            // A counter that went back has been reset, and says nothing about this interval.
            if (!isFirst && value >= counter.lastValue) {
                double seconds = (nowNanos - counter.lastNanos) / 1e9;
                rates.put(metric, (value - counter.lastValue) / seconds);
                counter.total += value - counter.lastValue;
                counter.seconds += seconds;
            }
            counter.lastValue = value;
            counter.lastNanos = nowNanos;
        });
        return rates;
    }

    public Set<Metric> metrics() {
        return growth.keySet();
    }

    /** Returns the mean rate of each counter that has been followed for at least {@code minSeconds}. */
    public Map<Metric, Double> means(double minSeconds) {
        Map<Metric, Double> means = new EnumMap<>(Metric.class);
        growth.forEach((metric, counter) -> {
            if (counter.seconds >= minSeconds) {
                means.put(metric, counter.total / counter.seconds);
            }
        });
        return means;
    }
}
