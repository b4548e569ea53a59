package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import java.io.IOException;
import java.util.Map;

/** Something that a {@link Sampler} reads again and again. */
public interface Probe {
    /**
     * A value that could not be read is left out, never given as 0.
     *
     * @param totals counters that only grow; the sampler reports the rate of each under its key
     * @param levels instantaneous values, which the sampler reports unchanged
     */
    record Reading(Map<Metric, Double> totals, Map<Metric, Double> levels) {
        public static Reading ofTotals(Map<Metric, Double> totals) {
            return new Reading(totals, Map.of());
        }
    }

    /** The message of a failure says what is missing, and why. */
    Reading read() throws IOException;
}
