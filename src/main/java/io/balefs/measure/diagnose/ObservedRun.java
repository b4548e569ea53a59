package io.balefs.measure.diagnose;

import io.balefs.util.UserError;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Everything that is known about one run of a job: its traces, its step timers and what was seen while it ran. */
final class ObservedRun {
    private final Map<Integer, StepBreakdown> tracedRanks = new TreeMap<>();
    private final Map<Integer, StepBreakdown> timedRanks = new TreeMap<>();
    private @Nullable WatchedJob watched;
    private boolean firstEpoch;
    private int worldSize;
    private DeviceCoverage device = DeviceCoverage.NONE;

    void addTrace(TraceReader.Trace trace, String path) throws UserError {
        worldSize = Math.max(worldSize, trace.worldSize());
        if (device != DeviceCoverage.UNKNOWN_EVENTS && trace.device() != DeviceCoverage.NONE) {
            device = trace.device();
        }
        put(tracedRanks, trace.breakdown(), path);
    }

    void addTimers(StepTimers.TimedRun timed, String path) throws UserError {
        firstEpoch |= timed.firstEpoch();
        for (StepBreakdown breakdown : timed.ranks()) {
            put(timedRanks, breakdown, path);
        }
    }

    void addWatched(WatchedJob job) {
        watched = job;
    }

    /** A breakdown that names no rank gets the lowest number that is free. */
    private static void put(Map<Integer, StepBreakdown> ranks, StepBreakdown breakdown, String path) throws UserError {
        int rank = breakdown.namesRank()
                ? breakdown.rank()
                : IntStream.iterate(0, next -> next + 1)
                        .filter(next -> !ranks.containsKey(next))
                        .findFirst()
                        .orElseThrow();
        if (ranks.putIfAbsent(rank, breakdown.withRank(rank)) != null) {
            throw new UserError(path + " is a second record of rank " + rank
                    + ". Give one for each rank, or label the runs, as in cold=FILE warm=FILE.");
        }
    }

    /**
     * One breakdown for each rank. They come from the traces or from the step timers, whichever cover more ranks, and
     * the other source supplies the phases that they lack.
     */
    List<StepBreakdown> ranks() {
        boolean preferTimers = timedRanks.size() > tracedRanks.size();
        Map<Integer, StepBreakdown> main = preferTimers ? timedRanks : tracedRanks;
        Map<Integer, StepBreakdown> other = preferTimers ? tracedRanks : timedRanks;
        Map<Phase, Double> otherMean = StepBreakdown.meanPercent(List.copyOf(other.values()));
        return main.values().stream()
                .map(breakdown -> breakdown.completedBy(Optional.ofNullable(other.get(breakdown.rank()))
                        .map(StepBreakdown::percent)
                        .orElse(otherMean)))
                .toList();
    }

    /** Null if the run was not watched. */
    @Nullable
    WatchedJob watched() {
        return watched;
    }

    boolean hasTrace() {
        return !tracedRanks.isEmpty();
    }

    DeviceCoverage device() {
        return device;
    }

    /** Whether a step-timer file covers only the first epoch, in which caches are cold. */
    boolean firstEpoch() {
        return firstEpoch;
    }

    /** The number of ranks that the traces say the job has, or 0 if no trace says. */
    int worldSize() {
        return worldSize;
    }
}
