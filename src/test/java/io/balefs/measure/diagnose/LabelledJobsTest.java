package io.balefs.measure.diagnose;

import static io.balefs.measure.diagnose.DescribedJob.mainThread;
import static io.balefs.measure.diagnose.DescribedJob.workers;
import static io.balefs.measure.diagnose.Phase.CHECKPOINT;
import static io.balefs.measure.diagnose.Phase.COLLECTIVES;
import static io.balefs.measure.diagnose.Phase.COMPUTE;
import static io.balefs.measure.diagnose.Phase.DATA_WAIT;
import static io.balefs.measure.probe.ThreadActivity.BLOCKED;
import static io.balefs.measure.probe.ThreadActivity.METADATA;
import static io.balefs.measure.probe.ThreadActivity.READING;
import static io.balefs.measure.probe.ThreadActivity.WRITING;
import static io.balefs.measure.report.Metric.FABRIC_BYTES_PER_SECOND;
import static io.balefs.measure.report.Metric.GPU_POWER_WATTS;
import static io.balefs.measure.report.Metric.JOB_CPU_CORES;
import static io.balefs.measure.report.Metric.SM_ACTIVITY_PERCENT;
import static io.balefs.measure.report.Metric.SOURCE_BYTES_PER_SECOND;
import static io.balefs.measure.report.Metric.SOURCE_METADATA_REQUESTS_PER_SECOND;
import static io.balefs.measure.report.Metric.SOURCE_OPENS_PER_SECOND;
import static io.balefs.measure.report.Metric.UTILIZATION_PERCENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.measure.diagnose.DescribedJob.Threads;
import io.balefs.measure.report.Metric;
import io.balefs.util.UserError;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * A table of jobs, each with the verdict that it must get, so that tuning a rule for one job cannot break another. The
 * jobs are made up and model-labelled: a language model described them and chose their verdicts. None was recorded on a
 * cluster.
 *
 * <p>A label is the bottleneck, then the storage pattern if there is one. It ends in a question mark if the finding is
 * not firm, which makes the report's confidence low.
 */
class LabelledJobsTest {
    /** A main thread that launches kernels, and spins while it waits for them. */
    private static final Threads TRAINS = mainThread(READING, 0, 100);

    private static final Threads WAITS_FOR_WORKERS = mainThread(READING, 0, 10);
    private static final Threads STARVED = workers(4, METADATA, 90, 10);
    private static final Threads KEEPING_UP = workers(4, METADATA, 60, 10);
    private static final Threads MOSTLY_RESTING = workers(4, METADATA, 25, 15);
    private static final Threads DECODING = workers(4, READING, 8, 92);

    private static DescribedJob job() {
        return new DescribedJob();
    }

    /** A job whose GPUs all read 100 % utilization, and have these values of another metric. */
    private static DescribedJob readsBusy(Metric metric, double... values) {
        double[] utilization = new double[values.length];
        Arrays.fill(utilization, 100);
        return job().gpus(Map.of(UTILIZATION_PERCENT, utilization, metric, values));
    }

    private static Arguments row(String name, String label, DescribedJob job) {
        return Arguments.of(name, label, job);
    }

    static Stream<Arguments> withoutGpus() {
        return Stream.of(
                row(
                        "the main thread opens small files",
                        "storage metadata",
                        job().then(10, mainThread(METADATA, 60, 20))),
                row(
                        "the main thread streams large files",
                        "storage bandwidth",
                        job().then(10, mainThread(READING, 60, 20))),
                row(
                        "the main thread saves checkpoints",
                        "storage checkpoint",
                        job().then(10, mainThread(WRITING, 25, 75))),
                row(
                        "a model is loaded, and then nothing",
                        "storage model_load",
                        job().then(4, mainThread(READING, 95, 5)).then(8, TRAINS)),
                row(
                        "hidden calls, and few bytes for each open",
                        "storage metadata",
                        job().with(SOURCE_OPENS_PER_SECOND, 1000)
                                .with(SOURCE_BYTES_PER_SECOND, 1e7)
                                .then(10, mainThread(BLOCKED, 60, 20))),
                row("workers do little but wait", "storage metadata?", job().then(10, WAITS_FOR_WORKERS, STARVED)),
                row("workers wait a little", "unknown?", job().then(10, WAITS_FOR_WORKERS, MOSTLY_RESTING)),
                row("workers decode", "compute?", job().then(10, WAITS_FOR_WORKERS, DECODING)),
                row(
                        "the main thread computes far more than it reads",
                        "compute?",
                        job().then(10, mainThread(READING, 20, 80))),
                row(
                        "another user's job seems only to compute",
                        "unknown?",
                        job().with(JOB_CPU_CORES, 0.3).then(10, mainThread(BLOCKED, 0, 30))),
                row("the job sleeps", "unknown?", job().then(10, mainThread(READING, 0, 0))),
                row("the job ends at once", "unknown?", job().then(0.2, mainThread(METADATA, 100, 0))));
    }

