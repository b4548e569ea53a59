package io.balefs.measure.bench;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.HostCounters;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.Subprocess;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** The user's own training command as a trial. Its output goes to standard error, which keeps reports clean. */
public final class UserCommand {
    /** As under {@code balefs run}, {} is the first source's path, {root2} the second's, and so on. */
    private static final Pattern PLACEHOLDER = Pattern.compile("\\{(?:root([2-9]|[1-9]\\d))?}");

    /** Some frameworks touch every GPU as they start. A GPU was used if it had this share of the busiest one's work. */
    private static final double MIN_WORKING_SHARE = 0.05;

    private static final int MAX_REPORT_BYTES = 64 << 10;
    private static final List<Metric> GPU_ACTIVITY = List.of(Metric.UTILIZATION_PERCENT, Metric.SM_ACTIVITY_PERCENT);

    private final BenchContext bench;
    private final List<String> command;
    private final List<Dataset> datasets;
    private final RankGpus rankGpus;

    /** The command failed on at least one rank. */
    static final class Failed extends IOException {
        Failed(int status) {
            super("the command exited with status " + status);
        }
    }

    UserCommand(BenchContext bench, List<String> command, List<Dataset> datasets, RankGpus rankGpus) {
        this.bench = bench;
        this.command = command;
        this.datasets = datasets;
        this.rankGpus = rankGpus;
        rankGpus.watch(gpu -> true);
        bench.report().settings.put("command", String.join(" ", command));
    }

    /** What stands for a source's path in a command. Sources are counted from 0. */
    public static String placeholder(int source) {
        return source == 0 ? "{}" : "{root" + (source + 1) + "}";
    }

    private static String variable(int source) {
        return source == 0 ? "BALEFS_ROOT" : "BALEFS_ROOT_" + (source + 1);
    }

    /** Whether a command refers to a source's path, without which every rung would read the same files. */
    public static boolean namesSource(List<String> command, int source) {
        Predicate<String> hasVariable =
                Pattern.compile(variable(source) + "(?!_?\\d)").asPredicate();
        return command.stream().anyMatch(word -> word.contains(placeholder(source)) || hasVariable.test(word));
    }

    /** The command with these paths in place of its placeholders. */
    private static List<String> fillIn(List<String> command, List<String> roots) {
        return command.stream()
                .map(word -> PLACEHOLDER.matcher(word).replaceAll(found -> {
                    int source = found.group(1) == null ? 0 : Integer.parseInt(found.group(1)) - 1;
                    return Matcher.quoteReplacement(source < roots.size() ? roots.get(source) : found.group());
                }))
                .toList();
    }

    /** The command as it has to be given to a tool other than the ladder, for sources at these paths. */
    static List<String> standalone(List<String> command, List<String> roots) {
        List<String> words = new ArrayList<>();
        if (command.stream().anyMatch(word -> word.contains(variable(0)))) {
            words.add("env");
            IntStream.range(0, roots.size()).forEach(source -> words.add(variable(source) + "=" + roots.get(source)));
        }
        words.addAll(fillIn(command, roots));
        return words;
    }

    /** How many of a trial's GPUs the job used. */
    static long workingGpus(Map<String, Map<Metric, Double>> gpus) {
        List<Double> means = gpus.values().stream()
                .map(gpu -> gpu.getOrDefault(Metric.UTILIZATION_PERCENT, 0.0))
                .toList();
        double least = MIN_WORKING_SHARE * means.stream().reduce(0.0, Math::max);
        return means.stream().filter(mean -> mean > least).count();
    }

