package io.balefs.measure.bench;

import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What {@code bench ladder} is to run.
 *
 * @param candidates copies of the first source on other storage, by their names
 * @param command the user's training command, or empty for the built-in loader
 * @param accelerators the number for each rank; 0 means the default
 * @param arguments the command's arguments as typed, without those that another run must not repeat
 * @param maxFiles how many files of each source the built-in loader reads
 */
public record LadderPlan(
        List<Source> sources,
        Map<String, String> candidates,
        MountChoices mountChoices,
        List<String> command,
        Workload workload,
        int accelerators,
        int maxFiles,
        RepeatPolicy repeats,
        Goal goal,
        List<String> arguments) {

    /**
     * A directory that the job reads. If {@code pack} is null, a pack is made in {@code scratch} for the ladder alone.
     */
    public record Source(String path, @Nullable String pack, String scratch) {}

    /**
     * The utilization that the user wants, and what is needed to put a price on a gain.
     *
     * @param gpus how many GPUs run this job; 0 for as many as were measured
     */
    public record Goal(
            double targetPercent, int gpus, @Nullable Price price) {}

    List<String> paths() {
        return sources.stream().map(Source::path).toList();
    }
}