    static Stream<Arguments> withOneGpu() {
        return Stream.of(
                row(
                        "it idles while workers wait",
                        "storage metadata",
                        job().gpus(40).then(10, TRAINS, STARVED)),
                row("it idles while workers decode", "input?", job().gpus(40).then(10, TRAINS, DECODING)),
                row("it is busy and workers rest", "compute?", job().gpus(98).then(10, TRAINS, MOSTLY_RESTING)),
                row(
                        "it is busy, the fabric is quiet, and workers wait but keep up",
                        "compute?",
                        job().gpus(98).with(FABRIC_BYTES_PER_SECOND, 0).then(10, TRAINS, KEEPING_UP)),
                row(
                        "the same with an unknown fabric",
                        "unknown?",
                        job().gpus(98).then(10, TRAINS, KEEPING_UP)),
                row(
                        "it reads busy, but workers never rest",
                        "storage metadata?",
                        job().gpus(98).then(10, TRAINS, STARVED)),
                row(
                        "it is at 86 % and the main thread waits",
                        "storage metadata",
                        job().gpus(86).with(FABRIC_BYTES_PER_SECOND, 0).then(10, mainThread(METADATA, 22, 78))),
                row(
                        "it reads busy, but the main thread waits",
                        "storage metadata?",
                        job().gpus(99).then(10, mainThread(METADATA, 40, 60))),
                row(
                        "it idles far longer than the main thread waits",
                        "input?",
                        job().gpus(10).then(10, mainThread(READING, 20, 80))),
                row(
                        "its SM activity shows that it worked through the wait",
                        "compute?",
                        readsBusy(SM_ACTIVITY_PERCENT, 93).then(10, mainThread(READING, 40, 60))),
                row(
                        "the main thread saves while workers keep up",
                        "storage checkpoint",
                        job().gpus(86).then(10, mainThread(WRITING, 22, 78), MOSTLY_RESTING)),
                row(
                        "a background thread saves",
                        "compute?",
                        job().gpus(99).then(10, TRAINS, workers(1, WRITING, 40, 5))),
                row(
                        "the node's other GPUs are unused",
                        "compute?",
                        job().gpus(0, 98, 0, 0).with(FABRIC_BYTES_PER_SECOND, 0).then(10, TRAINS, KEEPING_UP)));
    }

