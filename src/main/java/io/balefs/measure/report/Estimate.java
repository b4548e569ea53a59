package io.balefs.measure.report;

import java.util.List;
import java.util.function.DoubleUnaryOperator;
import org.apache.commons.math3.distribution.TDistribution;
import org.apache.commons.math3.stat.descriptive.SummaryStatistics;
import org.jspecify.annotations.Nullable;

/**
 * A mean with its 95 % confidence interval. {@code low} and {@code high} are null if there was only one observation.
 */
public record Estimate(
        double mean, @Nullable Double low, @Nullable Double high) {
    /** The mean of a sample, with the interval from Student's t distribution. */
    public static Estimate of(List<Double> values) {
        SummaryStatistics all = summarize(values);
        return around(all.getMean(), all.getVariance() / all.getN(), all.getN() - 1.0);
    }

    /** The second mean less the first, by Welch's t. */
    public static Estimate difference(List<Double> before, List<Double> after) {
        SummaryStatistics first = summarize(before);
        SummaryStatistics second = summarize(after);
        double a = first.getVariance() / first.getN();
        double b = second.getVariance() / second.getN();
        double freedom = Math.min(first.getN(), second.getN()) < 2
                ? 0
                : a + b == 0 ? 1 : (a + b) * (a + b) / (a * a / (first.getN() - 1) + b * b / (second.getN() - 1));
        return around(second.getMean() - first.getMean(), a + b, freedom);
    }

    /** The difference as a percentage of the first mean, which must be above 0. */
    public static Estimate change(List<Double> before, List<Double> after) {
        double base = of(before).mean;
        return difference(before, after).map(value -> 100 * value / base);
    }

    /**
     * {@code variance} is that of the mean, not of one observation. There is no interval without degrees of freedom.
     */
    public static Estimate around(double mean, double variance, double degreesOfFreedom) {
        if (degreesOfFreedom <= 0) {
            return new Estimate(mean, null, null);
        }
        double margin =
                new TDistribution(null, degreesOfFreedom).inverseCumulativeProbability(0.975) * Math.sqrt(variance);
        return new Estimate(mean, mean - margin, mean + margin);
    }

    private static SummaryStatistics summarize(List<Double> values) {
        SummaryStatistics all = new SummaryStatistics();
        values.forEach(all::addValue);
        return all;
    }

    /** Applies an increasing function to the mean and to both ends of the interval. */
    public Estimate map(DoubleUnaryOperator function) {
        return low == null || high == null
                ? new Estimate(function.applyAsDouble(mean), null, null)
                : new Estimate(function.applyAsDouble(mean), function.applyAsDouble(low), function.applyAsDouble(high));
    }

    /**
     * The sign of the mean, if the mean is at least {@code least} away from 0 and the interval, where there is one,
     * excludes 0. Otherwise 0.
     */
    public int sign(double least) {
        boolean clear = low == null || high == null || low > 0 || high < 0;
        return clear && Math.abs(mean) >= least ? (int) Math.signum(mean) : 0;
    }

    public String format(Metric metric) {
        return metric.format(mean) + (low == null || high == null ? "" : " ± " + metric.format((high - low) / 2));
    }
}