    Trial run(List<String> roots, List<StorageProbe> storage) throws IOException {
        AtomicInteger status = new AtomicInteger();
        Trial trial;
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-command-");
                DatasetReads reads = new DatasetReads(roots, datasets, bench.report()::note)) {
            String report = scratch.path() + "/report.json";
            if (reads.hearsOthers()) {
                bench.report()
                        .doubt(
                                "Another process on the node was reading the dataset, which disturbs the trials and hides the command's start-up.");
            }
            GpuProbe gpus = new GpuProbe(rankGpus.watched());
            // inotify sees the reads of the whole node.
            trial = bench.measure(
                    storage, bench.ranks().localRank() == 0 ? List.of(gpus, reads) : List.of(gpus), () -> {
                        double before = bytesRead();
                        long start = System.nanoTime();
                        status.set(execute(roots, report));
                        double seconds = (System.nanoTime() - start) / 1e9;
                        Map<Metric, Double> metrics = reported(report, seconds);
                        metrics.put(Metric.SECONDS, seconds);
                        metrics.put(Metric.READ_BYTES_PER_SECOND, (bytesRead() - before) / seconds);
                        if (gpus.hasSeenWork()) {
                            Threads.sleep(
                                    GpuProbe.MAX_LAG
                                            .toMillis()); // the job's last steps must not show in the next trial
                        }
                        return metrics;
                    });
        }
        for (int any : bench.ranks().gather(status.get(), Integer.class)) {
            if (any != 0) {
                throw new Failed(any);
            }
        }
        return withoutStartup(withoutIdleGpus(trial));
    }

    private int execute(List<String> roots, String report) throws IOException {
        List<String> words = fillIn(command, roots);
        Map<String, String> variables = new HashMap<>(Map.of("BALEFS_BENCH_REPORT", report));
        IntStream.range(0, roots.size()).forEach(source -> variables.put(variable(source), roots.get(source)));
        try (Fd nothing = Fd.open("/dev/null", Fd.O_RDONLY);
                Subprocess child = new Subprocess(
                        words, Host.environment(variables), nothing, Fd.STANDARD_ERROR, Fd.STANDARD_ERROR)) {
            return child.await();
        } catch (ErrnoException e) {
            throw new UserError("cannot run " + words.get(0), e);
        }
    }

    /** A job may use fewer GPUs than it can see. The means then have to be those of the GPUs that it used. */
    private Trial withoutIdleGpus(Trial trial) {
        long working = workingGpus(trial.gpus());
        long all = trial.gpus().values().stream()
                .filter(gpu -> gpu.containsKey(Metric.UTILIZATION_PERCENT))
                .count();
        if (working == all) {
            return trial;
        }
        bench.report()
                .note("GPUs that stayed idle are left out of utilization and GPU hours: " + (all - working) + " of "
                        + all + ".");
        UnaryOperator<Map<Metric, Double>> rescale = figures -> {
            Map<Metric, Double> scaled = new HashMap<>(figures);
            GPU_ACTIVITY.forEach(metric -> scaled.computeIfPresent(
                    metric, (key, mean) -> working == 0 ? null : Math.min(100, mean * all / working)));
            return scaled;
        };
        return new Trial(
                rescale.apply(trial.figures()),
                trial.timeline().stream()
                        .map(point -> new Trial.Point(point.seconds(), rescale.apply(point.figures())))
                        .toList(),
                trial.gpus());
    }

    private Trial withoutStartup(Trial trial) {
        double seconds = trial.get(Metric.SECONDS);
        SteadyState steady = SteadyState.of(trial.timeline(), seconds);
        Map<Metric, Double> figures = new HashMap<>(trial.figures());
        figures.remove(Metric.SAMPLED_READS_PER_SECOND);
        figures.put(Metric.STEADY_SECONDS, steady.seconds());
        if (steady.evidence() == null) {
            bench.report()
                    .note(
                            "Start-up is included, because the command was not seen to use a GPU or to read the dataset, as when it only maps the files or runs on another node.");
        } else {
            figures.put(Metric.STARTUP_SECONDS, steady.fromSeconds());
            bench.report()
                    .note(
                            "Speed, utilization and GPU hours leave out start-up. They describe the steady state, which was found from "
                                    + (steady.evidence() == Metric.UTILIZATION_PERCENT
                                            ? "the GPUs' work"
                                            : "the command's reads of the dataset")
                                    + ".");
        }
        Map<Metric, Double> means = steady.meansOf(trial.timeline());
        means.keySet()
                .retainAll(Set.of(Metric.UTILIZATION_PERCENT, Metric.SM_ACTIVITY_PERCENT, Metric.GPU_POWER_WATTS));
        figures.putAll(means);
        figures.computeIfPresent(Metric.SAMPLES_PER_SECOND, (metric, rate) -> rate * seconds / steady.seconds());
        figures.computeIfPresent(
                Metric.DATA_WAIT_PERCENT, (metric, share) -> Math.min(100, share * seconds / steady.seconds()));
        if (figures.containsKey(Metric.UTILIZATION_PERCENT)) {
            bench.report()
                    .note(
                            "Utilization is NVML's, which counts a GPU that waits in NCCL as busy. So a gain is judged by time.");
        }
        return new Trial(figures, trial.timeline(), trial.gpus());
    }

    private static double bytesRead() throws IOException {
        return HostCounters.io(ProcessHandle.current().pid()).getOrDefault("rchar", 0.0);
    }

    /** Reads the samples and the data wait, which only the command knows, from the file that it may have written. */
    private Map<Metric, Double> reported(String path, double seconds) {
        Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
        try {
            JsonNode report = Json.MAPPER.readTree(LineReader.read(path, MAX_REPORT_BYTES));
            if (report.path("samples").isNumber()) {
                metrics.put(Metric.SAMPLES_PER_SECOND, report.path("samples").asDouble() / seconds);
            }
            if (report.path("data_wait_seconds").isNumber()) {
                metrics.put(
                        Metric.DATA_WAIT_PERCENT,
                        100 * report.path("data_wait_seconds").asDouble() / seconds);
            }
        } catch (IOException e) {
            metrics.clear();
        }
        if (metrics.size() < 2) {
            bench.report()
                    .note(
                            "To see samples/s and data wait too, have the command write {\"samples\": N, \"data_wait_seconds\": S} to the file named in BALEFS_BENCH_REPORT.");
        }
        return metrics;
    }
}
