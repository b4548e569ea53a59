package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.Comparator;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Decides what limits a watched job for which no trace or timer recorded the data wait. The thresholds are rules of
 * thumb, and LabelledJobsTest has a job for each rule.
 *
 * <p>The question is which waits hold the job up. A main thread's do, because training stops meanwhile. Workers fetch
 * ahead, so their waits do only if they fall behind. Workers that keep up fill their queue and then rest. So workers
 * are behind if a GPU idles, or if they never rest. GPUs that read busy clear no wait by themselves, because a GPU that
 * waits in a collective reads busy too.
 */
final class WatchClassifier {
    /** When the main thread waits, training stops, so a much smaller share matters than for workers. */
    private static final double MIN_MAIN_THREAD_WAIT_PERCENT = 15;

    private static final double BUSY_FABRIC_BYTES_PER_SECOND = 100e6;

    private final WatchedJob job;
    private final WatchedPeriod training;
    private final String nextStep;

    /** {@code nextStep} names what the user can record to settle a doubt, as the subject of a sentence. */
    WatchClassifier(WatchedJob job, String nextStep) {
        this.job = job;
        this.nextStep = nextStep;
        training = job.training();
    }

    Finding finding() {
        if (!job.whole().threads().hasEnoughLooks()) {
            return unknown("The job ended too soon to tell; watch it for some seconds at least.");
        }
        // Before training, only a main thread's waits count. The GPUs are idle then whether or not workers keep up.
        return longestHoldUp(training, candidates(training))
                .or(() -> longestHoldUp(job.whole(), candidates(job.whole()).filter(ThreadSampler.Summary::inline)))
                .orElseGet(this::withoutStorage);
    }

    private static Stream<ThreadSampler.Summary> candidates(WatchedPeriod period) {
        return Stream.concat(Stream.of(period.threads()), period.groups().stream())
                .filter(ThreadSampler.Summary::hasEnoughLooks);
    }

    private Optional<Finding> longestHoldUp(WatchedPeriod period, Stream<ThreadSampler.Summary> candidates) {
        return candidates
                .filter(threads -> holdsUp(threads, period))
                .max(Comparator.comparingDouble(ThreadSampler.Summary::waitPercent))
                .map(threads -> storage(threads, period));
    }

    private boolean holdsUp(ThreadSampler.Summary threads, WatchedPeriod period) {
        StoragePattern pattern = pattern(threads);
        double waiting = threads.waitPercent();
        GpuEvidence.State gpus = period.gpus().state();
        double needed = threads.inline() || pattern == StoragePattern.CHECKPOINT
                ? MIN_MAIN_THREAD_WAIT_PERCENT
                : StorageEvidence.MIN_WORKER_WAIT_PERCENT;
        // If the job mostly computes on the host, and the wait explains little of the GPUs' idle time, that computing
        // is
        // the limit. Checkpoints and loading a model are different, because they come on top of training.
        boolean outweighed = StorageEvidence.isAboutDataset(pattern)
                && period.threads().runPercent() > 2 * waiting
                && (gpus == GpuEvidence.State.UNKNOWN || period.gpus().idlePercent() > 2 * waiting);
        if (waiting < needed || outweighed) {
            return false;
        }
        return switch (gpus) {
            case UNKNOWN, IDLE -> true;
            case MAY_BE_WAITING, READ_BUSY, WORKING -> threads.inline() || restPercent(threads) < Finding.MIN_PERCENT;
            case SATURATED -> false;
        };
    }

    /** The share of their time in which threads that use storage neither wait for it nor run. */
    private static double restPercent(ThreadSampler.Summary threads) {
        return 100 - 100 * threads.waitPercent() / threads.activeWaitPercent();
    }

    private @Nullable StoragePattern pattern(ThreadSampler.Summary threads) {
        return new StorageEvidence(job.observation(), threads).pattern(true);
    }

