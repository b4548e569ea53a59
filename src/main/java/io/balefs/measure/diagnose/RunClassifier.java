package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Reads one run by itself. */
final class RunClassifier {
    private static final double MIN = Finding.MIN_PERCENT;

    private final RunLabel label;
    private final Observations.Run run;
    private final List<StepBreakdown> ranks;
    private final Map<Phase, Double> mean;
    private final @Nullable StorageEvidence signs;
    private final List<String> evidence = new ArrayList<>();

    RunClassifier(RunLabel label, Observations.Run run) {
        this.label = label;
        this.run = run;
        ranks = run.ranks();
        mean = StepBreakdown.mean(ranks);
        signs = run.watched == null ? null : new StorageEvidence(run.watched);
    }

    RunAnalysis reading() {
        Double storage =
                mean.containsKey(Phase.DATA_WAIT) || mean.containsKey(Phase.CHECKPOINT) ? slowestStall() : null;
        Double exposed = mean.get(Phase.COLLECTIVES);
        double peersWait = storage == null ? 0 : storage - average(StepBreakdown::stallPercent);
        Double network = exposed == null ? null : Math.max(0, exposed - peersWait);
        StepBreakdown starved = starved();
        if (starved != null) {
            evidence.add("Rank " + starved.rank() + " is starved of data: it waits "
                    + HumanFormat.percent(starved.starvedPercent()) + " of its time, against "
                    + HumanFormat.percent(least(StepBreakdown::starvedPercent))
                    + " on the best rank. Its peers wait for it in collectives, which is no fault of the network.");
        } else if (peersWait >= MIN / 2) {
            evidence.add("Ranks stall at different times, so " + HumanFormat.percent(peersWait)
                    + " of the step is peers waiting for the slowest, which is no fault of the network.");
        }
        if (run.worldSize > ranks.size() && exposed != null && exposed >= MIN) {
            evidence.add("Only " + ranks.size() + " of " + run.worldSize
                    + " ranks are recorded. Exposed collectives include waiting for slow ranks among the others.");
        }
        Finding finding = find(storage, network);
        if (signs != null) {
            evidence.addAll(signs.evidence());
        }
        List<RunAnalysis.Rank> each = ranks.stream()
                .map(rank -> new RunAnalysis.Rank(rank.rank(), rank.figures()))
                .toList();
        return new RunAnalysis(
                label,
                run.firstEpoch,
                ranks.stream().mapToLong(StepBreakdown::steps).max().orElse(0),
                Metric.merge(each.stream().map(RunAnalysis.Rank::figures).toList()),
                each,
                storage,
                network,
                starved == null ? null : starved.rank(),
                run.watched,
                finding,
                evidence);
    }

    /** Ranks meet at every step, so each step loses what its slowest rank does. */
    private double slowestStall() {
        double worst =
                ranks.stream().mapToDouble(StepBreakdown::stallPercent).max().orElse(0);
        int steps = ranks.get(0).stalls().size();
        if (ranks.size() == 1
                || steps == 0
                || ranks.stream().anyMatch(rank -> rank.stalls().size() != steps)) {
            return worst;
        }
        double seconds = IntStream.range(0, steps)
                .mapToDouble(step -> ranks.stream()
                        .mapToDouble(rank -> rank.stalls().get(step))
                        .max()
                        .orElse(0))
                .sum();
        return Math.min(100, Math.max(worst, 100 * seconds / average(StepBreakdown::seconds)));
    }

    private @Nullable StepBreakdown starved() {
        double best = least(StepBreakdown::starvedPercent);
        return ranks.stream()
                .max(Comparator.comparingDouble(StepBreakdown::starvedPercent))
                .filter(worst -> worst.starvedPercent() >= Math.max(best + MIN, 2 * best))
                .orElse(null);
    }