    static Stream<Arguments> withSeveralGpus() {
        Threads training = TRAINS.inRanks(0, 2);
        Threads keepingUp = KEEPING_UP.inRanks(0, 2);
        Threads resting = MOSTLY_RESTING.inRanks(0, 2);
        return Stream.of(
                row(
                        "one idles while all workers wait",
                        "storage metadata",
                        job().gpus(100, 100, 60).then(10, training, keepingUp)),
                row(
                        "one idles while the main threads wait",
                        "storage metadata",
                        job().gpus(100, 100, 60)
                                .then(10, mainThread(METADATA, 74, 20).inRanks(0, 2))),
                row(
                        "one rank of eight is starved",
                        "storage metadata",
                        job().gpus(100, 100, 100, 100, 100, 100, 100, 5)
                                .then(
                                        10,
                                        TRAINS.inRanks(0, 7),
                                        workers(4, METADATA, 22, 15).inRanks(0, 6),
                                        workers(2, METADATA, 90, 10).inRank(7))),
                row(
                        "one rank of eight decodes too slowly",
                        "input?",
                        job().gpus(100, 100, 100, 100, 100, 100, 100, 50)
                                .then(10, TRAINS.inRanks(0, 7), MOSTLY_RESTING.inRanks(0, 6), DECODING.inRank(7))),
                row(
                        "all read busy, and one rank's workers never rest",
                        "storage metadata?",
                        job().gpus(100, 100, 100).then(10, training, MOSTLY_RESTING.inRanks(0, 1), STARVED.inRank(2))),
                row(
                        "all read busy, and workers rest",
                        "compute?",
                        job().gpus(100, 100, 100).then(10, training, resting)),
                row(
                        "all read busy, and nothing else clears the workers",
                        "unknown?",
                        job().gpus(100, 100, 100)
                                .with(FABRIC_BYTES_PER_SECOND, 0)
                                .then(10, training, keepingUp)),
                row(
                        "all have SM activity, and workers keep up",
                        "compute?",
                        readsBusy(SM_ACTIVITY_PERCENT, 70, 72, 69).then(10, training, keepingUp)),
                row(
                        "all have little SM activity",
                        "unknown?",
                        readsBusy(SM_ACTIVITY_PERCENT, 15, 15, 15).then(10, training, resting)),
                row(
                        "one has far less SM activity",
                        "unknown?",
                        readsBusy(SM_ACTIVITY_PERCENT, 80, 80, 45).then(10, training, resting)),
                row(
                        "one draws far less power",
                        "unknown?",
                        readsBusy(GPU_POWER_WATTS, 650, 640, 150).then(10, training, resting)),
                row(
                        "all read busy, and so is the fabric",
                        "unknown?",
                        job().gpus(100, 100, 100)
                                .with(FABRIC_BYTES_PER_SECOND, 5e9)
                                .then(10, training, resting)),
                row(
                        "the fabric is busy, but SM activity leaves no room for waiting",
                        "compute?",
                        readsBusy(SM_ACTIVITY_PERCENT, 90, 92, 91)
                                .with(FABRIC_BYTES_PER_SECOND, 5e9)
                                .then(10, training, keepingUp)));
    }

    /** The first GPU hardly works, and the second is busy with another job. */
    private static DescribedJob besideNeighbour() {
        return job().gpus(Map.of(
                UTILIZATION_PERCENT, new double[] {0.3, 100}, SM_ACTIVITY_PERCENT, new double[] {0.1, 95}));
    }

    static Stream<Arguments> onSharedNodes() {
        return Stream.of(
                row(
                        "the main thread waits beside a neighbour's GPU",
                        "storage metadata?",
                        besideNeighbour().then(10, mainThread(METADATA, 90, 10))),
                row(
                        "workers never rest beside a neighbour's GPU",
                        "storage metadata?",
                        besideNeighbour().then(10, WAITS_FOR_WORKERS, STARVED)),
                row(
                        "workers wait and little runs beside a neighbour's GPU",
                        "unknown?",
                        besideNeighbour().then(10, WAITS_FOR_WORKERS, KEEPING_UP)),
                row(
                        "neighbours saturate every GPU, and the main thread waits",
                        "unknown?",
                        readsBusy(SM_ACTIVITY_PERCENT, 95, 95).then(10, mainThread(METADATA, 90, 10))),
                row(
                        "neighbours saturate every GPU, and workers never rest",
                        "unknown?",
                        readsBusy(SM_ACTIVITY_PERCENT, 95, 95).then(10, WAITS_FOR_WORKERS, STARVED)),
                row(
                        "the saturated GPU is the job's own, and workers keep up",
                        "compute?",
                        besideNeighbour().then(10, TRAINS, KEEPING_UP)));
    }

    private static DescribedJob eightRanks(double utilization, Threads each) {
        double[] gpus = new double[8];
        Arrays.fill(gpus, utilization);
        return job().gpus(gpus).then(20, each.inRanks(0, 7));
    }

    static Stream<Arguments> withRanksThatWaitInTurn() {
        return Stream.of(
                row(
                        "each of eight waits a tenth of the time",
                        "storage metadata?",
                        eightRanks(90, mainThread(METADATA, 10, 90))),
                row(
                        "each of three does",
                        "storage metadata?",
                        job().gpus(90, 90, 90)
                                .then(20, mainThread(METADATA, 10, 90).inRanks(0, 2))),
                row("each of eight writes a little", "compute?", eightRanks(98, mainThread(WRITING, 2, 98))),
                row(
                        "each of eight decodes far longer than it waits",
                        "input?",
                        eightRanks(40, mainThread(READING, 8, 92))));
    }