    private Finding storage(ThreadSampler.Summary threads, WatchedPeriod period) {
        boolean afterStartUp = period.equals(training) && job.startUpSeconds() > 0;
        boolean hasGpus = period.gpus().state() != GpuEvidence.State.UNKNOWN;
        boolean gpusIdle = period.gpus().idlePercent() >= Finding.MIN_PERCENT;
        boolean oneOfSeveral = period.groups().stream()
                                .filter(group -> group.inline() == threads.inline())
                                .count()
                        > 1
                && threads.waitPercent() >= period.threads().waitPercent() + Finding.MIN_PERCENT;
        String who = threads.inline() ? "main thread" : "workers";
        return new Finding(
                Bottleneck.STORAGE,
                pattern(threads),
                threads.waitPercent(),
                hasGpus ? gpusIdle : threads.inline() && !afterStartUp,
                (oneOfSeveral ? "The " + who + " of the job's slowest process" : "The job's " + who)
                        + " waited for storage " + HumanFormat.percent(threads.waitPercent()) + " of the time"
                        + (afterStartUp ? " after its start-up." : ".")
                        + (hasGpus && !gpusIdle
                                ? " The GPUs read busy, but so does one that waits in a collective. " + nextStep
                                        + " would show how much of the wait they lose."
                                : ""));
    }

    private Finding withoutStorage() {
        if (job.observation().belongsToAnotherUser()) {
            return unknown("The job is another user's, so most of its waits cannot be seen; watch it as that user.");
        }
        double waiting = candidates(training)
                .mapToDouble(ThreadSampler.Summary::waitPercent)
                .max()
                .orElse(0);
        GpuEvidence gpus = training.gpus();
        Double fabric = job.observation().get(Metric.FABRIC_BYTES_PER_SECOND);
        boolean fabricIsBusy = fabric != null && fabric > BUSY_FABRIC_BYTES_PER_SECOND;
        boolean mayHavePeers = gpus.count() > 1 || fabric == null;
        return switch (gpus.state()) {
            case UNKNOWN, IDLE -> withoutBusyGpus(waiting);
            case SATURATED -> busyGpus("");
            case WORKING -> fabricIsBusy ? doubtfulGpus(waiting) : busyGpus("");
            case READ_BUSY ->
                fabricIsBusy || (mayHavePeers && waiting >= StorageEvidence.MIN_WORKER_WAIT_PERCENT)
                        ? doubtfulGpus(waiting)
                        : busyGpus(mayHavePeers ? " Any time that they wait in collectives reads as busy too." : "");
            case MAY_BE_WAITING -> fabricIsBusy || mayHavePeers ? doubtfulGpus(waiting) : busyGpus("");
        };
    }

    private static Finding busyGpus(String caveat) {
        return new Finding(
                Bottleneck.COMPUTE, null, 0, false, "The GPUs were busy, and storage did not hold them up." + caveat);
    }

    private Finding doubtfulGpus(double waiting) {
        return unknown((waiting >= MIN_MAIN_THREAD_WAIT_PERCENT ? mayHaveKeptUp(waiting) + " " : "")
                + "The GPUs read busy, but so does one that waits in a collective; a --trace tells them apart.");
    }

    private Finding withoutBusyGpus(double waiting) {
        if (!new StorageEvidence(job.observation(), training.threads()).showsBusyThreads()) {
            return unknown((waiting >= MIN_MAIN_THREAD_WAIT_PERCENT
                            ? mayHaveKeptUp(waiting)
                            : "The job hardly waited for storage or computed.")
                    + " " + nextStep + " would show what it waits for.");
        }
        if (training.gpus().state() == GpuEvidence.State.UNKNOWN) {
            return new Finding(
                    Bottleneck.COMPUTE,
                    null,
                    0,
                    false,
                    "The job's threads were computing, not waiting for storage. " + nextStep
                            + " would tell decoding from training.");
        }
        return new Finding(
                Bottleneck.INPUT,
                null,
                training.gpus().idlePercent(),
                false,
                "A GPU idled while the job's threads were computing, not waiting for storage: decoding or other host work is the limit.");
    }

    private static String mayHaveKeptUp(double waiting) {
        return "The job's workers waited for storage " + HumanFormat.percent(waiting)
                + " of the time, and may have kept up.";
    }

    private static Finding unknown(String sentence) {
        return new Finding(Bottleneck.UNKNOWN, null, 0, false, sentence);
    }
}
