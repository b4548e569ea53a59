package io.balefs.measure.experiment;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.annotation.JsonValue;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Speedup;
import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.ToDoubleFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.commons.math3.distribution.NormalDistribution;
import org.jspecify.annotations.Nullable;

/**
 * Compares one treatment with the raw arm. Jobs are only compared with jobs of the same workload.
 *
 * <p>If the arms are alike, at most 5 % of experiments should recommend a change. Three tests can recommend one, and
 * each has its part of that, called its alpha: run time over all workloads, in either direction (2.5 %); any one
 * workload being slower (0.5 %); and more failures (1 %). The remaining 1 % allows for Welch's test being overconfident
 * with small samples. With several treatments, each alpha is divided among them.
 */
final class ArmVerdict {
    private static final double TIME_ALPHA = 0.025;
    private static final double WORKLOAD_ALPHA = 0.005;
    private static final double FAILURE_ALPHA = 0.01;
    /**
     * With this many jobs in each arm, an effect has the weight {@code MIN_JOBS / 2}, which is the least that counts.
     */
    private static final int MIN_JOBS = 3;

    private static final double POWER = 0.8;
    private static final double MIN_LOG_CHANGE_TO_DETECT = Math.log(1.05);
    private static final double ASSUMED_LOG_DEVIATION = 0.1;
    private static final NormalDistribution NORMAL = new NormalDistribution(null, 0, 1);

    final String arm;
    final Map<String, Effect> byWorkload = new TreeMap<>();
    final @Nullable Effect overall;
    final Advice advice;
    final String reason;

    private final List<JobResult> raw;
    private final List<JobResult> treated;
    private final int treatmentCount;

    /** Declared in the order of preference when one arm is chosen for the verdict. */
    enum Advice {
        ROLL_FORWARD,
        ROLL_BACK,
        NOT_ENOUGH_DATA;

        @JsonValue
        @Override
        public String toString() {
            return name().toLowerCase(Locale.ROOT).replace('_', ' ');
        }
    }

    ArmVerdict(String arm, List<JobResult> jobs, int treatmentCount) {
        this.arm = arm;
        this.treatmentCount = treatmentCount;
        raw = jobs.stream().filter(JobResult::raw).toList();
        treated =
                jobs.stream().filter(job -> !job.raw() && job.arm().equals(arm)).toList();
        Map<String, List<Double>> rawTimes = successfulSecondsByWorkload(raw);
        successfulSecondsByWorkload(treated)
                .forEach((workload, successfulSecondsByWorkload) -> byWorkload.compute(
                        workload,
                        (key, none) ->
                                Effect.of(rawTimes.getOrDefault(workload, List.of()), successfulSecondsByWorkload)));
        overall = Effect.pool(List.copyOf(byWorkload.values()));
        Optional<String> harmed = byWorkload.entrySet().stream()
                .filter(one ->
                        one.getValue().mean() > 0 && isSignificant(one.getValue(), WORKLOAD_ALPHA / byWorkload.size()))
                .map(Map.Entry::getKey)
                .findFirst();
        if (failurePValue() < FAILURE_ALPHA / treatmentCount) {
            advice = Advice.ROLL_BACK;
            reason = "more of its jobs fail: " + HumanFormat.percent(failurePercent(treated)) + " against "
                    + HumanFormat.percent(failurePercent(raw)) + " raw";
        } else if (overall == null) {
            advice = Advice.NOT_ENOUGH_DATA;
            reason = "no workload has two successful jobs in both arms";
        } else {
            boolean losesHours = overall.mean() < 0
                    && hoursReturned(job -> Math.max(1, job.gpus())).mean() < 0;
            boolean significant = isSignificant(overall, TIME_ALPHA / 2);
            advice = harmed.isPresent() || (significant && overall.mean() > 0)
                    ? Advice.ROLL_BACK
                    : significant && !losesHours ? Advice.ROLL_FORWARD : Advice.NOT_ENOUGH_DATA;
            reason = "its jobs are " + describe(overall)
                    + (byWorkload.size() > 1 && harmed.isPresent()
                            ? ", and those of " + harmed.get() + " are "
                                    + describe(requireNonNull(byWorkload.get(harmed.get())))
                            : losesHours ? ", but the longer workloads seem to lose more hours than that saves" : "");
        }
    }