    static Stream<Arguments> withShutdown() {
        Threads sleeps = mainThread(READING, 0, 0);
        return Stream.of(
                row(
                        "a short teardown follows a busy GPU",
                        "compute?",
                        job().gpus(94).then(11, TRAINS).gpus(0).then(1.5, TRAINS)),
                row(
                        "the teardown ends by writing a log",
                        "compute?",
                        job().gpus(94)
                                .then(11, TRAINS)
                                .gpus(0)
                                .then(1.5, TRAINS)
                                .then(0.1, mainThread(WRITING, 100, 0))),
                row(
                        "a teardown follows saving in the background",
                        "compute?",
                        job().gpus(94)
                                .then(11, TRAINS, workers(1, WRITING, 40, 5))
                                .gpus(0)
                                .then(3, TRAINS)),
                row(
                        "a long idle tail follows a busy GPU",
                        "compute?",
                        job().gpus(94).then(10, TRAINS).gpus(0).then(30, TRAINS)),
                row(
                        "a long idle tail follows starved workers",
                        "storage metadata",
                        job().gpus(40).then(10, TRAINS, STARVED).gpus(0).then(30, sleeps)),
                row(
                        "the main thread saves a final checkpoint, long after the start",
                        "storage checkpoint",
                        job().gpus(0)
                                .then(40, TRAINS)
                                .gpus(94)
                                .then(10, TRAINS)
                                .gpus(0)
                                .then(2, TRAINS)
                                .then(5, mainThread(WRITING, 90, 10))),
                row(
                        "workers save a final checkpoint",
                        "storage checkpoint",
                        job().gpus(94).then(10, TRAINS).gpus(0).then(5, sleeps, workers(2, WRITING, 90, 10))),
                row(
                        "the GPU works in bursts, so its last pause is no shutdown",
                        "input?",
                        job().gpus(98)
                                .then(4, TRAINS)
                                .gpus(0)
                                .then(8, TRAINS)
                                .gpus(98)
                                .then(4, TRAINS)
                                .gpus(0)
                                .then(8, TRAINS)),
                row(
                        "starved workers follow a pause, which is no shutdown",
                        "storage metadata",
                        job().gpus(98)
                                .then(20, TRAINS)
                                .gpus(0)
                                .then(10, TRAINS)
                                .gpus(20)
                                .then(8, TRAINS, STARVED)));
    }

