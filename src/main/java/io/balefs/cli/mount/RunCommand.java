package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.OptionValues;
import io.balefs.job.FastPython;
import io.balefs.job.JobRunner;
import io.balefs.mount.Daemon;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.NodeCount;
import io.balefs.mount.PathArguments;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.sys.Host;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        description =
                "Run a command that sees the mount at the dataset's own path. The mount lasts as long as the command.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class RunCommand implements Callable<Integer> {
    @Parameters(index = "0", paramLabel = "SOURCE", description = "The dataset's directory.")
    String sourceArgument;

    @Parameters(
            index = "1..*",
            arity = "1..*",
            paramLabel = "COMMAND",
            description = "After --, what to run. {} and $" + JobRunner.ROOT_VARIABLE + " give the dataset's path.")
    List<String> command = new ArrayList<>();

    @Mixin
    CommandSpec mountFlags = MountFlags.create();

    @Mixin
    MountConfigFile configuration;

    @Option(
            names = "--fallback",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 1,
            paramLabel = "raw|none",
            converter = FallbackChoice.class,
            description = "With raw, run on the raw path if mounting fails (default: none).")
    Fallback fallback = Fallback.NONE;

    @Option(
            names = "--no-namespace",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 2,
            description = "Use a private mount point, for a command that needs setuid programs or others' real uids.")
    boolean noNamespace;

    @Option(
            names = "--fast-python",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 3,
            description = "Preload a tiny library that spares Python before 3.14 a request for each open().")
    boolean fastPython;

    @Mixin
    ExperimentOptions experiment;

    @Spec
    CommandSpec commandSpec;

    enum Fallback {
        NONE,
        RAW
    }

    static final class FallbackChoice implements ITypeConverter<Fallback> {
        @Override
        public Fallback convert(String text) {
            return OptionValues.choice(text, List.of(Fallback.values()));
        }
    }

    @Override
    public Integer call() throws IOException {
        Daemon.loadLibrariesInBackground();
        String path = PathArguments.resolve("source", sourceArgument);
        MountSpec spec = new MountSpec(
                sourceArgument, path, configuration.read(commandSpec), NodeCount.of(Host::variable, command));
        spec.check();
        if (spec.get(MountOption.ALLOW_OTHER) && Host.uid() != 0) {
            throw new ParameterException(
                    commandSpec.commandLine(), "a job's mount is its own; --allow-other is for balefs mount");
        }
        // The runner learns of the fallback first, so that the fallback also covers a process that is unfit to be a
        // daemon.
        if (NativeSupervisor.servesAJob() && (fallback == Fallback.RAW || experiment.file != null)) {
            JobRunner.allowRawFallback(command, path);
        }
        JobRunner runner = new JobRunner(command, !noNamespace, NativeSupervisor.connect(), Console::error);
        runner.keepOffStandardOutput();
        if (fastPython) {
            FastPython.enable();
        }
        if (experiment.file == null) {
            runner.runMounted(spec, null);
        } else {
            ExperimentOptions.Assignment assignment = experiment.assign(spec, path, command);
            runner.runInRollout(path, assignment.spec(), assignment.recorder());
        }
        return 0;
    }
}
