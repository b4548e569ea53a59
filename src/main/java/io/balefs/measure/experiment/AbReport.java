package io.balefs.measure.experiment;

import io.balefs.measure.report.Comparison;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.commons.math3.stat.interval.ConfidenceInterval;
import org.apache.commons.math3.stat.interval.WilsonScoreInterval;
import org.jspecify.annotations.Nullable;

/** Reads an experiment's results, and says what to do about it. docs/rollouts.md lists its keys. */
public final class AbReport {
    private static final int MAX_FILES = 500_000;
    private static final int SKIPPED_NAMED = 3;

    private final RunBuilder draft;
    private final List<Job> jobs;
    private final int assumedGpus;

    private record ArmSummary(
            String arm,
            ArmVerdict.Advice recommendation,
            @Nullable Estimate changePercent,
            @Nullable Double gpuHoursReturned,
            double jobHoursReturned,
            long moreRunsNeeded) {}

    /** {@code assumedGpus} is for jobs in which none was seen, and may be 0. */
    AbReport(List<Job> jobs, int assumedGpus, RunBuilder draft) {
        this.jobs = jobs;
        this.assumedGpus = assumedGpus;
        this.draft = draft;
    }

    public static AbReport read(String directory, @Nullable String experiment, int assumedGpus, RunBuilder draft)
            throws IOException {
        List<RunRecord> outcomes = new ArrayList<>();
        List<String> skipped = new ArrayList<>();
        try (Fd results = Fd.open(directory, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            results.list((name, type, inode) -> {
                if (outcomes.size() + skipped.size() == MAX_FILES) {
                    throw new UserError(directory + " has more than " + HumanFormat.count(MAX_FILES)
                            + " results; move older ones away");
                }
                try {
                    if (name.toString().matches("(?s)[^.].*\\.json") && type != Attributes.FIFO) {
                        outcomes.add(RunRecord.read(LocalPaths.join(directory, name.toString())));
                    }
                } catch (UserError e) {
                    skipped.add(name + " is left out: " + e.getMessage() + ".");
                }
            });
        }
        skipped.stream().sorted().limit(SKIPPED_NAMED).forEach(draft::note);
        if (skipped.size() > SKIPPED_NAMED) {
            draft.note("So are " + HumanFormat.count(skipped.size() - SKIPPED_NAMED) + " more files.");
        }
        Set<String> names = outcomes.stream().map(RunRecord::experiment).collect(Collectors.toCollection(TreeSet::new));
        if (experiment == null ? names.size() > 1 : !names.contains(experiment)) {
            throw new UserError(directory + " holds results of the experiments '" + String.join("', '", names)
                    + "'; choose one with --name");
        }
        outcomes.removeIf(run -> experiment != null && !run.experiment().equals(experiment));
        draft.subject.put("results", directory);
        return new AbReport(Job.of(outcomes, System.currentTimeMillis(), draft::note), assumedGpus, draft);
    }

    /** Fills the draft, and returns the line that the report ends in. */
    public String write() {
        List<String> arms = jobs.stream()
                .filter(job -> !job.raw())
                .map(Job::arm)
                .distinct()
                .sorted()
                .toList();
        List<ArmVerdict> verdicts = (arms.isEmpty() ? List.of("") : arms)
                .stream()
                        .map(arm -> new ArmVerdict(arm, jobs, Math.max(1, arms.size())))
                        .toList();
        ArmVerdict chosen = choose(verdicts);
        List<ArmSummary> summaries = verdicts.stream().map(this::summary).toList();
        ArmSummary main = summaries.get(verdicts.indexOf(chosen));
        String ending = chosen.advice
                + (chosen.advice != ArmVerdict.Advice.NOT_ENOUGH_DATA
                        ? " " + chosen.arm
                        : chosen.isNegligible()
                                ? " for a change: any difference is under "
                                        + HumanFormat.number(Comparison.MIN_CHANGE_PERCENT)
                                        + " %, and more runs will not alter that"
                                : ": about " + HumanFormat.count(main.moreRunsNeeded) + " more runs are needed");
        draft.verdict.add("Verdict: " + ending + ".");
        for (int i = 0; i < arms.size(); i++) {
            draft.verdict.add(arms.get(i) + ": " + verdicts.get(i).reason + "."
                    + (verdicts.get(i).overall == null ? "" : returned(summaries.get(i)))
                    + (arms.size() > 1 ? " For this arm: " + verdicts.get(i).advice + "." : ""));
        }
        if (arms.isEmpty()) {
            draft.verdict.add("No treated job has ended yet.");
        }
        draft.findings.put("recommendation", chosen.advice);
        draft.findings.put("arm", arms.isEmpty() ? null : chosen.arm);
        draft.findings.put("more_runs_needed", main.moreRunsNeeded);
        draft.findings.put("gpu_hours_returned", main.gpuHoursReturned);
        draft.findings.put("jobs", jobs.size());
        draft.findings.put("arms", arms.isEmpty() ? List.of() : summaries);
        addRows(verdicts);
        draft.note(
                "Each job is one observation. Times are those of successful jobs, and a change must be at least 3 % and surer than the 95 % interval to count.");
        return draft.verdict.get(0);
    }

    /** The best arm that is ready; else one to be withdrawn; else the one nearest to an answer. */
    private static ArmVerdict choose(List<ArmVerdict> verdicts) {
        return Collections.min(
                verdicts,
                Comparator.comparing((ArmVerdict verdict) -> verdict.advice)
                        .thenComparing(ArmVerdict::isNegligible)
                        .thenComparingLong(ArmVerdict::moreRunsNeeded)
                        .thenComparingDouble(verdict -> verdict.overall == null ? 0 : verdict.overall.mean()));
    }

    private ArmSummary summary(ArmVerdict verdict) {
        boolean knowsGpus =
                verdict.overall != null && (assumedGpus > 0 || jobs.stream().anyMatch(job -> job.gpus() > 0));
        return new ArmSummary(
                verdict.arm,
                verdict.advice,
                verdict.overall == null ? null : verdict.overall.percent(),
                knowsGpus ? verdict.hoursReturned(job -> job.gpus() > 0 ? job.gpus() : assumedGpus) : null,
                verdict.hoursReturned(job -> 1),
                verdict.moreRunsNeeded());
    }

    private static String returned(ArmSummary arm) {
        return arm.gpuHoursReturned != null
                ? " GPU hours returned so far: " + HumanFormat.number(arm.gpuHoursReturned) + "."
                : " Job hours returned so far: " + HumanFormat.number(arm.jobHoursReturned)
                        + "; no GPU was seen, so give --gpus for GPU hours.";
    }

    private void addRows(List<ArmVerdict> verdicts) {
        Map<Job, List<Job>> groups = new TreeMap<>(Comparator.comparing(Job::workload)
                .thenComparing(job -> !job.raw())
                .thenComparing(Job::arm));
        jobs.forEach(
                job -> groups.computeIfAbsent(job, key -> new ArrayList<>()).add(job));
        groups.forEach((first, group) -> {
            List<Job> succeeded = group.stream().filter(job -> !job.failed()).toList();
            Map<Metric, Estimate> figures = new EnumMap<>(Metric.class);
            Metric.collect(succeeded.stream().map(Job::figures).toList())
                    .forEach((figure, values) -> figures.put(figure, Estimate.of(values)));
            if (!succeeded.isEmpty()) {
                figures.put(
                        Metric.SECONDS,
                        Estimate.of(succeeded.stream().map(Job::seconds).toList()));
            }
            figures.put(Metric.JOBS, new Estimate(group.size(), null, null));
            ConfidenceInterval failures =
                    new WilsonScoreInterval().createInterval(group.size(), group.size() - succeeded.size(), 0.95);
            figures.put(
                    Metric.FAILURE_PERCENT,
                    new Estimate(
                            ArmVerdict.failurePercent(group),
                            Math.max(0, 100 * failures.getLowerBound()),
                            100 * failures.getUpperBound()));
            verdicts.stream()
                    .filter(verdict -> !first.raw() && verdict.arm.equals(first.arm()))
                    .map(verdict -> verdict.byWorkload.get(first.workload()))
                    .filter(Objects::nonNull)
                    .forEach(effect -> figures.put(Metric.CHANGE_PERCENT, effect.percent()));
            draft.add(ReportRow.calculated(first.workload() + ": " + first.arm(), figures));
        });
    }
}
