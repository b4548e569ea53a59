package io.balefs.measure.diagnose;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Illustrations;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Turns the main finding of a diagnosis into its recommendation, its confidence and its charts. */
record DiagnosisSummary(RunBuilder report, Finding finding, StoragePattern.@Nullable Remedy remedy) {
    private static final String WATCH = "balefs diagnose -- COMMAND";
    private static final String TRACE = "balefs diagnose --trace TRACE_DIR -- COMMAND";

    /** {@code doubt} is a sentence that speaks against the finding, or empty. */
    void write(String doubt, boolean hasWarmRun) {
        boolean isStorage = finding.bound() == Bottleneck.STORAGE;
        List<String> commands = remedy != null ? remedy.commands() : nextCommands();
        report.findings.put("rung", remedy == null ? null : remedy.rung());
        report.findings.put("commands", isStorage ? commands : List.of());
        report.findings.put("confidence", !doubt.isEmpty() ? "low" : hasWarmRun ? "high" : "medium");
        report.summary = new Summary(
                toneOf(finding),
                remedy != null ? "Storage holds this job back. " + remedy.advice() + "." : advice(),
                finding.sentence(),
                !doubt.isEmpty()
                        ? "Low. " + doubt
                        : hasWarmRun
                                ? "High. The waits were measured, in a warm run too."
                                : "Medium. This may be a cold first epoch. If it is not, add --label warm.",
                commands);
        if (remedy != null && remedy.rung().equals("staging")) {
            report.verdict.add(
                    "Rung: staging. That is the name in balefs bench ladder for the setup that the commands make: a mount with the default options.");
        }
    }

    private static Tone toneOf(Finding finding) {
        return finding.isBottleneck() ? Tone.BAD : finding.bound() == Bottleneck.COMPUTE ? Tone.GOOD : Tone.UNSURE;
    }

    private String advice() {
        return switch (finding.bound()) {
            case STORAGE -> "Watch the job as it runs, to see in which way storage holds it back.";
            case NETWORK -> "Look at the network between the GPUs. Faster storage would not help.";
            case INPUT ->
                finding.firm()
                        ? "Give the data loader more workers or cores, or decode on the GPU. Faster storage would not help."
                        : "Find out why the data loader is late before you change the storage.";
            case COMPUTE -> "Leave the storage as it is: the job is busy computing.";
            case UNKNOWN -> "Record more of the job before you change anything: what limits it is unknown.";
        };
    }

    private List<String> nextCommands() {
        return switch (finding.bound()) {
            case STORAGE -> List.of(WATCH, "balefs bench ladder DATASET");
            case NETWORK -> List.of("balefs diagnose --steps 1-node=STEPS_ON_ONE_NODE 8-nodes=STEPS_ON_EIGHT");
            case COMPUTE -> List.of("balefs bench train DATASET --find-max");
            case INPUT, UNKNOWN -> List.of(TRACE);
        };
    }

    /** Adds the watched job's timeline, a chart of where a step's time goes, and one of each GPU. */
    static void illustrate(RunBuilder report, Finding finding, RunAnalysis run) {
        for (ReportRow row : report.cases()) {
            if (!row.timeline().isEmpty()) {
                report.plot("the job", toneOf(finding), row);
                List<Illustrations.Bar> gpus = new ArrayList<>();
                row.gpus()
                        .forEach((uuid, figures) -> bar(uuid, figures.get(Metric.UTILIZATION_PERCENT), Tone.NEUTRAL)
                                .ifPresent(gpus::add));
                if (gpus.size() > 1) {
                    report.barCharts.add(new Illustrations.BarChart(
                            "Utilization of each GPU",
                            "A GPU that waits for the others in a collective counts as busy.",
                            Metric.UTILIZATION_PERCENT,
                            gpus));
                }
            }
        }
        List<Illustrations.Bar> phases = Stream.concat(
                        Arrays.stream(Phase.values()).map(phase -> phase.metric), Stream.of(Metric.IDLE_PERCENT))
                .flatMap(metric ->
                        bar(metric.label(), run.get(metric), isBlamed(metric, finding) ? toneOf(finding) : Tone.NEUTRAL)
                                .stream())
                .toList();
        if (!phases.isEmpty()) {
            report.barCharts.add(new Illustrations.BarChart(
                    "Where the time of a step goes", "The mean over the ranks.", Metric.COMPUTE_PERCENT, phases));
        }
    }

    private static Optional<Illustrations.Bar> bar(String name, @Nullable Double percent, Tone tone) {
        return Optional.ofNullable(percent)
                .map(value -> new Illustrations.Bar(name, tone, Estimate.exactly(value), ""));
    }

    private static boolean isBlamed(Metric phase, Finding finding) {
        return switch (finding.bound()) {
            case STORAGE, INPUT ->
                phase
                        == (finding.pattern() == StoragePattern.CHECKPOINT
                                ? Metric.CHECKPOINT_PERCENT
                                : Metric.DATA_WAIT_PERCENT);
            case NETWORK -> phase == Metric.EXPOSED_COMMUNICATION_PERCENT;
            case COMPUTE -> phase == Metric.COMPUTE_PERCENT;
            case UNKNOWN -> phase == Metric.IDLE_PERCENT;
        };
    }
}
