package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Decides what limits one run, without looking at other runs.
 *
 * <p>A <i>stall</i> is the time that a rank loses to data wait and checkpoints. Ranks synchronise at every step, so
 * when one rank stalls, the others wait for it inside a collective. That wait looks like a slow network. This class
 * counts it as storage time and subtracts it from the exposed collectives.
 */
final class RunClassifier {
    /** If the data wait is not recorded, and this share of the step is unexplained, compute cannot be named. */
    private static final double MAX_UNEXPLAINED_PERCENT = 2 * Finding.MIN_PERCENT;

    private final RunLabel label;
    private final ObservedRun run;
    private final List<StepBreakdown> ranks;
    private final Map<Phase, Double> meanPercent;
    private final @Nullable WatchedJob job;
    private final List<String> evidence = new ArrayList<>();

    RunClassifier(RunLabel label, ObservedRun run) {
        this.label = label;
        this.run = run;
        ranks = run.ranks();
        meanPercent = StepBreakdown.meanPercent(ranks);
        job = run.watched();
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
        if (job != null) {
            evidence.addAll(new WatchSentences(job).all());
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
                job == null ? null : job.observation(),
                run.hasTrace() ? run.device() : null,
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
        Finding watched = watchedFinding();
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
        return workFinding(stalled + exposed, storage != null && network != null);
    }

    /**
     * What watching the job shows, for a run whose data wait is not recorded. Returns null if the job was not watched,
     * or if a trace of its kernels answers the question better.
     */
    private @Nullable Finding watchedFinding() {
        if (job == null || meanPercent.containsKey(Phase.DATA_WAIT)) {
            return null;
        }
        Finding watched =
                new WatchClassifier(job, ranks.isEmpty() ? "--steps or --trace" : "Timing the data wait").finding();
        boolean blamesLoaders =
                watched.bound() == Bottleneck.INPUT || StorageEvidence.isAboutDataset(watched.pattern());
        boolean traceKnowsBetter = run.device() == DeviceCoverage.KERNELS
                && (watched.bound() == Bottleneck.COMPUTE
                        || (blamesLoaders && workingPercent() > 100 - Finding.MIN_PERCENT));
        // The host's busy threads say nothing about a device whose events are unknown.
        boolean deviceIsUnknown =
                run.device() == DeviceCoverage.UNKNOWN_EVENTS && watched.bound() == Bottleneck.COMPUTE;
        return traceKnowsBetter || deviceIsUnknown ? null : watched;
    }

    private double workingPercent() {
        return meanPercent.getOrDefault(Phase.COMPUTE, 0.0) + meanPercent.getOrDefault(Phase.OPTIMIZER, 0.0);
    }

    /**
     * The finding for a run that neither stalls nor collectives hold up, as far as they are recorded.
     *
     * @param lostPercent the share that they take
     * @param bothRecorded whether stalls and collectives were both recorded
     */
    private Finding workFinding(double lostPercent, boolean bothRecorded) {
        double working = workingPercent();
        double unexplained = 100 - working - lostPercent;
        boolean hasDataWait = meanPercent.containsKey(Phase.DATA_WAIT);
        boolean hasCompute = meanPercent.containsKey(Phase.COMPUTE);
        if (hasCompute && working >= 50 && (hasDataWait || unexplained < MAX_UNEXPLAINED_PERCENT)) {
            boolean firm = (bothRecorded && hasDataWait) || unexplained <= Finding.MIN_PERCENT / 2;
            return new Finding(
                    Bottleneck.COMPUTE,
                    null,
                    0,
                    firm,
                    "Compute and the optimizer take " + HumanFormat.percent(working) + " of the step, and "
                            + (firm
                                    ? "neither input nor collectives hold it up."
                                    : "nothing that is recorded holds it up."));
        }
        String share = hasCompute ? HumanFormat.percent(unexplained) : "much";
        String gap = hasDataWait
                ? "The job hardly waits for data, but " + share + " of the step is not accounted for. "
                : "The data wait is not recorded, and " + share + " of the step is not accounted for. ";
        return new Finding(Bottleneck.UNKNOWN, null, 0, false, gap + adviceOnGap(hasDataWait, hasCompute));
    }

    /** Says what would explain the rest of the step, without asking for what the run has already. */
    private String adviceOnGap(boolean hasDataWait, boolean hasCompute) {
        return switch (run.device()) {
            case NONE ->
                hasCompute && !hasDataWait
                        ? "Timing the data wait would show whether the time goes there."
                        : "A trace with GPU events would show where it goes.";
            case KERNELS ->
                hasDataWait
                        ? "The GPU runs no kernel then, so look for copies, synchronisation or other work on the host."
                        : "The GPU runs no kernel then. Wrap the loader in record_function(\"data_wait\") to see whether it waits for data.";
            case UNKNOWN_EVENTS ->
                "The trace has device events that balefs does not know. Step timers (--steps) work with any device.";
        };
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
        Optional<StorageEvidence> cause = loaders(seconds)
                .filter(loaders -> loaders.explainsDataWait(waiting / 100 * seconds, seconds))
                .findFirst();
        if (cause.isPresent()) {
            return new Finding(
                    Bottleneck.STORAGE,
                    cause.get().loaderPattern(),
                    percent,
                    true,
                    waits + ", and its loaders are waiting for storage.");
        }
        if (loaders(seconds)
                .findFirst()
                .filter(StorageEvidence::showsBusyThreads)
                .isPresent()) {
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
                        + (job == null
                                ? ". Nothing here says whether storage or decoding is the cause; watch the job too, with --pid or -- COMMAND."
                                : ". Its loaders were not seen to wait for files or to compute for that long; they may be waiting for a service, or have too little to fetch ahead."));
    }

    /**
     * The sets of threads whose waits may be behind the data wait of steps that took {@code stepsSeconds}: first all
     * the job's threads, then the workers of each rank that mostly wait. The shutdown and the start-up are left out if
     * the steps fit in the time without them.
     */
    private Stream<StorageEvidence> loaders(double stepsSeconds) {
        if (job == null) {
            return Stream.empty();
        }
        JobObservation observation = job.observation();
        WatchedPeriod period = Stream.of(job.training(), job.afterStartUp())
                .filter(part -> part.seconds() >= 0.9 * stepsSeconds)
                .findFirst()
                .orElse(job.whole());
        Stream<ThreadSampler.Summary> starved = period.groups().stream()
                .filter(group -> !group.inline() && group.waitPercent() >= StorageEvidence.MIN_WORKER_WAIT_PERCENT);
        return Stream.concat(Stream.of(period.threads()), starved)
                .map(threads -> new StorageEvidence(observation, threads));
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
