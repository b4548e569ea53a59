package io.balefs.cli.measure;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.OptionValues;
import io.balefs.measure.diagnose.Diagnoser;
import io.balefs.measure.diagnose.RunLabel;
import io.balefs.measure.report.ReportFiles;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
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
            converter = OptionValues.PositiveDuration.class,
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
        Diagnoser diagnoser = new Diagnoser(
                new Diagnoser.Inputs(
                        command,
                        pid,
                        Objects.requireNonNullElse(duration, DEFAULT_DURATION),
                        traces,
                        steps,
                        label,
                        dataset,
                        storageInterfaces,
                        fabricInterfaces),
                Console::note,
                Console::error);
        diagnoser.addSavedResults(savedResults);
        ReportFiles files = results.prepare(dataset == null ? List.of() : List.of(dataset));
        results.publish(diagnoser.run(), files);
        return diagnoser.hasFailed() ? ExitStatus.FAILED : 0;
    }
}
