package io.balefs.measure.bench;

import com.fasterxml.jackson.databind.JsonNode;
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
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/** The user's own training command as a trial. Its output goes to standard error, which keeps reports clean. */
final class UserCommand {
    static final String PLACEHOLDER = "{}";
    private static final int MAX_REPORT_BYTES = 64 << 10;

    private final BenchContext bench;
    private final List<String> command;
    private final RankGpus rankGpus;

    /** The command failed on at least one rank. */
    static final class Failed extends IOException {
        Failed(int status) {
            super("the command exited with status " + status);
        }
    }

    UserCommand(BenchContext bench, List<String> command, RankGpus rankGpus) {
        this.bench = bench;
        this.command = command;
        this.rankGpus = rankGpus;
        rankGpus.watch(gpu -> true);
        bench.report().settings.put("command", String.join(" ", command));
    }

    Trial run(String root, StorageProbe storage) throws IOException {
        List<String> words =
                command.stream().map(word -> word.replace(PLACEHOLDER, root)).toList();
        AtomicInteger status = new AtomicInteger();
        Trial trial;
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-command-");
                Fd nothing = Fd.open("/dev/null", Fd.O_RDONLY)) {
            String report = scratch.path() + "/report.json";
            List<String> environment = Host.environment(Map.of("BALEFS_ROOT", root, "BALEFS_BENCH_REPORT", report));
            trial = bench.measure(storage, rankGpus.probes(), () -> {
                double before = bytesRead();
                long start = System.nanoTime();
                try (Subprocess child =
                        new Subprocess(words, environment, nothing, Fd.STANDARD_ERROR, Fd.STANDARD_ERROR)) {
                    status.set(child.await());
                } catch (ErrnoException e) {
                    throw new UserError("cannot run " + words.get(0), e);
                }
                double seconds = (System.nanoTime() - start) / 1e9;
                Map<Metric, Double> metrics = reported(report, seconds);
                metrics.put(Metric.READ_BYTES_PER_SECOND, (bytesRead() - before) / seconds);
                return metrics;
            });
        }
        for (int any : bench.ranks().gather(status.get(), Integer.class)) {
            if (any != 0) {
                throw new Failed(any);
            }
        }
        return trial;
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
                            "A GPU waiting in NCCL reads 100 %, so judge by time too. For samples/s and data wait, have the command write {\"samples\": N, \"data_wait_seconds\": S} to the file named in BALEFS_BENCH_REPORT.");
        }
        return metrics;
    }
}
