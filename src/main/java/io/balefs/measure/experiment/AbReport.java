package io.balefs.measure.experiment;

import io.balefs.measure.probe.StorageLoad;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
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

/**
 * Reads the result files of an experiment, and recommends whether to roll forward, roll back or collect more runs.
 * docs/rollouts.md lists the JSON keys.
 */
public final class AbReport {
    private static final int MAX_FILES = 500_000;
    private static final int MAX_NAMED_SKIPPED_FILES = 3;

    private final RunBuilder report;
    private final List<JobResult> jobs;
    private final int assumedGpus;

    /** One treatment in the JSON. The components are its keys. */
    private record ArmSummary(
            String arm,
            ArmVerdict.Advice recommendation,
            @Nullable Estimate changePercent,
            @Nullable Double gpuHoursReturned,
            @Nullable Double gpuHoursReturnedLow,
            @Nullable Double gpuHoursReturnedHigh,
            double jobHoursReturned,
            long moreRunsNeeded) {}

    /** {@code assumedGpus} is the number of GPUs of a job in which none was seen, or 0 if the user gave no number. */
    AbReport(List<JobResult> jobs, int assumedGpus, RunBuilder report) {
        this.jobs = jobs;
        this.assumedGpus = assumedGpus;
        this.report = report;
    }

    /**
     * Reads every result file in a directory. A file that cannot be understood is left out, with a note.
     * {@code experiment} may be null if the directory holds only one experiment.
     */
    public static AbReport read(String directory, @Nullable String experiment, int assumedGpus, RunBuilder report)
            throws IOException {
        List<RunRecord> records = new ArrayList<>();
        List<String> skipped = new ArrayList<>();
        try (Fd results = Fd.open(directory, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            results.list((name, type, inode) -> {
                if (records.size() + skipped.size() == MAX_FILES) {
                    throw new UserError(directory + " has more than " + HumanFormat.count(MAX_FILES)
                            + " results; move older ones away");
                }
                try {
                    if (name.toString().matches("(?s)[^.].*\\.json") && type != Attributes.FIFO) {
                        records.add(RunRecord.read(LocalPaths.join(directory, name.toString())));
                    }
                } catch (UserError e) {
                    skipped.add(name + " is left out: " + e.getMessage() + ".");
                }
            });
        }
        skipped.stream().sorted().limit(MAX_NAMED_SKIPPED_FILES).forEach(report::note);
        if (skipped.size() > MAX_NAMED_SKIPPED_FILES) {
            report.note("So are " + HumanFormat.count(skipped.size() - MAX_NAMED_SKIPPED_FILES) + " more files.");
        }
        Set<String> names = records.stream().map(RunRecord::experiment).collect(Collectors.toCollection(TreeSet::new));
        if (experiment == null ? names.size() > 1 : !names.contains(experiment)) {
            throw new UserError(directory + " holds results of the experiments '" + String.join("', '", names)
                    + "'; choose one with --name");
        }
        records.removeIf(run -> experiment != null && !run.experiment().equals(experiment));
        report.subject.put("results", directory);
        if (experiment != null) {
            report.subject.put("experiment", experiment);
        }
        if (records.stream()
                .anyMatch(run -> run.storage() != null && run.storage().countsCalls())) {
            report.note(StorageLoad.CALLS_NOTE);
        }
        return new AbReport(JobResult.of(records, System.currentTimeMillis(), report::note), assumedGpus, report);
    }

    /** Fills the report, and returns the verdict's first line, which the command repeats after the table. */
    public String write() {
        List<String> arms = jobs.stream()
                .filter(job -> !job.raw())
                .map(JobResult::arm)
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
                                        + HumanFormat.number(Speedup.MIN_CHANGE_PERCENT)
                                        + " %, and more runs will not alter that"
                                : ": about " + HumanFormat.count(main.moreRunsNeeded) + " more runs are needed");
        report.verdict.add("Verdict: " + ending + ".");
        for (int i = 0; i < arms.size(); i++) {
            report.verdict.add(
                    arms.get(i) + ": " + verdicts.get(i).reason + ". " + describeHoursReturned(verdicts.get(i))
                            + (arms.size() > 1 ? " For this arm: " + verdicts.get(i).advice + "." : ""));
        }
        if (arms.isEmpty()) {
            report.verdict.add("No treated job has ended yet.");
        }
        report.findings.put("recommendation", chosen.advice);
        report.findings.put("arm", arms.isEmpty() ? null : chosen.arm);
        report.findings.put("more_runs_needed", main.moreRunsNeeded);
        report.findings.put("gpu_hours_returned", main.gpuHoursReturned);
        report.findings.put("gpu_hours_returned_low", main.gpuHoursReturnedLow);
        report.findings.put("gpu_hours_returned_high", main.gpuHoursReturnedHigh);
        report.findings.put("jobs", jobs.size());
        report.findings.put("arms", arms.isEmpty() ? List.of() : summaries);
        addRows(verdicts);
        new AbSummary(report, chosen, jobs.size(), assumedGpus).write(describeHoursReturned(chosen));
        report.note(
                "Each job is one observation. Times are those of successful jobs, and a change must be at least 3 % and surer than the 95 % interval to count.");
        return report.verdict.get(0);
    }

