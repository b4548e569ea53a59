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

/**
 * Decides what limits one run, without looking at other runs.
 *
 * <p>A <i>stall</i> is the time that a rank loses to data wait and checkpoints. Ranks synchronise at every step, so
 * when one rank stalls, the others wait for it inside a collective. That wait looks like a slow network. This class
 * counts it as storage time and subtracts it from the exposed collectives.
 */
final class RunClassifier {

    private final RunLabel label;
    private final ObservedRun run;
    private final List<StepBreakdown> ranks;
    private final Map<Phase, Double> meanPercent;
    private final @Nullable StorageEvidence storageEvidence;
    private final List<String> evidence = new ArrayList<>();

    RunClassifier(RunLabel label, ObservedRun run) {
        this.label = label;
        this.run = run;
        ranks = run.ranks();
        meanPercent = StepBreakdown.meanPercent(ranks);
        storageEvidence = run.watched() == null ? null : new StorageEvidence(run.watched());
    }

    RunAnalysis classify() {
        Double storage = meanPercent.containsKey(Phase.DATA_WAIT) || meanPercent.containsKey(Phase.CHECKPOINT)
                ? slowestStallPercent()
                : null;
        Double exposed = meanPercent.get(Phase.COLLECTIVES);
        double peersWait = storage == null ? 0 : storage - average(StepBreakdown::stallPercent);
        Double network = exposed == null ? null : Math.max(0, exposed - peersWait);
        StepBreakdown starved = starvedRank();
        if (starved != null) {
            evidence.add("Rank " + starved.rank() + " is starved of data: it waits "
                    + HumanFormat.percent(starved.starvedPercent()) + " of its time, against "
                    + HumanFormat.percent(minimum(StepBreakdown::starvedPercent))
                    + " on the best rank. Its peers wait for it in collectives, which is no fault of the network.");
        } else if (peersWait >= Finding.MIN_PERCENT / 2) {
            evidence.add("Ranks stall at different times, so " + HumanFormat.percent(peersWait)
                    + " of the step is peers waiting for the slowest, which is no fault of the network.");
        }
        if (run.worldSize() > ranks.size() && exposed != null && exposed >= Finding.MIN_PERCENT) {
            evidence.add("Only " + ranks.size() + " of " + run.worldSize()
                    + " ranks are recorded. Exposed collectives include waiting for slow ranks among the others.");
        }
        Finding finding = mainFinding(storage, network);
        if (storageEvidence != null) {
            evidence.addAll(storageEvidence.evidence());
        }
        List<RunAnalysis.Rank> each = ranks.stream()
                .map(rank -> new RunAnalysis.Rank(rank.rank(), rank.metrics()))
                .toList();
        return new RunAnalysis(
                label,
                run.firstEpoch(),
                ranks.stream().mapToLong(StepBreakdown::steps).max().orElse(0),
                Metric.merge(each.stream().map(RunAnalysis.Rank::figures).toList()),
                each,
                storage,
                network,
                starved == null ? null : starved.rank(),
                run.watched(),
                finding,
                evidence);
    }

    /**
     * The share of the time that stalls cost the job. Each step loses as much as its slowest rank does. If the stalls
     * of single steps are not known for every rank, the total of the worst rank is used.
     */
    private double slowestStallPercent() {
        double worst =
                ranks.stream().mapToDouble(StepBreakdown::stallPercent).max().orElse(0);
        int steps = ranks.get(0).stallSeconds().size();
        if (ranks.size() == 1
                || steps == 0
                || ranks.stream().anyMatch(rank -> rank.stallSeconds().size() != steps)) {
            return worst;
        }
        double seconds = IntStream.range(0, steps)
                .mapToDouble(step -> ranks.stream()
                        .mapToDouble(rank -> rank.stallSeconds().get(step))
                        .max()
                        .orElse(0))
                .sum();
        return Math.min(100, Math.max(worst, 100 * seconds / average(StepBreakdown::seconds)));
    }

    /**
     * The rank that waits longest for data, if it waits at least twice as long as the best rank and at least
     * {@link Finding#MIN_PERCENT} points longer.
     */
    private @Nullable StepBreakdown starvedRank() {
        double best = minimum(StepBreakdown::starvedPercent);
        return ranks.stream()
                .max(Comparator.comparingDouble(StepBreakdown::starvedPercent))
                .filter(worst -> worst.starvedPercent() >= Math.max(best + Finding.MIN_PERCENT, 2 * best))
                .orElse(null);
    }

    private Finding mainFinding(@Nullable Double storage, @Nullable Double network) {
        double stalled = storage == null ? 0 : storage;
        double exposed = network == null ? 0 : network;
        Finding watched = storageEvidence == null || meanPercent.containsKey(Phase.DATA_WAIT)
                ? null
                : storageEvidence.findingWithoutTimers();
        if (watched != null
                && watched.bound() == Bottleneck.STORAGE
                && watched.percent() > Math.max(stalled, exposed)) {
            return watched;
        }
        if (stalled >= Finding.MIN_PERCENT && stalled >= exposed) {
            return stallFinding(stalled);
        }
        if (exposed >= Finding.MIN_PERCENT) {
            boolean recorded = meanPercent.containsKey(Phase.DATA_WAIT);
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
        double working = meanPercent.getOrDefault(Phase.COMPUTE, 0.0) + meanPercent.getOrDefault(Phase.OPTIMIZER, 0.0);
        if (meanPercent.containsKey(Phase.COMPUTE) && working >= 50) {
            return new Finding(
                    Bottleneck.COMPUTE,
                    null,
                    0,
                    (storage != null && network != null)
                            || working + stalled + exposed >= 100 - Finding.MIN_PERCENT / 2,
                    "Compute and the optimizer take " + HumanFormat.percent(working)
                            + " of the step, and neither input nor collectives hold it up.");
        }
        return new Finding(
                Bottleneck.UNKNOWN,
                null,
                0,
                false,
                (meanPercent.containsKey(Phase.DATA_WAIT) ? "The job hardly waits for data, but most" : "Most")
                        + " of the step is not accounted for. A trace with GPU events would show where it goes.");
    }

    /** Tells checkpoints, storage and decoding apart, for a run that is known to stall. */
    private Finding stallFinding(double percent) {
        double waiting =
                ranks.stream().mapToDouble(StepBreakdown::starvedPercent).max().orElse(0);
        double saving = ranks.stream()
                .mapToDouble(rank -> rank.percentOf(Phase.CHECKPOINT))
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
        if (storageEvidence != null && storageEvidence.explainsDataWait(waiting / 100 * seconds, seconds)) {
            return new Finding(
                    Bottleneck.STORAGE,
                    storageEvidence.loaderPattern(),
                    percent,
                    true,
                    waits + ", and its loaders are waiting for storage.");
        }
        if (storageEvidence != null && storageEvidence.showsBusyThreads()) {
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
                        + (storageEvidence == null
                                ? ". Nothing here says whether storage or decoding is the cause; watch the job too, with --pid or -- COMMAND."
                                : ". Its loaders were not seen to wait for files or to compute for that long; they may be waiting for a service, or have too little to fetch ahead."));
    }

    private double average(ToDoubleFunction<StepBreakdown> metric) {
        return ranks.stream().mapToDouble(metric).average().orElse(0);
    }

    /** The minimum over the ranks that recorded a data wait. */
    private double minimum(ToDoubleFunction<StepBreakdown> metric) {
        return ranks.stream()
                .filter(rank -> rank.percent().containsKey(Phase.DATA_WAIT))
                .mapToDouble(metric)
                .min()
                .orElse(0);
    }
}
