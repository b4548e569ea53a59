package io.balefs.measure.experiment;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Writes the summary and the charts of an experiment's report, once the report has its rows. */
record AbSummary(RunBuilder report, ArmVerdict chosen, int jobs, int assumedGpus) {
    private static final int MAX_BARS = 24;

    /** {@code hours} is a sentence about the hours that were returned. */
    void write(String hours) {
        boolean undecided = chosen.advice == ArmVerdict.Advice.NOT_ENOUGH_DATA && !chosen.isNegligible();
        Tone tone =
                switch (chosen.advice) {
                    case ROLL_FORWARD -> Tone.GOOD;
                    case ROLL_BACK -> Tone.BAD;
                    case NOT_ENOUGH_DATA -> undecided ? Tone.UNSURE : Tone.NEUTRAL;
                };
        String recommendation =
                switch (tone) {
                    case GOOD ->
                        "Give the setup called " + chosen.arm
                                + " to more jobs: raise its share in the experiment's file.";
                    case BAD ->
                        "Stop using the setup called " + chosen.arm + ": set its share to 0 in the experiment's file.";
                    case UNSURE ->
                        "Let about " + HumanFormat.count(chosen.moreRunsNeeded()) + " more jobs run before you decide.";
                    case NEUTRAL -> "End the experiment: the setup called " + chosen.arm + " makes no difference.";
                };
        report.summary = new Summary(
                tone,
                recommendation,
                chosen.arm.isEmpty()
                        ? "No treated job has ended yet."
                        : "The setup " + chosen.arm + " was compared with raw, which reads without balefs: "
                                + chosen.reason + ". " + hours,
                (undecided ? "Low. " : "High. ") + "This rests on " + HumanFormat.count(jobs, "job", "jobs") + ". "
                        + Summary.RANGES,
                List.of(sameReport()));
        List<ReportRow> rows = report.cases().stream().limit(MAX_BARS).toList();
        report.chart("GPU utilization, by workload and setup", Metric.UTILIZATION_PERCENT, rows, AbSummary::toneOf);
        report.chart("Run time, by workload and setup", Metric.SECONDS, rows, AbSummary::toneOf);
    }

    /** The command that makes this report again, once more jobs have run. */
    private String sameReport() {
        List<String> words = new ArrayList<>(List.of("ab", "report", report.subject.getOrDefault("results", "DIR")));
        Optional.ofNullable(report.subject.get("experiment")).ifPresent(name -> words.addAll(List.of("--name", name)));
        words.addAll(assumedGpus > 0 ? List.of("--gpus", Integer.toString(assumedGpus)) : List.of());
        return Summary.command(words);
    }

    private static Tone toneOf(ReportRow row) {
        return row.has(Metric.CHANGE_PERCENT)
                ? new Speedup(row.get(Metric.CHANGE_PERCENT).map(longer -> 100 / (100 + longer))).tone()
                : Tone.NEUTRAL;
    }
}