    /**
     * The arm that the verdict is about: the fastest that can be rolled forward, otherwise one to roll back, otherwise
     * the one that needs the fewest further runs.
     */
    private static ArmVerdict choose(List<ArmVerdict> verdicts) {
        return Collections.min(
                verdicts,
                Comparator.comparing((ArmVerdict verdict) -> verdict.advice)
                        .thenComparing(ArmVerdict::isNegligible)
                        .thenComparingLong(ArmVerdict::moreRunsNeeded)
                        .thenComparingDouble(verdict -> verdict.overall == null ? 0 : verdict.overall.mean()));
    }

    private ArmSummary summary(ArmVerdict verdict) {
        Estimate hours = gpuHours(verdict);
        return new ArmSummary(
                verdict.arm,
                verdict.advice,
                verdict.overall == null ? null : verdict.overall.percent(),
                hours == null ? null : hours.mean(),
                hours == null ? null : hours.low(),
                hours == null ? null : hours.high(),
                verdict.hoursReturned(job -> 1).mean(),
                verdict.moreRunsNeeded());
    }

    /** Null if too few jobs have run, or no number of GPUs is known. */
    private @Nullable Estimate gpuHours(ArmVerdict verdict) {
        boolean knowsGpus = assumedGpus > 0 || jobs.stream().anyMatch(job -> job.gpus() > 0);
        return knowsGpus && verdict.hasEnoughJobs()
                ? verdict.hoursReturned(job -> job.gpus() > 0 ? job.gpus() : assumedGpus)
                : null;
    }

    private String describeHoursReturned(ArmVerdict verdict) {
        if (!verdict.hasEnoughJobs()) {
            return "Too few jobs have run to count GPU hours.";
        }
        Estimate hours = gpuHours(verdict);
        return hours != null
                ? "GPU hours " + returnedOrLost(hours) + "."
                : "Job hours " + returnedOrLost(verdict.hoursReturned(job -> 1))
                        + "; no GPU was seen, so give --gpus for GPU hours.";
    }

    private static String returnedOrLost(Estimate hours) {
        return hours.mean() < 0
                ? "lost so far: " + hours.map(returned -> -returned).format(HumanFormat::number)
                : "returned so far: " + hours.format(HumanFormat::number);
    }

    private void addRows(List<ArmVerdict> verdicts) {
        Map<JobResult, List<JobResult>> groups = new TreeMap<>(Comparator.comparing(JobResult::workload)
                .thenComparing(job -> !job.raw())
                .thenComparing(JobResult::arm));
        jobs.forEach(
                job -> groups.computeIfAbsent(job, key -> new ArrayList<>()).add(job));
        groups.forEach((first, group) -> {
            List<JobResult> succeeded =
                    group.stream().filter(job -> !job.failed()).toList();
            Map<Metric, Estimate> metrics = new EnumMap<>(Metric.class);
            Metric.collect(succeeded.stream().map(JobResult::metrics).toList())
                    .forEach((metric, values) -> metrics.put(metric, Estimate.of(metric, values)));
            if (!succeeded.isEmpty()) {
                metrics.put(
                        Metric.SECONDS,
                        Estimate.of(
                                Metric.SECONDS,
                                succeeded.stream().map(JobResult::seconds).toList()));
            }
            metrics.put(Metric.JOBS, Estimate.exactly(group.size()));
            ConfidenceInterval failures =
                    new WilsonScoreInterval().createInterval(group.size(), group.size() - succeeded.size(), 0.95);
            metrics.put(
                    Metric.FAILURE_PERCENT,
                    new Estimate(
                            ArmVerdict.failurePercent(group),
                            Math.max(0, 100 * failures.getLowerBound()),
                            100 * failures.getUpperBound()));
            verdicts.stream()
                    .filter(verdict -> !first.raw() && verdict.arm.equals(first.arm()))
                    .map(verdict -> verdict.byWorkload.get(first.workload()))
                    .filter(Objects::nonNull)
                    .forEach(effect -> metrics.put(Metric.CHANGE_PERCENT, effect.percent()));
            report.add(ReportRow.calculated(first.workload() + ": " + first.arm(), metrics));
        });
    }
}
