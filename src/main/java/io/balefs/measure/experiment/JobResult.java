package io.balefs.measure.experiment;

import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;

/**
 * One observation of an experiment: all the {@link RunRecord}s that have the same job id and workload. The ranks of a
 * job are not independent, so they count once.
 *
 * @param seconds the time during which at least one of the job's runs was active
 * @param failed whether any run exited with a status other than 0, or never ended
 * @param gpus the number of GPUs on all the job's nodes; 0 if none is known
 */
record JobResult(
        String workload,
        String arm,
        boolean raw,
        double seconds,
        boolean failed,
        int gpus,
        Map<Metric, Double> metrics) {
    /**
     * A run that has not ended is taken to have been killed once its age exceeds this many times the longest run of its
     * workload, plus a minute.
     */
    private static final int OVERDUE_FACTOR = 3;

    /**
     * Groups the records into jobs. A job that may still be running, or whose ranks were in different arms, is left out
     * with a note.
     */
    static List<JobResult> of(List<RunRecord> records, long nowMillis, Consumer<String> notes) {
        Map<List<String>, List<RunRecord>> byJob = new LinkedHashMap<>();
        Map<String, Double> longest = new HashMap<>();
        for (RunRecord run : records) {
            byJob.computeIfAbsent(List.of(run.workload(), run.job()), key -> new ArrayList<>())
                    .add(run);
            if (run.durationSeconds() != null) {
                longest.merge(run.workload(), run.durationSeconds(), Math::max);
            }
        }
        List<JobResult> jobs = new ArrayList<>();
        Map<String, Integer> remarks = new TreeMap<>();
        for (List<RunRecord> runs : byJob.values()) {
            double limit = OVERDUE_FACTOR * longest.getOrDefault(runs.get(0).workload(), Double.POSITIVE_INFINITY) + 60;
            List<RunRecord> open =
                    runs.stream().filter(run -> run.exitStatus() == null).toList();
            if (runs.stream().map(RunRecord::arm).distinct().count() > 1) {
                remarks.merge("Left out, since their ranks were in different arms", 1, Integer::sum);
            } else if (open.stream().anyMatch(run -> (nowMillis - run.startedAtMillis()) / 1e3 < limit)) {
                remarks.merge("Left out, since they may still be running", 1, Integer::sum);
            } else {
                remarks.merge("Counted as failed, since they never ended", open.isEmpty() ? 0 : 1, Integer::sum);
                remarks.merge(
                        "Counted in their own arm, though the mount failed and they ran raw",
                        runs.stream().anyMatch(RunRecord::mountFailed) ? 1 : 0,
                        Integer::sum);
                jobs.add(merge(runs));
            }
        }
        remarks.forEach((remark, count) -> {
            if (count > 0) {
                notes.accept(remark + ": " + HumanFormat.count(count, "job.", "jobs."));
            }
        });
        return jobs;
    }

    private static JobResult merge(List<RunRecord> runs) {
        RunRecord first = runs.get(0);
        Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
        runs.stream()
                .map(RunRecord::gpuUtilizationPercent)
                .filter(Objects::nonNull)
                .mapToDouble(Double::doubleValue)
                .average()
                .ifPresent(mean -> metrics.put(Metric.UTILIZATION_PERCENT, mean));
        // The storage counters cover the whole node, so the ranks on one node report the same requests.
        Map<String, Double> requests = new HashMap<>();
        for (RunRecord run : runs) {
            if (run.storage() != null && run.storage().metadataRequests() != null) {
                requests.merge(run.host(), run.storage().metadataRequests(), Math::max);
            }
        }
        requests.values().forEach(count -> metrics.merge(Metric.SOURCE_METADATA_REQUESTS, count, Double::sum));
        return new JobResult(
                first.workload(),
                first.arm(),
                first.raw(),
                Math.max(1e-3, busySeconds(runs)),
                runs.stream().anyMatch(run -> !Integer.valueOf(0).equals(run.exitStatus())),
                countGpus(runs),
                metrics);
    }

    /** A daemon may see only some of its node's GPUs, so Slurm's number counts where it is larger. */
    private static int countGpus(List<RunRecord> runs) {
        Map<String, Set<String>> seenByHost = new HashMap<>();
        Map<String, Integer> countByHost = new HashMap<>();
        for (RunRecord run : runs) {
            Set<String> seen = seenByHost.computeIfAbsent(run.host(), host -> new HashSet<>());
            seen.addAll(run.gpus());
            countByHost.merge(
                    run.host(), Math.max(seen.size(), Objects.requireNonNullElse(run.stepGpuCount(), 0)), Math::max);
        }
        return countByHost.values().stream().mapToInt(Integer::intValue).sum();
    }

    private static double busySeconds(List<RunRecord> runs) {
        double seconds = 0;
        double end = 0;
        for (RunRecord run : runs.stream()
                .sorted(Comparator.comparingLong(RunRecord::startedAtMillis))
                .toList()) {
            double start = run.startedAtMillis() / 1e3;
            double stop = Math.max(end, start + Objects.requireNonNullElse(run.durationSeconds(), 0.0));
            seconds += stop - Math.max(start, end);
            end = stop;
        }
        return seconds;
    }
}