    /** Failed jobs are left out, because their times say nothing about speed. */
    private static Map<String, List<Double>> successfulSecondsByWorkload(List<JobResult> jobs) {
        return jobs.stream()
                .filter(job -> !job.failed())
                .collect(Collectors.groupingBy(
                        JobResult::workload, Collectors.mapping(JobResult::seconds, Collectors.toList())));
    }

    private boolean isSignificant(Effect effect, double alpha) {
        return hasEnoughJobs(effect)
                && effect.pValue() < alpha / treatmentCount
                && Math.abs(effect.percent().mean()) >= Speedup.MIN_CHANGE_PERCENT;
    }

    private static String describe(Effect effect) {
        return effect.speedup().against("raw ones");
    }

    static double failurePercent(List<JobResult> jobs) {
        return 100.0 * jobs.stream().filter(JobResult::failed).count() / Math.max(1, jobs.size());
    }

    /**
     * The probability of at least this many failures among the treated jobs if the arms were alike. This is the
     * Mantel-Haenszel test with a continuity correction, and each workload is a stratum.
     */
    private double failurePValue() {
        double excess = 0;
        double variance = 0;
        for (List<JobResult> workload : Stream.concat(raw.stream(), treated.stream())
                .collect(Collectors.groupingBy(JobResult::workload))
                .values()) {
            double all = workload.size();
            double treatedCount =
                    (double) workload.stream().filter(job -> !job.raw()).count();
            double failed = (double) workload.stream().filter(JobResult::failed).count();
            excess += (double) workload.stream()
                            .filter(job -> !job.raw() && job.failed())
                            .count()
                    - treatedCount * failed / all;
            variance += all < 2
                    ? 0
                    : treatedCount * (all - treatedCount) * failed * (all - failed) / (all * all * (all - 1));
        }
        return variance == 0 ? 1 : NORMAL.cumulativeProbability((0.5 - excess) / Math.sqrt(variance));
    }

    /** Whether the whole confidence interval lies closer to 0 than the smallest change that counts. */
    boolean isNegligible() {
        return overall != null
                && hasEnoughJobs()
                && Math.max(
                                -requireNonNull(overall.percent().low()),
                                requireNonNull(overall.percent().high()))
                        < Speedup.MIN_CHANGE_PERCENT;
    }

    /**
     * How many more jobs are needed, in both arms together and at the present shares, to detect a change with
     * probability {@link #POWER}. The change is the one seen so far, but at least 5 %. Before any is seen, a change of
     * 10 % and a spread of 10 % are assumed.
     */
    long moreRunsNeeded() {
        if (advice != Advice.NOT_ENOUGH_DATA || isNegligible()) {
            return 0;
        }
        double z = NORMAL.inverseCumulativeProbability(1 - TIME_ALPHA / 2 / treatmentCount)
                + NORMAL.inverseCumulativeProbability(POWER);
        int jobs = raw.size() + treated.size();
        double wanted = overall == null
                ? 4 * Math.pow(z * ASSUMED_LOG_DEVIATION / Math.log(1.1), 2) + jobs
                : jobs
                        * overall.variance()
                        * Math.pow(z / Math.max(MIN_LOG_CHANGE_TO_DETECT, Math.abs(overall.mean())), 2);
        return (long) Math.max(Math.max(2, 2 * MIN_JOBS - jobs), Math.ceil(wanted - jobs));
    }

    /**
     * The hours that the treated jobs would have taken in the raw arm, less the hours that they took. Each job's hours
     * are multiplied by {@code weight}, such as its number of GPUs.
     */
    Estimate hoursReturned(ToDoubleFunction<JobResult> weight) {
        Map<String, Double> hours = treated.stream()
                .filter(job -> !job.failed() && byWorkload.containsKey(job.workload()))
                .collect(Collectors.groupingBy(
                        JobResult::workload,
                        Collectors.summingDouble(job -> weight.applyAsDouble(job) * job.seconds() / 3600)));
        return Effect.sum(hours.entrySet().stream()
                .filter(workload -> workload.getValue() > 0)
                .map(workload ->
                        requireNonNull(byWorkload.get(workload.getKey())).hoursReturned(workload.getValue()))
                .toList());
    }

    /** Whether enough jobs have been compared for any conclusion about their times. */
    boolean hasEnoughJobs() {
        return overall != null && hasEnoughJobs(overall);
    }

    private static boolean hasEnoughJobs(Effect effect) {
        return effect.weight() >= MIN_JOBS / 2.0;
    }
}
