package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.sys.MountEntry;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Combines the analyses of all runs into one verdict, and writes the verdict into the report. docs/diagnose.md lists
 * the JSON keys.
 */
final class Diagnosis {
    private static final int MIN_STEPS = 5;
    private static final int MAX_RANK_ROWS = 16;

    /** Ranks meet at every step, so one rank's steps are not this many times as long as another's. */
    private static final double MAX_STEP_FACTOR = 2;

    private final List<RunAnalysis> runs;
    private final RunBuilder report;

    /**
     * The run that is most like production. A run that is not cold is preferred, then one with checkpoints, then the
     * one with the most nodes.
     */
    private final RunAnalysis mainRun;

    Diagnosis(List<RunAnalysis> runs, RunBuilder report) {
        this.runs = runs;
        this.report = report;
        mainRun = Collections.max(
                runs,
                Comparator.comparing((RunAnalysis run) -> !run.wasCold())
                        .thenComparing(run -> !run.label().labelledCheckpointsOff())
                        .thenComparing(
                                run -> Objects.requireNonNullElse(run.label().nodes(), 0)));
    }

    /** Writes the verdict, the findings and the table, and returns the metric that is the report's headline. */
    Metric write() {
        List<Finding> comparisons = RunComparisons.among(runs);
        Finding finding = choose(comparisons);
        report.verdict.add(switch (finding.bound()) {
                    case STORAGE ->
                        "Bound by storage" + (finding.pattern() == null ? "" : ": " + finding.pattern().description);
                    case NETWORK -> "Bound by the network";
                    case INPUT -> "Bound by input";
                    case COMPUTE -> "Bound by compute";
                    case UNKNOWN -> "The limit is unknown";
                }
                + ". " + finding.sentence());
        writeShares(finding);
        List<String> evidence = new ArrayList<>(mainRun.evidence());
        Stream.concat(Stream.of(mainRun.finding()).filter(Finding::isBottleneck), comparisons.stream())
                .filter(other -> !other.equals(finding))
                .map(Finding::sentence)
                .forEach(evidence::add);
        report.verdict.addAll(evidence);
        report.findings.put("bound_by", finding.bound());
        report.findings.put("pattern", finding.pattern());
        report.findings.put("starved_rank", mainRun.starvedRank());
        report.findings.put("evidence", evidence);
        new DiagnosisSummary(finding, remedyFor(finding), mainRun, runs).write(report, doubtOf(finding));
        report.findings.put("step_count", mainRun.steps() == 0 ? null : mainRun.steps());
        report.findings.put(Metric.STEP_SECONDS.key(), mainRun.get(Metric.STEP_SECONDS));
        Stream.concat(Arrays.stream(Phase.values()).map(phase -> phase.metric), Stream.of(Metric.IDLE_PERCENT))
                .forEach(metric -> report.findings.put(metric.key(), mainRun.get(metric)));
        report.findings.putIfAbsent("missing", List.of());
        report.findings.put("runs", runs);
        runs.forEach(this::addRows);
        new DiagnosisCharts(report, finding, report.summary.tone()).add(mainRun);
        return mainRun.ranks().isEmpty()
                ? Metric.STORAGE_WAIT_PERCENT
                : Stream.of(Metric.DATA_WAIT_PERCENT, Metric.EXPOSED_COMMUNICATION_PERCENT)
                        .filter(mainRun.figures()::containsKey)
                        .findFirst()
                        .orElse(Metric.STEP_SECONDS);
    }

    /**
     * Chooses the bottleneck that costs the most time. One that goes away with warm caches is passed over if any other
     * finding blames storage or the network.
     */
    private Finding choose(List<Finding> comparisons) {
        List<Finding> candidates = Stream.concat(comparisons.stream(), Stream.of(mainRun.finding()))
                .filter(Finding::isBottleneck)
                .toList();
        List<Finding> lasting =
                candidates.stream().filter(finding -> !finding.coldOnly()).toList();
        boolean anyLasting = lasting.stream().anyMatch(finding -> finding.bound() != Bottleneck.INPUT);
        // A data wait of unknown cause counts half, so that a comparison that explains the wait wins even if its share
        // is somewhat smaller.
        return (anyLasting ? lasting : candidates)
                .stream()
                        .max(Comparator.comparingDouble(finding ->
                                finding.percent() * (finding.bound() == Bottleneck.INPUT && !finding.firm() ? 0.5 : 1)))
                        .orElse(mainRun.finding());
    }