    static Stream<Arguments> withLongStartUp() throws UserError {
        Threads training = TRAINS.inRanks(0, 2);
        Threads[] oneStarved = {training, MOSTLY_RESTING.inRanks(0, 1), STARVED.inRank(2)};
        return Stream.of(
                row(
                        "a starved rank follows",
                        "storage metadata",
                        job().gpus(0, 0, 0)
                                .then(40, training)
                                .gpus(100, 100, 30)
                                .then(10, oneStarved)),
                row(
                        "a starved rank follows, and no GPU is seen",
                        "storage metadata?",
                        job().then(40, training).then(10, oneStarved)),
                row(
                        "a starved rank follows imports from the shared filesystem",
                        "storage metadata?",
                        job().then(30, mainThread(METADATA, 10, 90).inRanks(0, 2))
                                .then(10, oneStarved)),
                row(
                        "a starved rank follows a first batch and a long compilation",
                        "storage metadata",
                        job().gpus(0, 0, 0)
                                .then(2, training, STARVED.inRanks(0, 2))
                                .then(40, training, workers(4, METADATA, 0, 0).inRanks(0, 2))
                                .gpus(100, 100, 30)
                                .then(10, oneStarved)),
                row(
                        "a starved rank follows, and is timed",
                        "storage metadata",
                        job().then(40, training)
                                .then(
                                        10,
                                        training,
                                        workers(4, READING, 20, 70).inRanks(0, 1),
                                        workers(1, METADATA, 90, 10).inRank(2))
                                .timed(10, Map.of(DATA_WAIT, 1.0, COMPUTE, 39.0, COLLECTIVES, 60.0))
                                .timed(10, Map.of(DATA_WAIT, 60.0, COMPUTE, 39.0, COLLECTIVES, 1.0))),
                row(
                        "a main thread that waits follows",
                        "storage metadata",
                        job().gpus(0).then(40, TRAINS).gpus(50).then(10, mainThread(METADATA, 50, 50))),
                row(
                        "a busy GPU follows, with workers that keep up",
                        "compute?",
                        job().gpus(0)
                                .then(40, TRAINS)
                                .gpus(98)
                                .with(FABRIC_BYTES_PER_SECOND, 0)
                                .then(10, TRAINS, KEEPING_UP)),
                row(
                        "it loads a model, and a busy GPU follows",
                        "storage model_load",
                        job().gpus(0)
                                .then(10, mainThread(READING, 90, 10))
                                .gpus(98)
                                .then(20, TRAINS, MOSTLY_RESTING)),
                row(
                        "it lists the dataset, and timed decoding follows",
                        "input",
                        job().gpus(0)
                                .then(20, mainThread(METADATA, 90, 10))
                                .gpus(40)
                                .then(10, TRAINS, DECODING)
                                .timed(10, Map.of(DATA_WAIT, 60.0, COMPUTE, 40.0))),
                row(
                        "it was really training, and a short evaluation follows",
                        "compute?",
                        job().gpus(98).then(45, TRAINS).gpus(40).then(4, TRAINS, STARVED)),
                row(
                        "it was really the whole job, which ends by reading a file",
                        "compute?",
                        job().then(45, TRAINS).then(2, mainThread(READING, 100, 0))));
    }

    static Stream<Arguments> withTimersOrTraces() throws UserError {
        Map<Phase, Double> waitsForData = Map.of(DATA_WAIT, 60.0, COMPUTE, 40.0);
        return Stream.of(
                row("a data wait, not watched", "input?", job().timed(10, waitsForData)),
                row(
                        "a data wait while workers wait",
                        "storage metadata",
                        job().then(10, TRAINS, STARVED).timed(10, waitsForData)),
                row(
                        "the same on GPUs that read busy",
                        "storage metadata",
                        job().gpus(100, 100).then(10, TRAINS, STARVED).timed(10, waitsForData)),
                row(
                        "a data wait while workers decode",
                        "input",
                        job().then(10, TRAINS, DECODING).timed(10, waitsForData)),
                row(
                        "the same in a job with thousands of threads",
                        "input",
                        job().lookedAtEvery(1)
                                .then(200, TRAINS, workers(8, READING, 15, 85))
                                .timed(200, waitsForData)),
                row(
                        "a data wait while every thread rests",
                        "input?",
                        job().then(10, WAITS_FOR_WORKERS, workers(4, READING, 1, 2))
                                .timed(10, waitsForData)),
                row(
                        "no data wait, though workers wait",
                        "compute",
                        job().then(10, TRAINS, STARVED).timed(10, Map.of(DATA_WAIT, 1.0, COMPUTE, 98.0))),
                row(
                        "checkpoints",
                        "storage checkpoint",
                        job().timed(10, Map.of(DATA_WAIT, 2.0, COMPUTE, 68.0, CHECKPOINT, 30.0))),
                row(
                        "exposed collectives",
                        "network",
                        job().traced(Map.of(DATA_WAIT, 1.0, COMPUTE, 60.0, COLLECTIVES, 35.0))),
                row(
                        "kernels fill the step, though workers wait",
                        "compute",
                        job().then(10, TRAINS, KEEPING_UP).traced(Map.of(COMPUTE, 97.0, COLLECTIVES, 0.0))),
                row(
                        "kernels leave gaps while workers wait",
                        "storage metadata?",
                        job().then(10, TRAINS, STARVED).traced(Map.of(COMPUTE, 30.0, COLLECTIVES, 0.0))),
                row(
                        "kernels leave gaps while the host computes",
                        "unknown?",
                        job().then(10, TRAINS).traced(Map.of(COMPUTE, 17.0, COLLECTIVES, 0.0))),
                row(
                        "compute is the larger part, and the data wait is not timed",
                        "unknown?",
                        job().timed(10, Map.of(COMPUTE, 55.0))));
    }

