package io.balefs.measure.bench;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.util.HumanFormat;
import org.jspecify.annotations.Nullable;

/**
 * Extrapolates a rung's gain to GPU hours and money a day, if there is enough evidence. The hours are those that the
 * GPUs would no longer need for the work that they now do in a day.
 *
 * @param measuredGpus the GPUs that the trials used; 0 if none was seen
 */
record Savings(LadderPlan.Goal goal, int measuredGpus, Dataset.Size dataset) {
    private static final int HOURS_PER_DAY = 24;

    /** In less time, filling and draining the loader's queue is a large part of a trial. */
    private static final double MIN_RAW_SECONDS = 10;

    /** A faster rung's trial is shorter, but must still span several of the sampler's intervals. */
    private static final double MIN_RUNG_SECONDS = 2;

    // A dataset below both of these fits in the caches of any client and server, so it says nothing of a large one.
    private static final int MIN_FILES = 1000;
    private static final long MIN_BYTES = 1L << 30;

    private int gpus() {
        return goal.gpus() > 0 ? goal.gpus() : measuredGpus;
    }

    /** Adds the findings for a rung that is faster than raw, and returns the sentence that states them. */
    String write(RungChoice choice, ReportRow rung, RunBuilder report) {
        String doubt = whyNotExtrapolated(choice, rung, report);
        if (!doubt.isEmpty()) {
            writeUnknown(doubt, report);
            return "No GPU hours are given, because " + doubt + ".";
        }
        if (gpus() == 0) {
            return "No GPU was seen at work, so give --gpus to see the GPU hours that this returns.";
        }
        Estimate hours = choice.overRaw(rung).ratio().map(times -> HOURS_PER_DAY * gpus() * (1 - 1 / times));
        putFindings(hours, report);
        report.note(
                "GPU hours a day are 24 × GPUs × (1 − raw's speed ÷ the rung's speed), from the cold trials. They assume that the GPUs run this job all day"
                        + (gpus() == measuredGpus
                                ? "."
                                : ", and that the gain on " + gpus() + " GPUs is the one that was measured"
                                        + (measuredGpus == 0 ? "." : " on " + measuredGpus + ".")));
        Price price = goal.price();
        return "If " + HumanFormat.count(gpus(), "GPU runs", "GPUs run") + " this job all day, that returns "
                + HumanFormat.number(hours.mean())
                + " GPU hours a day (" + hours.formatInterval(HumanFormat::number) + ")"
                + (price == null
                        ? "."
                        : ", worth " + price.formatCostOf(hours.mean()) + " a day ("
                                + hours.formatInterval(price::formatCostOf) + ") at " + price.formatAmount()
                                + " a GPU hour.");
    }

    /** Adds the findings for staying on the raw path, which returns exactly nothing. */
    void writeNone(RunBuilder report) {
        putFindings(new Estimate(0, 0.0, 0.0), report);
    }

    /** Adds the findings for trials that allow no figure. {@code reason} is a clause. */
    void writeUnknown(String reason, RunBuilder report) {
        putFindings(null, report);
        report.findings.put("not_extrapolated", reason);
    }

    private String whyNotExtrapolated(RungChoice choice, ReportRow rung, RunBuilder report) {
        if (dataset.files() < MIN_FILES && dataset.bytes() < MIN_BYTES) {
            return "the dataset is too small to extrapolate from: it has "
                    + HumanFormat.count(dataset.files(), "file", "files") + ", and needs "
                    + HumanFormat.count(MIN_FILES) + " files or 1 GiB";
        }
        if (steadySeconds(choice.raw()) < MIN_RAW_SECONDS || steadySeconds(rung) < MIN_RUNG_SECONDS) {
            return "the trials are too short to extrapolate from: they read for "
                    + HumanFormat.seconds(steadySeconds(choice.raw()))
                    + " on raw and " + HumanFormat.seconds(steadySeconds(rung)) + " on " + rung.name() + ", and need "
                    + HumanFormat.seconds(MIN_RAW_SECONDS) + " and " + HumanFormat.seconds(MIN_RUNG_SECONDS);
        }
        if (report.isInDoubt()) {
            return "the trials are not sound enough to extrapolate from";
        }
        return choice.overRaw(rung).ratio().hasInterval() ? "" : "one trial is too few to extrapolate from";
    }

    private static double steadySeconds(ReportRow row) {
        return row.mean(Metric.STEADY_SECONDS);
    }

    private void putFindings(@Nullable Estimate hours, RunBuilder report) {
        Price price = goal.price();
        if (gpus() > 0) {
            put("gpu_hours_returned_per_day", hours, report);
            if (price != null) {
                put("money_returned_per_day", hours == null ? null : hours.map(each -> each * price.amount()), report);
                report.findings.put("currency", price.currency());
            }
        }
    }

    private static void put(String key, @Nullable Estimate figure, RunBuilder report) {
        report.findings.put(key, figure == null ? null : figure.mean());
        report.findings.put(key + "_low", figure == null ? null : figure.low());
        report.findings.put(key + "_high", figure == null ? null : figure.high());
    }
}
