package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Turns the main finding of a diagnosis into its recommendation, its next commands and its confidence. The advice never
 * asks for a kind of record that the main run has already.
 */
record DiagnosisSummary(
        Finding finding, StoragePattern.@Nullable Remedy remedy, RunAnalysis mainRun, List<RunAnalysis> runs) {
    private static final String JOB_PLACEHOLDER = "COMMAND";
    private static final String WATCH = "balefs diagnose -- COMMAND";
    private static final String STEPS = "balefs diagnose --steps STEPS_FILE -- COMMAND";
    private static final String TRACE = "balefs diagnose --trace TRACE_DIR -- COMMAND";
    private static final String LADDER = "balefs bench ladder DATASET";

    private static final Advice TIME_THE_DATA_WAIT =
            new Advice("Time the data wait before you change anything: it is not recorded.", STEPS);

    private record Advice(String recommendation, List<String> commands) {
        Advice(String recommendation, String command) {
            this(recommendation, List.of(command));
        }
    }

    /** {@code doubt} is a sentence that speaks against the finding, or empty. */
    void write(RunBuilder report, String doubt) {
        Advice advice = report.hasFailed() && !finding.isBottleneck()
                ? new Advice("Put right what failed, and diagnose the job again.", WATCH)
                : advice();
        boolean hasWarmRun = runs.stream().anyMatch(run -> run.label().labelledWarm());
        report.findings.put("rung", remedy == null ? null : remedy.rung());
        report.findings.put("commands", finding.bound() == Bottleneck.STORAGE ? advice.commands : List.of());
        report.findings.put("confidence", !doubt.isEmpty() ? "low" : hasWarmRun ? "high" : "medium");
        report.summary = new Summary(
                !doubt.isEmpty() ? Tone.UNSURE : finding.isBottleneck() ? Tone.BAD : Tone.GOOD,
                advice.recommendation,
                finding.sentence(),
                !doubt.isEmpty()
                        ? "Low. " + doubt
                        : hasWarmRun
                                ? "High. The waits were measured, in a warm run too."
                                : "Medium. This may be a cold first epoch. If it is not, add --label warm.",
                advice.commands);
        if (remedy != null && remedy.rung().equals("staging")) {
            report.verdict.add(
                    "Rung: staging. That is the name in balefs bench ladder for the setup that the commands make: a mount with the default options.");
        }
    }

    /**
     * Puts the words of the watched job in place of its placeholder in the summary's commands. A job that balefs starts
     * itself is not put behind a second {@code balefs run}.
     */
    static Summary withJob(Summary summary, List<String> job) {
        if (job.isEmpty()) {
            return summary;
        }
        boolean startedByBalefs = LocalPaths.name(job.get(0)).equals("balefs");
        String quoted = job.stream().map(HumanFormat::shellWord).collect(Collectors.joining(" "));
        return summary.withCommands(summary.commands().stream()
                .map(line ->
                        line.endsWith(" -- " + JOB_PLACEHOLDER) && !(startedByBalefs && line.startsWith("balefs run "))
                                ? line.substring(0, line.length() - JOB_PLACEHOLDER.length()) + quoted
                                : line)
                .toList());
    }

    private Advice advice() {
        return switch (finding.bound()) {
            case STORAGE -> forStorage();
            case NETWORK -> forNetwork();
            case INPUT -> forInput();
            case COMPUTE ->
                new Advice(
                        "Leave the storage as it is: the job is busy computing.",
                        "balefs bench train DATASET --find-max");
            case UNKNOWN -> mainRun.ranks().isEmpty() ? forUnclearWatch() : forUnexplainedSteps();
        };
    }

    private Advice forStorage() {
        if (remedy != null) {
            return new Advice(
                    (finding.firm() ? "Storage holds" : "Storage may hold") + " this job back. " + remedy.advice()
                            + ".",
                    remedy.commands());
        }
        return mainRun.watched() == null
                ? new Advice(
                        "Watch the job as it runs, to see in which way storage holds it back.", List.of(WATCH, LADDER))
                : new Advice(
                        "Measure what a balefs mount would gain: the job waits for storage, in a way that could not be seen.",
                        LADDER);
    }

    private Advice forNetwork() {
        long nodeCounts = runs.stream()
                .map(run -> run.label().nodes())
                .filter(Objects::nonNull)
                .distinct()
                .count();
        return new Advice(
                "Look at the network between the GPUs. Faster storage would not help.",
                nodeCounts > 1
                        ? "balefs diagnose --fabric-interface INTERFACE -- COMMAND"
                        : "balefs diagnose --steps 1-node=STEPS_ON_ONE_NODE 8-nodes=STEPS_ON_EIGHT");
    }

    private Advice forInput() {
        if (finding.firm()) {
            return new Advice(
                    "Give the data loader more workers or cores, or decode on the GPU, and watch the job again. Faster storage would not help.",
                    WATCH);
        }
        if (mainRun.watched() == null) {
            return new Advice(
                    "Watch the job as it runs, to see whether storage or decoding makes its data late.", WATCH);
        }
        return isRecorded(Metric.DATA_WAIT_PERCENT)
                ? new Advice(
                        "Let the data loader fetch further ahead, check any service that it reads from, and watch the job again.",
                        WATCH)
                : TIME_THE_DATA_WAIT;
    }

    private Advice forUnclearWatch() {
        JobObservation watched = mainRun.watched();
        if (watched != null && !watched.threads().hasEnoughLooks()) {
            return new Advice("Let the job run for longer, and watch it again.", WATCH);
        }
        if (watched != null && watched.belongsToAnotherUser()) {
            return new Advice("Watch the job as the user who runs it.", "balefs diagnose --pid PID");
        }
        return new Advice(
                "Record a trace with GPU events before you change anything: watching alone does not show the limit.",
                TRACE);
    }

    private Advice forUnexplainedSteps() {
        boolean hasCompute = isRecorded(Metric.COMPUTE_PERCENT);
        DeviceCoverage device = mainRun.deviceEvents();
        if (device == DeviceCoverage.UNKNOWN_EVENTS && !hasCompute) {
            return new Advice(
                    "Add step timers for data and compute, because balefs cannot read this device's events.", STEPS);
        }
        if (hasCompute && !isRecorded(Metric.DATA_WAIT_PERCENT)) {
            return TIME_THE_DATA_WAIT;
        }
        return device == DeviceCoverage.KERNELS || device == DeviceCoverage.UNKNOWN_EVENTS
                ? new Advice(
                        "Look for copies, synchronisation or other work on the host. Faster storage would not help.",
                        WATCH)
                : new Advice(
                        "Record a trace with GPU events before you change anything: part of the step is unexplained.",
                        TRACE);
    }

    private boolean isRecorded(Metric phase) {
        return mainRun.get(phase) != null;
    }
}
