package io.balefs.measure.experiment;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.measure.report.RunBuilder;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;
import java.util.function.LongFunction;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AbReportTest {
    private static final int EXPERIMENTS = 1000;

    /** Three workloads of very different lengths, whose times scatter by 12 %, and which the arms mix differently. */
    private static List<JobResult> jobs(
            long seed, int count, DoubleUnaryOperator factorOfWorkload, double treatedFailures, String... arms) {
        Random random = new Random(seed);
        List<JobResult> jobs = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            int workload = random.nextInt(3);
            boolean raw = random.nextDouble() < 0.35 + 0.15 * workload;
            double seconds = 3600
                    * Math.pow(5, workload)
                    * Math.exp(0.12 * random.nextGaussian())
                    * (raw ? 1 : factorOfWorkload.applyAsDouble(workload));
            jobs.add(new JobResult(
                    "w" + workload,
                    raw ? "raw" : arms[random.nextInt(arms.length)],
                    raw,
                    seconds,
                    random.nextDouble() < (raw ? 0.05 : treatedFailures),
                    8,
                    Map.of()));
        }
        return jobs;
    }

    private static Map<String, Object> report(List<JobResult> jobs) {
        RunBuilder report = new RunBuilder("ab report");
        new AbReport(jobs, 0, report).write();
        return report.findings;
    }

    private static long count(String recommendation, LongFunction<List<JobResult>> experiment) {
        return LongStream.range(0, EXPERIMENTS)
                .filter(seed -> report(experiment.apply(seed))
                        .get("recommendation")
                        .toString()
                        .startsWith(recommendation))
                .count();
    }

    @ParameterizedTest
    @CsvSource({"12, a", "40, a", "100, a", "100, a b c"})
    void equalArmsSeldomLeadToARecommendation(int size, String arms) {
        long changes = count("roll", seed -> jobs(seed, size, workload -> 1, 0.05, arms.split(" ", -1)));
        System.out.println(
                "no difference, " + size + " jobs, arms " + arms + ": " + changes + " changes in " + EXPERIMENTS);
        assertThat(changes).isLessThanOrEqualTo(EXPERIMENTS / 20);
    }

    @Test
    void aGainIsRolledForwardAndHarmIsRolledBack() {
        long found = count("roll forward", seed -> jobs(seed, 40, workload -> 0.8, 0.05, "a"));
        System.out.println("20 % gain, 40 jobs: found in " + found + " of " + EXPERIMENTS);
        assertThat(found).isGreaterThan(950);
        assertThat(report(jobs(1, 40, workload -> 1.2, 0.05, "a")).get("recommendation"))
                .hasToString("roll back");
        assertThat(report(jobs(1, 100, workload -> workload == 2 ? 1.3 : 0.5, 0.05, "a"))
                        .get("recommendation"))
                .hasToString("roll back");
        assertThat(report(jobs(1, 100, workload -> 0.5, 0.5, "a")).get("recommendation"))
                .hasToString("roll back");
    }

    @Test
    void theRunsThatItAsksForAreAboutEnough() {
        long[] more = LongStream.range(0, 200)
                .map(seed -> (long)
                        report(jobs(seed, 24, workload -> 0.93, 0.05, "a")).get("more_runs_needed"))
                .sorted()
                .toArray();
        int size = 24 + (int) more[more.length / 2];
        assertThat(count("roll forward", seed -> jobs(seed, size, workload -> 0.93, 0.05, "a")))
                .isBetween(600L, 950L);
    }

    private static RunRecord run(String job, String arm, int rank, Double seconds, long startedMillis) {
        return new RunRecord(
                1,
                RunRecord.KIND,
                "",
                arm,
                arm.equals("raw"),
                false,
                "w",
                job,
                "host",
                startedMillis,
                seconds,
                seconds == null ? null : 0,
                List.of("GPU-" + rank),
                null,
                null,
                null,
                null,
                List.of());
    }

    @Test
    void runsOneAfterAnotherAddUpAndLongJobsThatLoseHoursHoldBackARollout() {
        assertThat(JobResult.of(
                        List.of(
                                run("j", "a", 0, 11.0, 0),
                                run("j", "a", 1, 5.0, 10_000),
                                run("j", "a", 0, 5.0, 60_000)),
                        0,
                        note -> {}))
                .singleElement()
                .extracting(JobResult::seconds)
                .isEqualTo(20.0);
        List<JobResult> jobs = new ArrayList<>(jobs(1, 100, workload -> 0.7, 0.05, "a"));
        for (double days : List.of(100.0, 110.0, 130.0, 140.0)) {
            jobs.add(new JobResult("long", days < 120 ? "raw" : "a", days < 120, days * 86_400, false, 8, Map.of()));
        }
        assertThat(report(jobs).get("recommendation")).hasToString("not enough data");
    }

    @Test
    void ranksMakeOneObservationAndGpuHoursFollow() {
        long now = 1_000_000_000;
        List<RunRecord> runs = new ArrayList<>(List.of(
                run("killed", "raw", 0, null, 0),
                run("running", "a", 0, null, now),
                run("mixed", "a", 0, 1.0, 0),
                run("mixed", "raw", 1, 1.0, 0)));
        for (int job = 0; job < 6; job++) {
            for (int rank = 0; rank < 8; rank++) {
                runs.add(run("job" + job, job % 2 == 0 ? "raw" : "a", rank, (job % 2 == 0 ? 7200.0 : 3600) - rank, 0));
            }
        }
        List<String> notes = new ArrayList<>();
        List<JobResult> jobs = JobResult.of(runs, now, notes::add);
        assertThat(jobs).hasSize(7).filteredOn(JobResult::failed).hasSize(1);
        assertThat(notes).hasSize(3);
        assertThat((double) report(jobs).get("gpu_hours_returned")).isCloseTo(3 * 8, within(1e-9));
        assertThat((double) report(jobs).get("gpu_hours_returned_low")).isBetween(0.0, 3 * 8 - 1e-6);
        assertThat(report(jobs.subList(0, 4))).containsEntry("gpu_hours_returned", null);
        assertThat(report(jobs.subList(0, 5)).get("recommendation")).hasToString("not enough data");
    }
}