    /**
     * Reports the shares of storage and the network. The storage share is data wait plus checkpoints, and data wait
     * includes decoding. The share is therefore called "input" when decoding is known to be the cause.
     */
    private void writeShares(Finding finding) {
        String storageName = finding.bound() == Bottleneck.INPUT && finding.firm() ? "input" : "storage";
        Double storage = mainRun.storagePercent();
        Double network = mainRun.networkPercent();
        double larger = Math.max(storage == null ? 0 : storage, network == null ? 0 : network);
        boolean foundElsewhere = larger < Finding.MIN_PERCENT && finding.isBottleneck();
        String primary = foundElsewhere
                ? finding.bound().key()
                : larger == 0 ? null : storage != null && storage == larger ? storageName : "network";
        report.findings.put("storage_share_percent", storage);
        report.findings.put("network_share_percent", network);
        report.findings.put("primary", primary);
        if (!mainRun.ranks().isEmpty()) {
            report.verdict.add("Storage share (data wait and checkpoints): " + share(storage) + ". Network share: "
                    + share(network) + "."
                    + (primary == null
                            ? ""
                            : " Primary: " + primary
                                    + (foundElsewhere
                                            ? ", by the other evidence."
                                            : larger < Finding.MIN_PERCENT ? ", though it is small." : ".")));
        }
    }

    private static String share(@Nullable Double percent) {
        return percent == null ? "not recorded" : HumanFormat.percent(percent);
    }

    /** Null unless storage is the limit in a known way. */
    private StoragePattern.@Nullable Remedy remedyFor(Finding finding) {
        StoragePattern pattern = finding.pattern();
        if (pattern == null) {
            return null;
        }
        Optional<JobObservation> watched = Stream.concat(Stream.of(mainRun), runs.stream())
                .map(RunAnalysis::watched)
                .filter(Objects::nonNull)
                .findFirst();
        return pattern.remedy(
                watched.map(pattern == StoragePattern.CHECKPOINT ? JobObservation::writtenTo : JobObservation::readFrom)
                        .orElse(""),
                watched.map(JobObservation::filesystem)
                        .filter(MountEntry.BALEFS::equals)
                        .isPresent());
    }

    /** Why the finding may be wrong, as a sentence. Empty if nothing speaks against it. */
    private String doubtOf(Finding finding) {
        if (report.isInDoubt()) {
            return report.firstDoubt();
        }
        DoubleSummaryStatistics steps = mainRun.ranks().stream()
                .mapToDouble(rank -> rank.figures().getOrDefault(Metric.STEP_SECONDS, 0.0))
                .summaryStatistics();
        if (steps.getMax() > MAX_STEP_FACTOR * steps.getMin()) {
            return "The ranks' steps differ in length, as if the files were of different runs. If they are, label them, as in cold=FILE warm=FILE.";
        }
        if (runs.stream().allMatch(RunAnalysis::wasCold)) {
            return "A cold first epoch alone never settles it; add a warm run.";
        }
        if (mainRun.steps() > 0 && mainRun.steps() < MIN_STEPS) {
            return "Only " + HumanFormat.count(mainRun.steps(), "step is", "steps are") + " recorded.";
        }
        return finding.firm() ? "" : "This rests on indirect signs, because part of the step is not measured.";
    }

    /** Adds a row for the mean over the ranks, and a row for each of the ranks that wait longest for data. */
    private void addRows(RunAnalysis run) {
        String prefix = run.label().equals(RunLabel.NONE) ? "" : run.label() + ": ";
        if (run.ranks().size() > 1) {
            addRow(prefix + "mean", run.figures());
        }
        run.ranks().stream()
                .sorted(Comparator.comparingDouble(rank -> -rank.figures().getOrDefault(Metric.DATA_WAIT_PERCENT, 0.0)))
                .limit(MAX_RANK_ROWS)
                .sorted(Comparator.comparingInt(RunAnalysis.Rank::rank))
                .forEach(rank -> addRow(prefix + "rank " + rank.rank(), rank.figures()));
    }

    private void addRow(String name, Map<Metric, Double> metrics) {
        report.add(ReportRow.of(name, "", List.of(Trial.of(metrics))));
    }
}
