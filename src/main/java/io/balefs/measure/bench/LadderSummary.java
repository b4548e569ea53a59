package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Puts a ladder's recommendation into words for a reader who knows nothing of rungs.
 *
 * @param rungs the ladder's rungs, by their names
 * @param warm null if there is no warm trial of the raw path
 */
record LadderSummary(
        RunBuilder report,
        LadderPlan plan,
        Map<String, Rung> rungs,
        Savings savings,
        RungChoice cold,
        @Nullable RungChoice warm) {
    /** A saving in start-up is mentioned if it is this share of the raw path's whole time. */
    private static final double NOTABLE_SHARE = 0.1;

    /** Also adds the findings about GPU hours to the report. */
    Summary choose() {
        ReportRow chosen = cold.chosen().orElse(null);
        if (chosen != null) {
            return takeRung(chosen);
        }
        ReportRow fastest = cold.fastest().orElse(null);
        if (fastest == null) {
            savings.writeUnknown("the command failed on every rung but raw", report);
            return new Summary(
                    Tone.UNSURE,
                    "Find out why the command fails through balefs before you use balefs for it.",
                    "The command worked on the raw path, and failed with every other setup.",
                    "Low. No rung could be measured.",
                    rung(Rung.STAGING).commands(plan));
        }
        String reason = whyNoGain(fastest);
        boolean isClear = cold.isSettled() || (cold.trials() > 1 && (cold.isEnough(cold.raw()) || cold.allAreSlower()));
        if (!isClear || report.isInDoubt()) {
            savings.writeUnknown("the trials do not settle whether there is a gain", report);
            return measureAgain(reason);
        }
        savings.writeNone(report);
        ReportRow warmChoice = warm == null ? null : warm.chosen().orElse(null);
        return warm != null && warmChoice != null ? takeRungForLaterEpochs(warm, warmChoice) : stayOnRaw(reason);
    }

    private Summary measureAgain(String reason) {
        List<String> again = new ArrayList<>(
                List.of("bench", "ladder", "--repeats", Integer.toString(Summary.moreRepeats(cold.trials()))));
        again.addAll(plan.arguments());
        boolean tooFewSteps = report.firstDoubt().endsWith(Training.FEW_STEPS_REMEDY);
        if (tooFewSteps) {
            again.addAll(List.of("--batch", "SMALLER_BATCH", "--compute-time", "ITS_COMPUTE_TIME"));
        }
        String later = warm == null
                ? ""
                : warm.chosen()
                        .map(row -> " In a later epoch, the setup called " + row.name() + " is "
                                + warm.overRaw(row).against("the raw path") + ".")
                        .orElse("");
        return new Summary(
                Tone.UNSURE,
                "Measure again before you change anything: no gain is clear yet.",
                tooFewSteps ? "The trials were too short to show how long the GPUs wait." : reason + later,
                Summary.confidenceOf(cold.trials(), false),
                List.of(Summary.command(again)));
    }

    private Rung rung(String name) {
        return requireNonNull(rungs.get(name));
    }

    private Summary takeRung(ReportRow chosen) {
        String shortfall = chosen.has(Metric.UTILIZATION_PERCENT) && !cold.isEnough(chosen)
                ? " That is still below the target of " + HumanFormat.number(cold.targetPercent()) + " %."
                : "";
        boolean isClear = cold.overRaw(chosen).isSettled();
        return new Summary(
                isClear ? Tone.GOOD : Tone.UNSURE,
                rung(chosen.name()).advice(),
                "With this setup, called " + chosen.name() + ", " + effect(cold, chosen) + "." + shortfall + " "
                        + savings.write(cold, chosen, report),
                isClear && !cold.isSettled()
                        ? "Medium. The gain is clear after " + cold.trials()
                                + " trials of each case, but more trials could change its size or the choice of rung. "
                                + Summary.RANGES
                        : Summary.confidenceOf(cold.trials(), isClear),
                rung(chosen.name()).commands(plan));
    }

    private Summary takeRungForLaterEpochs(RungChoice later, ReportRow chosen) {
        Speedup first = cold.overRaw(cold.rungs().stream()
                .filter(row -> row.name().equals(chosen.name()))
                .findFirst()
                .orElseThrow());
        boolean isClear = later.overRaw(chosen).isSettled();
        return new Summary(
                isClear ? Tone.NEUTRAL : Tone.UNSURE,
                "Change only jobs that read the dataset several times: a first epoch "
                        + (first.isSlower() ? "is slower." : "gains nothing."),
                "With the setup called " + chosen.name() + ", a first epoch is " + first.against("on the raw path")
                        + ". In a later epoch, " + effect(later, chosen)
                        + ", provided that the dataset fits in the node's caches.",
                Summary.confidenceOf(later.trials(), isClear),
                rung(chosen.name()).commands(plan));
    }

    private Summary stayOnRaw(String reason) {
        Rung raw = rung(Rung.RAW);
        String because = cold.allAreSlower()
                ? "Every other setup is slower."
                : cold.isEnough(cold.raw()) ? "The storage keeps the GPUs busy." : "No other setup is faster.";
        Optional<ReportRow> starter = quickestStarter();
        if (starter.isPresent()) {
            return new Summary(
                    Tone.NEUTRAL,
                    "Change only jobs whose start-up matters: training itself gains nothing.",
                    "With the setup called " + starter.get().name() + ", start-up takes "
                            + starter.get().format(Metric.STARTUP_SECONDS) + ", against "
                            + cold.raw().format(Metric.STARTUP_SECONDS) + " on the raw path. " + reason,
                    Summary.confidenceOf(cold.trials(), true),
                    rung(starter.get().name()).commands(plan));
        }
        return new Summary(
                cold.allAreSlower() ? Tone.BAD : Tone.NEUTRAL,
                raw.advice() + " " + because,
                reason,
                Summary.confidenceOf(cold.trials(), true),
                raw.commands(plan));
    }

    /** The rung with the shortest start-up, if that saves much time, as for a job that loads all its data first. */
    private Optional<ReportRow> quickestStarter() {
        ReportRow raw = cold.raw();
        return cold.rungs().stream()
                .filter(row -> raw.has(Metric.STARTUP_SECONDS)
                        && row.has(Metric.STARTUP_SECONDS)
                        && !cold.overRaw(row).isSlower())
                .filter(row -> raw.get(Metric.STARTUP_SECONDS).least()
                                - row.get(Metric.STARTUP_SECONDS).most()
                        > NOTABLE_SHARE * raw.mean(Metric.SECONDS))
                .min(Comparator.comparingDouble(row -> row.mean(Metric.STARTUP_SECONDS)));
    }

    private String whyNoGain(ReportRow fastest) {
        return (cold.raw().has(Metric.UTILIZATION_PERCENT)
                        ? "Without balefs, " + utilizationName() + " is "
                                + cold.raw().format(Metric.UTILIZATION_PERCENT) + ". "
                        : "")
                + "In a first epoch the best other setup, called " + fastest.name() + ", is "
                + cold.overRaw(fastest).against("the raw path") + ".";
    }

    /** The speed of a rung, and its utilization beside raw's. */
    private String effect(RungChoice choice, ReportRow rung) {
        String speed = "the job runs " + choice.overRaw(rung).against("on the raw path");
        return !rung.has(Metric.UTILIZATION_PERCENT) || !choice.raw().has(Metric.UTILIZATION_PERCENT)
                ? speed
                : utilizationName() + " goes from "
                        + HumanFormat.percent(choice.raw().mean(Metric.UTILIZATION_PERCENT)) + " to "
                        + HumanFormat.percent(rung.mean(Metric.UTILIZATION_PERCENT)) + ", and " + speed;
    }

    private String utilizationName() {
        return cold.raw().gpus().isEmpty() && report.isSimulated() ? "simulated GPU utilization" : "GPU utilization";
    }
}
