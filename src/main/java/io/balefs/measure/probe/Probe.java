package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import java.io.IOException;
import java.util.Map;

/** Something that a {@link Sampler} reads again and again. */
public interface Probe {
    /**
     * What could not be read is left out, never given as 0.
     *
     * @param totals running totals, each under the figure that is its rate
     * @param levels values as they are now
     */
    record Reading(Map<Metric, Double> totals, Map<Metric, Double> levels) {
        public static Reading ofTotals(Map<Metric, Double> totals) {
            return new Reading(totals, Map.of());
        }
    }

    /** The message of a failure says what is missing, and why. */
    Reading read() throws IOException;
}
