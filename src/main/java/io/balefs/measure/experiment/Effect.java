package io.balefs.measure.experiment;

import io.balefs.measure.report.Estimate;
import java.util.List;
import org.apache.commons.math3.distribution.TDistribution;
import org.apache.commons.math3.stat.descriptive.SummaryStatistics;
import org.jspecify.annotations.Nullable;

/**
 * How much longer treated jobs take, as a difference between the logarithms of their times. Run times vary by factors,
 * and workloads of any length can be pooled that way.
 *
 * @param weight its say in a pool; it depends on the counts alone, since small samples misjudge their own variance
 */
record Effect(double mean, double variance, double degreesOfFreedom, double weight) {
    /** The clock's own uncertainty, so that equal times do not give certainty. */
    private static final double MIN_VARIANCE = 1e-8;

    /** By Welch's t. Null unless each arm has two times. */
    static @Nullable Effect of(List<Double> raw, List<Double> treated) {
        if (raw.size() < 2 || treated.size() < 2) {
            return null;
        }
        Effect before = meanOf(raw);
        Effect after = meanOf(treated);
        return new Effect(
                after.mean - before.mean,
                before.variance + after.variance,
                degreesOfFreedomOfSum(List.of(before, after)),
                (double) raw.size() * treated.size() / (raw.size() + treated.size()));
    }

    private static Effect meanOf(List<Double> seconds) {
        SummaryStatistics logs = new SummaryStatistics();
        seconds.forEach(time -> logs.addValue(Math.log(time)));
        return new Effect(
                logs.getMean(), Math.max(MIN_VARIANCE, logs.getVariance()) / logs.getN(), logs.getN() - 1.0, 1);
    }

    /** Null for none. */
    static @Nullable Effect pool(List<Effect> effects) {
        double all = effects.stream().mapToDouble(Effect::weight).sum();
        List<Effect> parts = effects.stream()
                .map(one -> new Effect(
                        one.mean * one.weight / all,
                        one.variance * Math.pow(one.weight / all, 2),
                        one.degreesOfFreedom,
                        1))
                .toList();
        return effects.isEmpty()
                ? null
                : new Effect(
                        parts.stream().mapToDouble(Effect::mean).sum(),
                        parts.stream().mapToDouble(Effect::variance).sum(),
                        degreesOfFreedomOfSum(parts),
                        all);
    }

    /** Satterthwaite's, for a sum. */
    private static double degreesOfFreedomOfSum(List<Effect> parts) {
        return Math.pow(parts.stream().mapToDouble(Effect::variance).sum(), 2)
                / parts.stream()
                        .mapToDouble(part -> part.variance * part.variance / part.degreesOfFreedom)
                        .sum();
    }

    /** The chance of so large a difference in this direction, if there were none. */
    double pValue() {
        return new TDistribution(null, degreesOfFreedom).cumulativeProbability(-Math.abs(mean) / Math.sqrt(variance));
    }

    /** The change in run time, with its 95 % interval. */
    Estimate percent() {
        return Estimate.around(mean, variance, degreesOfFreedom).map(log -> 100 * Math.expm1(log));
    }
}
