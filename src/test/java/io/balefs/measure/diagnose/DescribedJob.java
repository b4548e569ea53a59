package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSample;
import io.balefs.measure.report.Metric;
import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * A job that is described by what its threads and GPUs do, one stretch of time after another. The description is turned
 * into samples, which go through the same arithmetic as those of a real job. The samples are the same in every run.
 */
final class DescribedJob {
    private static final int THREAD_IDS_PER_RANK = 100;

    private final Random random = new Random(1);
    private final JobHistory history = new JobHistory();
    private final Map<Metric, Double> counters = new EnumMap<>(Metric.class);
    private final ObservedRun run = new ObservedRun();
    private double lookSeconds = 0.025;

    /**
     * Threads that behave alike in each of some ranks. Each waits in {@code activity} and runs for the given
     * percentages of the time, and rests otherwise. A count of 0 stands for the rank's main thread.
     */
    record Threads(int firstRank, int lastRank, int count, ThreadActivity activity, int waitPercent, int runPercent) {
        Threads inRanks(int first, int last) {
            return new Threads(first, last, count, activity, waitPercent, runPercent);
        }

        Threads inRank(int rank) {
            return inRanks(rank, rank);
        }
    }

    static Threads mainThread(ThreadActivity activity, int waitPercent, int runPercent) {
        return new Threads(0, 0, 0, activity, waitPercent, runPercent);
    }

    static Threads workers(int count, ThreadActivity activity, int waitPercent, int runPercent) {
        return new Threads(0, 0, count, activity, waitPercent, runPercent);
    }

    /** Sets each GPU's utilization for the stretches that follow. */
    DescribedJob gpus(double... utilization) {
        return gpus(Map.of(Metric.UTILIZATION_PERCENT, utilization));
    }

    /** Sets the figures of each GPU for the stretches that follow. */
    DescribedJob gpus(Map<Metric, double[]> figures) {
        List<Map<Metric, Double>> gpus = new ArrayList<>();
        figures.forEach((metric, values) -> {
            for (int gpu = 0; gpu < values.length; gpu++) {
                if (gpu == gpus.size()) {
                    gpus.add(new EnumMap<>(Metric.class));
                }
                gpus.get(gpu).put(metric, values[gpu]);
            }
        });
        history.setGpus(gpus);
        return this;
    }

    /** The sampler looks less often at a job that has more threads. */
    DescribedJob lookedAtEvery(double seconds) {
        lookSeconds = seconds;
        return this;
    }

    /** Adds a stretch of time. */
    DescribedJob then(double seconds, Threads... all) {
        for (int look = 0; look < seconds / lookSeconds; look++) {
            List<ThreadSample> samples = new ArrayList<>();
            for (Threads threads : all) {
                for (int rank = threads.firstRank; rank <= threads.lastRank; rank++) {
                    addSamples(threads, rank, samples);
                }
            }
            history.addLook(samples, lookSeconds);
        }
        return this;
    }

    private void addSamples(Threads threads, int rank, List<ThreadSample> samples) {
        long owner = (long) THREAD_IDS_PER_RANK * rank;
        for (int thread = Math.min(1, threads.count); thread <= threads.count; thread++) {
            int draw = random.nextInt(100);
            ThreadActivity activity = draw < threads.waitPercent
                    ? threads.activity
                    : draw < threads.waitPercent + threads.runPercent ? ThreadActivity.RUNNING : ThreadActivity.RESTING;
            samples.add(new ThreadSample(owner + thread, owner, thread == 0, activity, null));
        }
    }

    /** Sets the mean of a counter's rate. */
    DescribedJob with(Metric metric, double value) {
        counters.put(metric, value);
        return this;
    }

    /** Adds the step timers of one more rank, which cover {@code seconds}. */
    DescribedJob timed(double seconds, Map<Phase, Double> percent) throws UserError {
        run.addTimers(new StepTimers.TimedRun(RunLabel.NONE, List.of(breakdown(seconds, percent)), false), "timers");
        return this;
    }

    /** Adds the trace of one more rank, with kernels. */
    DescribedJob traced(Map<Phase, Double> percent) throws UserError {
        return traced(DeviceCoverage.KERNELS, percent);
    }

    DescribedJob traced(DeviceCoverage device, Map<Phase, Double> percent) throws UserError {
        run.addTrace(new TraceReader.Trace(breakdown(1, percent), 0, device), "trace");
        return this;
    }

    private static StepBreakdown breakdown(double seconds, Map<Phase, Double> percent) {
        return new StepBreakdown(StepBreakdown.UNKNOWN_RANK, 20, seconds, percent, 0, List.of());
    }

    RunAnalysis classify(RunLabel label) {
        WatchedPeriod whole = history.whole();
        if (whole.seconds() > 0) {
            counters.put(Metric.SECONDS, whole.seconds());
            JobObservation observation = new JobObservation(counters, whole.threads(), "", "", "lustre", 0, false);
            run.addWatched(history.job(observation));
        }
        return new RunClassifier(label, run).classify();
    }
}
