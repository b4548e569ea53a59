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
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Puts the readings of all runs into one verdict. docs/diagnose.md lists its keys. */
final class Diagnosis {
    private static final int MIN_STEPS = 5;
    private static final int MAX_ROWS = 16;

    private final List<RunAnalysis> runs;
    private final RunBuilder draft;

    /** The run that is most like production: warm, with its checkpoints, on the most nodes. */
    private final RunAnalysis main;

    Diagnosis(List<RunAnalysis> runs, RunBuilder draft) {
        this.runs = runs;
        this.draft = draft;
        main = Collections.max(
                runs,
                Comparator.comparing((RunAnalysis run) -> !run.wasCold())
                        .thenComparing(run -> !run.label().saysNoCheckpoints())
                        .thenComparing(
                                run -> Objects.requireNonNullElse(run.label().nodes(), 0)));
    }

    Metric write() {
        List<Finding> contrasts = RunComparisons.among(runs);
        Finding finding = choose(contrasts);
        draft.verdict.add(switch (finding.bound()) {
                    case STORAGE ->
                        "Bound by storage" + (finding.pattern() == null ? "" : ": " + finding.pattern().words);
                    case NETWORK -> "Bound by the network";
                    case INPUT -> "Bound by input";
                    case COMPUTE -> "Bound by compute";
                    case UNKNOWN -> "The limit is unknown";
                }
                + ". " + finding.sentence());
        writeShares(finding);
        List<String> evidence = new ArrayList<>(main.evidence());
        Stream.concat(Stream.of(main.finding()).filter(Finding::limits), contrasts.stream())
                .filter(other -> !other.equals(finding))
                .map(Finding::sentence)
                .forEach(evidence::add);
        draft.verdict.addAll(evidence);
        draft.findings.put("bound_by", finding.bound());
        draft.findings.put("pattern", finding.pattern());
        draft.findings.put("starved_rank", main.starvedRank());
        draft.findings.put("evidence", evidence);
        writeTreatment(finding);
        writeConfidence(finding);
        draft.findings.put("step_count", main.steps() == 0 ? null : main.steps());
        draft.findings.put(Metric.STEP_SECONDS.key(), main.get(Metric.STEP_SECONDS));
        Stream.concat(Arrays.stream(Phase.values()).map(phase -> phase.figure), Stream.of(Metric.IDLE_PERCENT))
                .forEach(figure -> draft.findings.put(figure.key(), main.get(figure)));
        draft.findings.putIfAbsent("missing", List.of());
        draft.findings.put("runs", runs);
        runs.forEach(this::addRows);
        return main.ranks().isEmpty()
                ? Metric.STORAGE_WAIT_PERCENT
                : Stream.of(Metric.DATA_WAIT_PERCENT, Metric.EXPOSED_COMMUNICATION_PERCENT)
                        .filter(main.figures()::containsKey)
                        .findFirst()
                        .orElse(Metric.STEP_SECONDS);
    }

    /** The largest bottleneck. One that only a cold run has gives way to any that stays. */
    private Finding choose(List<Finding> contrasts) {
        List<Finding> candidates = Stream.concat(contrasts.stream(), Stream.of(main.finding()))
                .filter(Finding::limits)
                .toList();
        List<Finding> lasting =
                candidates.stream().filter(finding -> !finding.coldOnly()).toList();
        boolean anyStays = lasting.stream().anyMatch(finding -> finding.bound() != Bottleneck.INPUT);
        // A contrast that explains a wait goes before the bare wait, though it may be somewhat smaller.
        return (anyStays ? lasting : candidates)
                .stream()
                        .max(Comparator.comparingDouble(finding ->
                                finding.percent() * (finding.bound() == Bottleneck.INPUT && !finding.firm() ? 0.5 : 1)))
                        .orElse(main.finding());
    }

