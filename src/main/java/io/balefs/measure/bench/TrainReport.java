package io.balefs.measure.bench;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Writes the conclusions of {@code bench train} into its report. The report's first case decides the verdict. */
record TrainReport(RunBuilder report, String root, Workload workload, boolean hasGpu) {

    /** Whether more trials are unlikely to change whether the first case passes. */
    boolean isSettled() {
        return isSettled(report.cases().get(0));
    }

    private boolean isSettled(ReportRow row) {
        return row.get(Metric.UTILIZATION_PERCENT).settles(workload.passMark(), RungChoice.UTILIZATION_TOLERANCE);
    }

    void writeEpochs() {
        int trials = report.cases().get(0).values(Metric.SECONDS).size();
        report.terms.put(
                "epoch, cold", "a first epoch, or any epoch of a dataset that is too large for the node's memory");
        report.terms.put("epoch, warm", "a later epoch, with whatever the first one left in the node's memory");
        writePass("In a first epoch", Summary.confidenceOf(trials, isSettled()));
    }

    void writeLongRun(List<ThroughputDips.Dip> dips) {
        writePass("Over " + report.settings.get("duration"), "Medium. This is one long trial, so it has no interval.");
        report.findings.put("dips", dips);
        report.verdict.addAll(
                dips.isEmpty()
                        ? List.of("Throughput had no dip.")
                        : dips.stream().map(ThroughputDips.Dip::describe).toList());
    }

    private void writePass(String when, String confidence) {
        ReportRow main = report.cases().get(0);
        report.findings.put("passed", passes(main));
        report.findings.put(Metric.UTILIZATION_PERCENT.key(), main.mean(Metric.UTILIZATION_PERCENT));
        report.summary = new Summary(
                toneOf(main),
                recommendation(main),
                when + " on "
                        + HumanFormat.count(
                                Long.parseLong(report.settings.getOrDefault("accelerators", "1")),
                                "accelerator",
                                "accelerators")
                        + ", " + utilizationName() + " is " + main.format(Metric.UTILIZATION_PERCENT)
                        + ", against a pass mark of " + mark() + ".",
                confidence,
                List.of(
                        passes(main)
                                ? command("train", "--find-max")
                                : waitsForData(main) ? command("ladder") : command("train", "--simulate")));
        for (ReportRow row : report.cases()) {
            report.plot(row.title(), toneOf(row), row);
            report.verdict.add((passes(row) ? "Pass" : "Below the mark") + " (" + row.title() + "): "
                    + utilizationName() + " is "
                    + HumanFormat.percent(row.mean(Metric.UTILIZATION_PERCENT))
                    + (row.has(Metric.NVML_UTILIZATION_PERCENT)
                            ? " (" + HumanFormat.percent(row.mean(Metric.NVML_UTILIZATION_PERCENT)) + " by NVML)"
                            : "")
                    + ", at " + HumanFormat.number(row.mean(Metric.SAMPLES_PER_SECOND)) + " samples/s with "
                    + HumanFormat.percent(row.mean(Metric.DATA_WAIT_PERCENT)) + " data wait.");
        }
        chart();
    }

    private String recommendation(ReportRow main) {
        if (passes(main)) {
            return report.isInDoubt()
                    ? "Measure with more data before you rely on this storage."
                    : "Keep this storage: it feeds the GPUs fast enough.";
        }
        return waitsForData(main)
                ? "Speed up the reading of this dataset: the GPUs wait for data."
                : "Look beyond the storage: the GPUs lose their time to copying batches and to meeting after each step.";
    }

    /** Whether data wait is most of the time in which the timed kernel does not run. */
    private static boolean waitsForData(ReportRow row) {
        return 2 * row.mean(Metric.DATA_WAIT_PERCENT) >= 100 - row.mean(Metric.UTILIZATION_PERCENT);
    }

    /** {@code reachedLimit} says that the search ended at its own limit, and not at the storage's. */
    void writeSearch(long accelerators, boolean reachedLimit) {
        report.findings.put("max_accelerators", accelerators);
        String found = (reachedLimit ? "At least " : "At most ")
                + HumanFormat.count(accelerators, "simulated accelerator stays", "simulated accelerators stay")
                + " above the mark of " + mark() + ".";
        report.verdict.add(found);
        Comparator<ReportRow> byCount =
                Comparator.comparingInt(row -> Integer.parseInt(row.name().replaceAll("\\D", "")));
        Optional<ReportRow> lastPass =
                report.cases().stream().filter(this::passes).max(byCount);
        Optional<ReportRow> firstMiss =
                report.cases().stream().filter(row -> !passes(row)).min(byCount);
        List<ReportRow> edge =
                Stream.concat(lastPass.stream(), firstMiss.stream()).toList();
        edge.forEach(row -> report.plot(row.title(), toneOf(row), row));
        report.summary = new Summary(
                accelerators == 0 ? Tone.BAD : reachedLimit ? Tone.GOOD : Tone.NEUTRAL,
                accelerators == 0
                        ? "Speed up the reading of this dataset: the storage cannot feed even the fewest GPUs."
                        : (reachedLimit ? "This storage can feed at least " : "Run this job on at most ")
                                + HumanFormat.count(accelerators, "GPU", "GPUs")
                                + (reachedLimit
                                        ? " with this job."
                                        : ", unless you speed up the reading of its dataset."),
                edge.stream()
                        .map(row -> HumanFormat.percent(row.mean(Metric.UTILIZATION_PERCENT)) + " with " + row.name())
                        .collect(Collectors.joining(
                                " and ", "Simulated utilization is ", ", against a pass mark of " + mark() + ".")),
                "Medium. Each number of accelerators was tried once, and this node's own processors can be the limit.",
                List.of(command("ladder")));
        chart();
    }

    private void chart() {
        report.targetPercent = workload.passMark();
        report.chart("GPU utilization", Metric.UTILIZATION_PERCENT, report.cases(), this::toneOf);
    }

    /** A benchmark of the same dataset and workload. */
    private String command(String benchmark, String... flags) {
        return Summary.command(Stream.of(List.of("bench", benchmark, root), workload.flags(), List.of(flags))
                .flatMap(List::stream)
                .toList());
    }

    private boolean passes(ReportRow row) {
        return row.mean(Metric.UTILIZATION_PERCENT) >= workload.passMark();
    }

    private Tone toneOf(ReportRow row) {
        Estimate utilization = row.get(Metric.UTILIZATION_PERCENT);
        return utilization.hasInterval() && !isSettled(row) ? Tone.UNSURE : passes(row) ? Tone.GOOD : Tone.BAD;
    }

    private String utilizationName() {
        return hasGpu ? "GPU utilization" : "simulated utilization";
    }

    private String mark() {
        return HumanFormat.number(workload.passMark()) + " %";
    }
}
