package io.balefs.measure.diagnose;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Illustrations;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Tone;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Adds the charts of a diagnosis to its report. What the finding blames is drawn in {@code tone}. */
record DiagnosisCharts(RunBuilder report, Finding finding, Tone tone) {
    /** Adds the watched job's timeline, a chart of each GPU, and one of where a step's time goes. */
    void add(RunAnalysis run) {
        for (ReportRow row : report.cases()) {
            if (!row.timeline().isEmpty()) {
                report.plot("the job", tone, row);
                addGpus(row);
            }
        }
        addPhases(run);
    }

    private void addGpus(ReportRow row) {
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

    private void addPhases(RunAnalysis run) {
        List<Illustrations.Bar> phases = Stream.concat(
                        Arrays.stream(Phase.values()).map(phase -> phase.metric), Stream.of(Metric.IDLE_PERCENT))
                .flatMap(
                        metric -> bar(metric.label(), run.get(metric), isBlamed(metric) ? tone : Tone.NEUTRAL).stream())
                .toList();
        if (!phases.isEmpty()) {
            report.barCharts.add(new Illustrations.BarChart(
                    "Where the time of a step goes",
                    "The mean over the ranks"
                            + (run.label().equals(RunLabel.NONE)
                                    ? "."
                                    : ", in the run that is labelled " + run.label() + "."),
                    Metric.COMPUTE_PERCENT,
                    phases));
        }
    }

    private static Optional<Illustrations.Bar> bar(String name, @Nullable Double percent, Tone tone) {
        return Optional.ofNullable(percent)
                .map(value -> new Illustrations.Bar(name, tone, Estimate.exactly(value), ""));
    }

    private boolean isBlamed(Metric phase) {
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