    /** The storage share takes in decoding, so it goes by another name once that is known to be the cause. */
    private void writeShares(Finding finding) {
        String storageName = finding.bound() == Bottleneck.INPUT && finding.firm() ? "input" : "storage";
        Double storage = main.storagePercent();
        Double network = main.networkPercent();
        double larger = Math.max(storage == null ? 0 : storage, network == null ? 0 : network);
        boolean elsewhere = larger < Finding.MIN_PERCENT && finding.limits();
        String primary = elsewhere
                ? finding.bound().key()
                : larger == 0 ? null : storage != null && storage == larger ? storageName : "network";
        draft.findings.put("storage_share_percent", storage);
        draft.findings.put("network_share_percent", network);
        draft.findings.put("primary", primary);
        if (!main.ranks().isEmpty()) {
            draft.verdict.add("Storage share (data wait and checkpoints): " + share(storage) + ". Network share: "
                    + share(network) + "."
                    + (primary == null
                            ? ""
                            : " Primary: " + primary
                                    + (elsewhere
                                            ? ", by the other evidence."
                                            : larger < Finding.MIN_PERCENT ? ", though it is small." : ".")));
        }
    }

    private static String share(@Nullable Double percent) {
        return percent == null ? "not recorded" : HumanFormat.percent(percent);
    }

    private void writeTreatment(Finding finding) {
        StoragePattern pattern = finding.pattern();
        StoragePattern.Treatment treatment = null;
        if (pattern != null) {
            Optional<JobObservation> watched = Stream.concat(Stream.of(main), runs.stream())
                    .map(RunAnalysis::watched)
                    .filter(Objects::nonNull)
                    .findFirst();
            treatment = pattern.treatment(
                    watched.map(
                                    pattern == StoragePattern.CHECKPOINT
                                            ? JobObservation::writtenTo
                                            : JobObservation::readFrom)
                            .orElse(""),
                    watched.map(JobObservation::filesystem)
                            .filter(MountEntry.BALEFS::equals)
                            .isPresent());
        } else if (finding.bound() == Bottleneck.STORAGE) {
            treatment = new StoragePattern.Treatment(
                    "staging",
                    "Watching the job would name the pattern; the ladder tries each rung",
                    List.of("balefs diagnose -- COMMAND", "balefs bench ladder DATASET"));
        }
        draft.findings.put("rung", treatment == null ? null : treatment.rung());
        draft.findings.put("commands", treatment == null ? List.of() : treatment.commands());
        if (treatment != null) {
            draft.verdict.add("Rung: " + treatment.rung() + ". " + treatment.reason() + ":");
            treatment.commands().forEach(command -> draft.verdict.add("  " + command));
        }
    }

    private void writeConfidence(Finding finding) {
        String doubt = runs.stream().allMatch(RunAnalysis::wasCold)
                ? "a cold first epoch alone never settles it; add a warm run"
                : main.steps() > 0 && main.steps() < MIN_STEPS
                        ? "only " + HumanFormat.count(main.steps(), "step is", "steps are") + " recorded"
                        : !finding.firm() ? "part of the step is not measured" : "";
        boolean warm = runs.stream().anyMatch(run -> run.label().saysWarm());
        String confidence = !doubt.isEmpty() ? "low" : warm ? "high" : "medium";
        draft.findings.put("confidence", confidence);
        draft.verdict.add("Confidence: " + confidence
                + (!doubt.isEmpty()
                        ? "; " + doubt + "."
                        : warm ? "." : "; this may be a cold first epoch. If it is not, add --label warm."));
    }

    /** The mean, and the ranks that wait most for data. */
    private void addRows(RunAnalysis run) {
        String prefix = run.label().equals(RunLabel.NONE) ? "" : run.label() + ": ";
        if (run.ranks().size() > 1) {
            addRow(prefix + "mean", run.figures());
        }
        run.ranks().stream()
                .sorted(Comparator.comparingDouble(rank -> -rank.figures().getOrDefault(Metric.DATA_WAIT_PERCENT, 0.0)))
                .limit(MAX_ROWS)
                .sorted(Comparator.comparingInt(RunAnalysis.Rank::rank))
                .forEach(rank -> addRow(prefix + "rank " + rank.rank(), rank.figures()));
    }

    private void addRow(String name, Map<Metric, Double> figures) {
        draft.add(ReportRow.of(name, "", List.of(Trial.of(figures))));
    }
}