    @ParameterizedTest(name = "{0}: {1}")
    @MethodSource({
        "withoutGpus",
        "withOneGpu",
        "withSeveralGpus",
        "onSharedNodes",
        "withRanksThatWaitInTurn",
        "withLongStartUp",
        "withShutdown",
        "withTimersOrTraces"
    })
    void eachJobGetsItsLabel(String name, String label, DescribedJob job) {
        Finding finding = job.classify(RunLabel.NONE).finding();

        assertThat(finding.bound().key()
                        + (finding.pattern() == null
                                ? ""
                                : " " + finding.pattern().key())
                        + (finding.firm() ? "" : "?"))
                .as("%s. %s", name, finding.sentence())
                .isEqualTo(label);
    }

    @Test
    void theReportNamesTheStartUpAndTheSlowestProcess() {
        RunAnalysis run = job().gpus(0, 0)
                .then(40, TRAINS)
                .gpus(100, 30)
                .then(10, MOSTLY_RESTING, STARVED.inRank(1))
                .classify(RunLabel.NONE);

        assertThat(run.finding().sentence()).contains("slowest process", "after its start-up");
        assertThat(String.join(" ", run.evidence())).contains("The first 40", "any GPU in use were 30.0 % utilization");
    }

    @Test
    void aWarmRunsIdleGpusAreNotBlamedOnTheNetworkWhenItWaitsForStorage() {
        RunAnalysis run = job().gpus(10)
                .with(UTILIZATION_PERCENT, 10)
                .then(10, mainThread(METADATA, 30, 10))
                .classify(new RunLabel(true, false, null));

        assertThat(run.finding().bound()).isEqualTo(Bottleneck.STORAGE);
        assertThat(RunComparisons.among(List.of(run))).isEmpty();
    }

    @Test
    void aWaitIsQuotedWhateverTheGpusRead() {
        assertThat(sentenceOf(readsBusy(SM_ACTIVITY_PERCENT, 95).then(10, mainThread(METADATA, 100, 0))))
                .contains("100.0 %", "another job");
        assertThat(sentenceOf(besideNeighbour().then(10, mainThread(METADATA, 100, 0))))
                .contains("100.0 %", "another job");
        assertThat(sentenceOf(readsBusy(SM_ACTIVITY_PERCENT, 93).then(10, mainThread(READING, 40, 60))))
                .containsPattern("waited for storage [34]\\d");
        assertThat(sentenceOf(eightRanks(90, mainThread(METADATA, 10, 90))))
                .containsPattern("At least one rank.* waited for storage 5\\d");
    }

    private static String sentenceOf(DescribedJob job) {
        return job.classify(RunLabel.NONE).finding().sentence();
    }

    @Test
    void aShutdownIsNamedAndIsNotBlamedOnTheNetwork() {
        RunAnalysis run = job().gpus(94)
                .then(10, TRAINS)
                .gpus(0)
                .then(10, TRAINS)
                .with(UTILIZATION_PERCENT, 47)
                .classify(new RunLabel(true, false, null));

        assertThat(String.join(" ", run.evidence()))
                .contains("The last 10", "were 94.0 % utilization")
                .doesNotContain("start-up");
        assertThat(RunComparisons.among(List.of(run))).isEmpty();
    }

    @Test
    void aColdRunThatWasNeverSeenWaitingHasNoPattern() {
        RunAnalysis cold = job().then(4, TRAINS).classify(new RunLabel(false, null, null));
        RunAnalysis warm = job().then(2, TRAINS).classify(new RunLabel(true, null, null));

        assertThat(RunComparisons.among(List.of(cold, warm)))
                .singleElement()
                .extracting(Finding::pattern)
                .isNull();
    }

    @Test
    void lustresCallsAreNotReportedAsRequests() {
        RunAnalysis run = job().with(SOURCE_METADATA_REQUESTS_PER_SECOND, 900)
                .then(1, STARVED)
                .classify(RunLabel.NONE);

        assertThat(String.join(" ", run.evidence()))
                .contains("900 metadata calls/s")
                .doesNotContain("requests");
    }
}