    private Finding find(@Nullable Double storage, @Nullable Double network) {
        double stalled = storage == null ? 0 : storage;
        double exposed = network == null ? 0 : network;
        Finding watched = signs == null || mean.containsKey(Phase.DATA_WAIT) ? null : signs.alone();
        if (watched != null
                && watched.bound() == Bottleneck.STORAGE
                && watched.percent() > Math.max(stalled, exposed)) {
            return watched;
        }
        if (stalled >= MIN && stalled >= exposed) {
            return stall(stalled);
        }
        if (exposed >= MIN) {
            boolean recorded = mean.containsKey(Phase.DATA_WAIT);
            return new Finding(
                    Bottleneck.NETWORK,
                    null,
                    exposed,
                    recorded,
                    "Collectives that nothing overlaps take " + HumanFormat.percent(exposed) + " of the step"
                            + (recorded ? "." : ", as far as it is recorded."));
        }
        if (watched != null && (ranks.isEmpty() || watched.bound() != Bottleneck.UNKNOWN)) {
            return watched;
        }
        double working = mean.getOrDefault(Phase.COMPUTE, 0.0) + mean.getOrDefault(Phase.OPTIMIZER, 0.0);
        if (mean.containsKey(Phase.COMPUTE) && working >= 50) {
            return new Finding(
                    Bottleneck.COMPUTE,
                    null,
                    0,
                    (storage != null && network != null) || working + stalled + exposed >= 100 - MIN / 2,
                    "Compute and the optimizer take " + HumanFormat.percent(working)
                            + " of the step, and neither input nor collectives hold it up.");
        }
        return new Finding(
                Bottleneck.UNKNOWN,
                null,
                0,
                false,
                (mean.containsKey(Phase.DATA_WAIT) ? "The job hardly waits for data, but most" : "Most")
                        + " of the step is not accounted for. A trace with GPU events would show where it goes.");
    }

    private Finding stall(double percent) {
        double waiting =
                ranks.stream().mapToDouble(StepBreakdown::starvedPercent).max().orElse(0);
        double saving = ranks.stream()
                .mapToDouble(rank -> rank.of(Phase.CHECKPOINT))
                .max()
                .orElse(0);
        if (saving > waiting) {
            return new Finding(
                    Bottleneck.STORAGE,
                    StoragePattern.CHECKPOINT,
                    percent,
                    true,
                    "Saving checkpoints takes " + HumanFormat.percent(saving) + " of the time.");
        }
        String waits = "The job waits for data " + HumanFormat.percent(percent - saving) + " of the time";
        double seconds = average(StepBreakdown::seconds);
        if (signs != null && signs.explainDataWait(waiting / 100 * seconds, seconds)) {
            return new Finding(
                    Bottleneck.STORAGE,
                    signs.loaderPattern(),
                    percent,
                    true,
                    waits + ", and its loaders are waiting for storage.");
        }
        if (signs != null && signs.showBusyThreads()) {
            return new Finding(
                    Bottleneck.INPUT,
                    null,
                    percent,
                    true,
                    waits
                            + ", but its loaders are computing. Decoding is the limit, and faster storage would not help: add workers or cores, or decode on the GPU.");
        }
        return new Finding(
                Bottleneck.INPUT,
                null,
                percent,
                false,
                waits
                        + (signs == null
                                ? ". Nothing here says whether storage or decoding is the cause; watch the job too, with --pid or -- COMMAND."
                                : ". Its loaders were not seen to wait for files or to compute for that long; they may be waiting for a service, or have too little to fetch ahead."));
    }

    private double average(ToDoubleFunction<StepBreakdown> figure) {
        return ranks.stream().mapToDouble(figure).average().orElse(0);
    }

    private double least(ToDoubleFunction<StepBreakdown> figure) {
        return ranks.stream()
                .filter(rank -> rank.percent().containsKey(Phase.DATA_WAIT))
                .mapToDouble(figure)
                .min()
                .orElse(0);
    }
}
