package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.Comparator;
import java.util.List;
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
 * waits in a collective reads busy too, and so does one that runs another job.
 */
final class WatchClassifier {
    /** When the main thread waits, training stops, so a much smaller share matters than for workers. */
    private static final double MIN_MAIN_THREAD_WAIT_PERCENT = 15;

    /** Ranks that each wait less than this are taken to do so a little in every step, where the waits overlap. */
    private static final double MIN_RANK_WAIT_PERCENT = 5;

    /** A wait that no reading of the GPUs can clear. */
    private static final double LARGE_WAIT_PERCENT = 50;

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
                .or(this::ranksWaitingInTurn)
                .or(() -> longestHoldUp(
                        job.afterStartUp(), candidates(job.afterStartUp()).filter(this::delaysShutdown)))
                .or(() -> longestHoldUp(job.whole(), candidates(job.whole()).filter(ThreadSampler.Summary::inline)))
                .orElseGet(this::withoutStorage);
    }

    /** Ranks wait for each other at every step, so waits that fall at different times add up. */
    private Optional<Finding> ranksWaitingInTurn() {
        ThreadSampler.Summary anyRank = training.anyRank();
        double slowest = longestWait(training.groups().stream().filter(ThreadSampler.Summary::inline));
        // A GPU idles only while its own rank waits, so the slowest rank's wait must explain the idle time.
        boolean idleForOtherReasons =
                training.gpus().state() == GpuEvidence.State.IDLE && isOutweighed(slowest, pattern(anyRank), training);
        if (slowest < MIN_RANK_WAIT_PERCENT || idleForOtherReasons || !holdsUp(anyRank, training)) {
            return Optional.empty();
        }
        return Optional.of(new Finding(
                Bottleneck.STORAGE,
                pattern(anyRank),
                anyRank.waitPercent(),
                false,
                waited(anyRank) + ", though none for more than " + HumanFormat.percent(slowest)
                        + ". Ranks wait for each other at every step, so such waits can add up. " + nextStep
                        + " would show how much the job loses."));
    }

    /** Whether the threads' waits count after training: a main thread's do, and those of a final checkpoint. */
    private boolean delaysShutdown(ThreadSampler.Summary threads) {
        double writingSeconds = job.afterStartUp().threads().seconds(ThreadActivity.WRITING)
                - training.threads().seconds(ThreadActivity.WRITING);
        return threads.inline()
                || (pattern(threads) == StoragePattern.CHECKPOINT
                        && 100 * writingSeconds
                                >= Finding.MIN_PERCENT * job.afterStartUp().seconds());
    }

    private static double longestWait(Stream<ThreadSampler.Summary> candidates) {
        return candidates.mapToDouble(ThreadSampler.Summary::waitPercent).max().orElse(0);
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
        double needed = threads.inline() || pattern == StoragePattern.CHECKPOINT
                ? MIN_MAIN_THREAD_WAIT_PERCENT
                : StorageEvidence.MIN_WORKER_WAIT_PERCENT;
        if (waiting < needed || isOutweighed(waiting, pattern, period)) {
            return false;
        }
        return switch (period.gpus().state()) {
            case UNKNOWN, IDLE -> true;
            case MAY_BE_WAITING, READ_BUSY, WORKING -> !keepsUp(threads);
            case SATURATED -> false;
        };
    }

    /**
     * Whether the job mostly computes on the host, and the wait explains little of the GPUs' idle time. That computing
     * is then the limit. Checkpoints and loading a model are never outweighed, because they come on top of training.
     */
    private static boolean isOutweighed(double waiting, @Nullable StoragePattern pattern, WatchedPeriod period) {
        return StorageEvidence.isAboutDataset(pattern)
                && period.threads().runPercent() > 2 * waiting
                && (period.gpus().state() == GpuEvidence.State.UNKNOWN
                        || period.gpus().idlePercent() > 2 * waiting);
    }

    /** Whether these are workers that rest, as they do when their queue is full. */
    private static boolean keepsUp(ThreadSampler.Summary threads) {
        return !threads.inline() && restPercent(threads) >= Finding.MIN_PERCENT;
    }

    /** The share of their time in which threads that use storage neither wait for it nor run. */
    private static double restPercent(ThreadSampler.Summary threads) {
        return 100 - 100 * threads.waitPercent() / threads.activeWaitPercent();
    }

    private @Nullable StoragePattern pattern(ThreadSampler.Summary threads) {
        return new StorageEvidence(job.observation(), threads).pattern(true);
    }

    private Finding storage(ThreadSampler.Summary threads, WatchedPeriod period) {
        boolean afterStartUp = !period.equals(job.whole()) && job.startUpSeconds() > 0;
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
                                ? " The GPUs read busy, but so does one that waits in a collective or runs another job. "
                                        + nextStep + " would show how much of the wait they lose."
                                : ""));
    }

    private Finding withoutStorage() {
        if (job.observation().belongsToAnotherUser()) {
            return unknown("The job is another user's, so most of its waits cannot be seen; watch it as that user.");
        }
        double waiting = longestWait(candidates(training));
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

    /** Names compute, unless a large wait speaks against it. A wait that is cleared is quoted all the same. */
    private Finding busyGpus(String caveat) {
        List<ThreadSampler.Summary> waits = Stream.concat(
                        Stream.concat(candidates(training), Stream.of(training.anyRank())),
                        candidates(job.whole()).filter(ThreadSampler.Summary::inline))
                .filter(threads -> threads.waitPercent() >= MIN_MAIN_THREAD_WAIT_PERCENT)
                .sorted(Comparator.comparingDouble(threads -> -threads.waitPercent()))
                .toList();
        // A job that hardly runs gives no sign that the busy GPUs of a partly used node are its own.
        boolean gpusInDoubt = training.gpus().hasUnused() && training.threads().runPercent() < 2 * Finding.MIN_PERCENT;
        for (ThreadSampler.Summary threads : waits) {
            if (threads.waitPercent() >= LARGE_WAIT_PERCENT && (gpusInDoubt || !keepsUp(threads))) {
                return unknown(waited(threads) + ", yet the GPUs were busy. They may be running another job. "
                        + nextStep + " would show how much of the wait the job loses.");
            }
        }
        String verdict = waits.isEmpty()
                ? "The GPUs were busy, and storage did not hold them up."
                : waited(waits.get(0)) + ", but the GPUs were busy, and storage was not seen to hold them up.";
        return new Finding(Bottleneck.COMPUTE, null, 0, false, verdict + caveat);
    }

    /** Says who waited for how long, as a sentence without its full stop. */
    private String waited(ThreadSampler.Summary threads) {
        boolean severalRanks =
                training.groups().stream().filter(ThreadSampler.Summary::inline).count() > 1;
        String who = severalRanks && threads.equals(training.anyRank())
                ? "At least one rank's main thread"
                : threads.inline() ? "The job's main thread" : "The job's workers";
        return who + " waited for storage " + HumanFormat.percent(threads.waitPercent()) + " of the time";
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
