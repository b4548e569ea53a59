package io.balefs.measure.experiment;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Speedup;
import java.util.List;
import org.apache.commons.math3.distribution.TDistribution;
import org.apache.commons.math3.stat.descriptive.SummaryStatistics;
import org.jspecify.annotations.Nullable;

/**
 * How much longer treated jobs take than raw ones, as the difference between the means of the logarithms of their
 * times. Run times vary by factors, and on a logarithmic scale workloads of any length can be pooled.
 *
 * @param variance the variance of {@code mean}
 * @param weight how much this effect counts in {@link #pool}; it depends only on the numbers of jobs, because small
 *     samples misjudge their own variance
 */
record Effect(double mean, double variance, double degreesOfFreedom, double weight) {
    /**
     * The uncertainty of the clock itself. Without this minimum, equal times would make any difference look certain.
     */
    private static final double MIN_VARIANCE = 1e-8;

    /**
     * Compares the times in seconds by Welch's t, on a logarithmic scale and
     * with a minimum variance. Returns null unless each arm has at least two times.
     */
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

    /** The weighted mean of the effects of several workloads, or null if the list is empty. */
    static @Nullable Effect pool(List<Effect> effects) {
        double all = effects.stream().mapToDouble(Effect::weight).sum();
        List<Effect> parts = effects.stream()
                .map(one -> new Effect(
                        one.mean * one.weight / all,
                        one.variance * Math.pow(one.weight / all, 2),
                        one.degreesOfFreedom,
                        1))
                .toList();
        return effects.isEmpty() ? null : combine(parts, all);
    }

    /** The sum of independent estimates, with its 95 % interval. An empty list gives 0. */
    static Estimate sum(List<Effect> parts) {
        return parts.isEmpty() ? Estimate.exactly(0) : combine(parts, 1).estimate();
    }

    /** Adds independent effects up to one effect, which gets this weight. */
    private static Effect combine(List<Effect> parts, double weight) {
        return new Effect(
                parts.stream().mapToDouble(Effect::mean).sum(),
                parts.stream().mapToDouble(Effect::variance).sum(),
                degreesOfFreedomOfSum(parts),
                weight);
    }

    private Estimate estimate() {
        return Estimate.around(mean, variance, degreesOfFreedom);
    }

    /**
     * The hours that treated jobs which took these hours would have taken raw, less those hours. The variance is of the
     * first order.
     */
    Effect hoursReturned(double treatedHours) {
        double rawHours = treatedHours * Math.exp(-mean);
        return new Effect(rawHours - treatedHours, rawHours * rawHours * variance, degreesOfFreedom, 1);
    }

    /** The Welch-Satterthwaite approximation for a sum of independent estimates. */
    private static double degreesOfFreedomOfSum(List<Effect> parts) {
        return Math.pow(parts.stream().mapToDouble(Effect::variance).sum(), 2)
                / parts.stream()
                        .mapToDouble(part -> part.variance * part.variance / part.degreesOfFreedom)
                        .sum();
    }

    /** The probability of a difference at least this large, in this direction, if the arms were alike. */
    double pValue() {
        return new TDistribution(null, degreesOfFreedom).cumulativeProbability(-Math.abs(mean) / Math.sqrt(variance));
    }

    Speedup speedup() {
        return new Speedup(Estimate.around(-mean, variance, degreesOfFreedom).map(Math::exp));
    }

    /** The change in run time, with its 95 % interval. */
    Estimate percent() {
        return estimate().map(log -> 100 * Math.expm1(log));
    }
}
