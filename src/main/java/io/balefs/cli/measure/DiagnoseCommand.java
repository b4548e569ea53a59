package io.balefs.cli.measure;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.OptionValues;
import io.balefs.measure.diagnose.JobWatcher;
import io.balefs.measure.diagnose.Observations;
import io.balefs.measure.diagnose.RunLabel;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.mount.PathArguments;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import io.balefs.util.Subprocess;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;
import picocli.CommandLine.TypeConversionException;

@Command(
        description = "Say whether storage, the network or neither holds a job back, and what would help.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class DiagnoseCommand implements Callable<Integer> {
    private static final Duration DEFAULT_DURATION = Duration.ofSeconds(60);
    private static final long POLL_MILLIS = 50;

    @Parameters(
            paramLabel = "COMMAND",
            description = "After --, a job to run and watch. Its output goes to standard error.")
    List<String> command = new ArrayList<>();

    @Option(names = "--pid", paramLabel = "PID", description = "Watch a running process and its descendants.")
    @Nullable
    Long pid;

    @Option(
            names = "--duration",
            paramLabel = "DURATION",
            converter = OptionValues.Span.class,
            description = "How long to watch --pid (default: 60s).")
    @Nullable
    Duration duration;

    @Option(
            names = "--trace",
            paramLabel = "[LABEL=]FILE",
            arity = "1..*",
            description = "PyTorch profiler traces, one a rank, or a directory of them.")
    List<String> traces = new ArrayList<>();

    @Option(
            names = "--steps",
            paramLabel = "[LABEL=]FILE",
            arity = "1..*",
            description = "Your own step timers, as CSV or JSON Lines.")
    List<String> steps = new ArrayList<>();

    @Option(
            names = "--with",
            paramLabel = "[LABEL=]FILE",
            arity = "1..*",
            description = "Saved results of earlier runs, to read beside this one.")
    List<String> savedResults = new ArrayList<>();

    @Option(
            names = "--label",
            paramLabel = "LABEL",
            converter = LabelConverter.class,
            description = "This run's conditions: cold or warm, checkpoint-on or -off, N-nodes; joined by commas.")
    RunLabel label = RunLabel.NONE;

    @Option(
            names = "--path",
            paramLabel = "DIR",
            description = "The dataset, whose filesystem is watched (default: where the job waits).")
    @Nullable
    String path;

    @Option(
            names = "--storage-interface",
            paramLabel = "NAME",
            split = ",",
            description = "Such as eth0 or mlx5_0:1 (default: the route to an NFS or Lustre server).")
    List<String> storageInterfaces = new ArrayList<>();

    @Option(
            names = "--fabric-interface",
            paramLabel = "NAME",
            split = ",",
            description = "What carries collectives (default: the other InfiniBand ports).")
    List<String> fabricInterfaces = new ArrayList<>();

    @Mixin
    ResultsOptions results;

    @Spec
    CommandSpec spec;

    static final class LabelConverter implements ITypeConverter<RunLabel> {
        @Override
        public RunLabel convert(String text) {
            RunLabel parsed = RunLabel.parse(text);
            if (parsed == null) {
                throw new TypeConversionException(
                        "'" + text + "' is not a label such as cold, warm,checkpoint-off or 8-nodes");
            }
            return parsed;
        }
    }

    private interface Input {
        void add(RunLabel label, String path) throws IOException;
    }

    @Override
    public Integer call() throws IOException {
        boolean watches = pid != null || !command.isEmpty();
        if (!watches && traces.isEmpty() && steps.isEmpty() && savedResults.isEmpty()) {
            throw new ParameterException(
                    spec.commandLine(), "there is nothing to diagnose; give -- COMMAND, --pid, --trace or --steps");
        }
        if ((pid != null && !command.isEmpty()) || (duration != null && pid == null)) {
            throw new ParameterException(
                    spec.commandLine(),
                    pid != null
                            ? "give --pid or a command, not both"
                            : "--duration is for --pid; a command is watched to its end");
        }
        String dataset = path == null ? null : PathArguments.directory("dataset", path);
        RunBuilder report = new RunBuilder("diagnose");
        Observations runs = new Observations(report);
        addAll(savedResults, RunLabel.NONE, runs::addSaved);
        results.prepare(dataset == null ? List.of() : List.of(dataset));
        List<String> gpus = watches ? watch(dataset, runs, report) : List.of();
        try {
            addAll(traces, label, runs::addTrace);
            addAll(steps, label, runs::addSteps);
        } catch (UserError e) {
            if (!watches) {
                throw e;
            }
            // The job may have run for hours, and what was seen of it still counts.
            Console.error(String.valueOf(e.getMessage()));
            report.failed("Left out: " + e.getMessage());
        }
        Map.of("command", command, "traces", traces, "steps", steps)
                .forEach((name, words) -> report.subject.put(name, String.join(" ", words)));
        Metric headline = runs.conclude();
        results.publish(report.finish(headline, Environment.capture(1, gpus, dataset == null ? "" : dataset)));
        return report.hasFailed() ? ExitStatus.FAILED : 0;
    }

    private static void addAll(List<String> arguments, RunLabel base, Input input) throws IOException {
        for (String argument : arguments) {
            RunLabel own = null;
            int split = argument.length();
            while (own == null && !LocalPaths.exists(argument) && (split = argument.lastIndexOf('=', split - 1)) > 0) {
                own = RunLabel.parse(argument.substring(0, split));
            }
            input.add(own == null ? base : base.with(own), own == null ? argument : argument.substring(split + 1));
        }
    }

    /** Returns the names of the GPUs. */
    private List<String> watch(@Nullable String dataset, Observations runs, RunBuilder report) throws IOException {
        try (JobWatcher.Scene scene =
                new JobWatcher.Scene(dataset, namedDirectory(), storageInterfaces, fabricInterfaces, report)) {
            if (pid != null) {
                watchProcess(pid, scene, runs, report);
            } else {
                watchCommand(scene, runs, report);
            }
            return scene.gpuNames();
        }
    }

    private @Nullable String namedDirectory() throws IOException {
        for (String word : command) {
            String candidate = word.substring(word.indexOf('=') + 1);
            if (!candidate.isEmpty() && candidate.length() < 4096 && LocalPaths.exists(candidate + "/.")) {
                return LocalPaths.real(candidate);
            }
        }
        return null;
    }

    private void watchProcess(long id, JobWatcher.Scene scene, Observations runs, RunBuilder report)
            throws IOException {
        if (id <= 0 || !Host.isRunning(id)) {
            throw new UserError("there is no process " + id);
        }
        Duration limit = Objects.requireNonNullElse(duration, DEFAULT_DURATION);
        Console.note("Watching process " + id + " for up to " + HumanFormat.seconds(limit.toMillis() / 1e3));
        try (JobWatcher watcher = new JobWatcher(id, scene, report)) {
            for (long start = System.nanoTime(); Host.isRunning(id) && System.nanoTime() - start < limit.toNanos(); ) {
                Threads.sleep(POLL_MILLIS);
            }
            watcher.stop(runs, label);
        }
    }

    private void watchCommand(JobWatcher.Scene scene, Observations runs, RunBuilder report) throws IOException {
        Subprocess job;
        try {
            job = new Subprocess(command, Host.environment(Map.of()), new Fd(0), Fd.STANDARD_ERROR, Fd.STANDARD_ERROR);
        } catch (ErrnoException e) {
            throw new UserError("cannot run " + command.get(0), e);
        }
        try (job;
                JobWatcher watcher = new JobWatcher(job.pid(), scene, report)) {
            int status = job.await();
            watcher.stop(runs, label);
            report.findings.put("exit_status", status);
            if (status != 0) {
                report.failed("The command exited with status " + status + ", so this may not show it at work.");
            }
        }
    }
}
