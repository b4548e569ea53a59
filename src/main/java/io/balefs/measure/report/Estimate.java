package io.balefs.measure.report;

import java.util.List;
import java.util.function.DoubleFunction;
import java.util.function.DoubleUnaryOperator;
import org.apache.commons.math3.distribution.TDistribution;
import org.apache.commons.math3.stat.descriptive.SummaryStatistics;
import org.jspecify.annotations.Nullable;

/**
 * A mean with its 95 % confidence interval. {@code low} and {@code high} are null if there was only one observation.
 *
 * <p>Times and speeds vary by factors, so their intervals are worked out on a logarithmic scale. Such an interval is
 * longer above the mean than below it, and never reaches 0.
 */
public record Estimate(
        double mean, @Nullable Double low, @Nullable Double high) {
    /** On average, a narrow interval reaches no further than this share of the mean to either side. */
    private static final double NARROW_SHARE = 0.15;

    /** The mean of a metric's values, with an interval from Student's t that holds only possible values. */
    public static Estimate of(Metric metric, List<Double> values) {
        SummaryStatistics all = summarize(values);
        double mean = all.getMean();
        if (metric.variesByFactors() && mean > 0) {
            return around(0, relativeVariance(all), all.getN() - 1.0).map(log -> mean * Math.exp(log));
        }
        double most = metric.isShare() ? Math.max(100, mean) : Double.POSITIVE_INFINITY;
        return around(mean, all.getVariance() / all.getN(), all.getN() - 1.0)
                .map(value -> Math.max(0, Math.min(most, value)));
    }

    /** The mean of {@code above} divided by the mean of {@code below}, by Welch's t. Both means must be above 0. */
    public static Estimate ratio(List<Double> above, List<Double> below) {
        SummaryStatistics first = summarize(above);
        SummaryStatistics second = summarize(below);
        return welch(0, relativeVariance(first), first.getN(), relativeVariance(second), second.getN())
                .map(log -> first.getMean() / second.getMean() * Math.exp(log));
    }

    /** The change of a metric, as a percentage of the mean before, which must be above 0. */
    public static Estimate change(Metric metric, List<Double> before, List<Double> after) {
        SummaryStatistics first = summarize(before);
        SummaryStatistics second = summarize(after);
        if (metric.variesByFactors() && second.getMean() > 0) {
            return ratio(after, before).map(ratio -> 100 * (ratio - 1));
        }
        return welch(
                        second.getMean() - first.getMean(),
                        first.getVariance() / first.getN(),
                        first.getN(),
                        second.getVariance() / second.getN(),
                        second.getN())
                .map(difference -> Math.max(-100, 100 * difference / first.getMean()));
    }

    /** The variance of the logarithm of a sample's mean, to the first order. */
    private static double relativeVariance(SummaryStatistics sample) {
        return sample.getVariance() / sample.getN() / (sample.getMean() * sample.getMean());
    }

    /** {@code a} and {@code b} are the variances of two means, of {@code countA} and {@code countB} observations. */
    private static Estimate welch(double value, double a, long countA, double b, long countB) {
        double freedom = Math.min(countA, countB) < 2
                ? 0
                : a + b == 0 ? 1 : (a + b) * (a + b) / (a * a / (countA - 1) + b * b / (countB - 1));
        return around(value, a + b, freedom);
    }

    /**
     * {@code variance} is that of the mean, not of one observation. There is no interval without degrees of freedom.
     */
    public static Estimate around(double mean, double variance, double degreesOfFreedom) {
        if (degreesOfFreedom <= 0) {
            return exactly(mean);
        }
        double margin =
                new TDistribution(null, degreesOfFreedom).inverseCumulativeProbability(0.975) * Math.sqrt(variance);
        return new Estimate(mean, mean - margin, mean + margin);
    }

    /** A value that has no interval. */
    public static Estimate exactly(double value) {
        return new Estimate(value, null, null);
    }

    private static SummaryStatistics summarize(List<Double> values) {
        SummaryStatistics all = new SummaryStatistics();
        values.forEach(all::addValue);
        return all;
    }

    /** Applies a function that only rises, or only falls, to the mean and to both ends of the interval. */
    public Estimate map(DoubleUnaryOperator function) {
        if (!hasInterval()) {
            return exactly(function.applyAsDouble(mean));
        }
        double one = function.applyAsDouble(least());
        double other = function.applyAsDouble(most());
        return new Estimate(function.applyAsDouble(mean), Math.min(one, other), Math.max(one, other));
    }

    public boolean hasInterval() {
        return low != null && high != null;
    }

    /** The lower end of the interval, or the mean if there is no interval. */
    public double least() {
        return low == null ? mean : low;
    }

    /** The upper end of the interval, or the mean if there is no interval. */
    public double most() {
        return high == null ? mean : high;
    }

    /**
     * The sign of the mean, if the mean is at least {@code threshold} away from 0 and the interval, where there is one,
     * excludes 0. Otherwise 0.
     */
    public int sign(double threshold) {
        return (least() > 0 || most() < 0) && Math.abs(mean) >= threshold ? (int) Math.signum(mean) : 0;
    }

    /**
     * Whether more trials are unlikely to move the mean to the other side of {@code mark}, or the interval reaches no
     * further than {@code tolerance} from the mean, so that the side hardly matters.
     */
    public boolean settles(double mark, double tolerance) {
        return hasInterval() && (least() >= mark || most() < mark || most() - least() <= 2 * tolerance);
    }

    /** Whether the mean is known well enough to plan with. */
    public boolean hasNarrowInterval() {
        return hasInterval() && most() - least() <= 2 * NARROW_SHARE * mean;
    }

    /** The mean, and the interval in parentheses. */
    public String format(DoubleFunction<String> number) {
        return number.apply(mean) + (hasInterval() ? " (" + formatInterval(number) + ")" : "");
    }

    /** Empty if there is no interval. */
    public String formatInterval(DoubleFunction<String> number) {
        return hasInterval() ? number.apply(least()) + " to " + number.apply(most()) : "";
    }
}
