package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.OptionValues;
import io.balefs.job.FastPython;
import io.balefs.job.JobReport;
import io.balefs.job.JobRunner;
import io.balefs.job.JobSources;
import io.balefs.mount.Daemon;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.NodeCount;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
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
import picocli.CommandLine.Unmatched;
import picocli.CommandLine.UnmatchedArgumentException;

@Command(
        description =
                "Run a command that sees a mount at each source's own path. The mounts last as long as the command.",
        sortOptions = false,
        customSynopsis = RunCommand.SYNOPSIS)
public final class RunCommand implements Callable<Integer> {
    static final String SYNOPSIS = "balefs run [OPTIONS] SOURCE... -- COMMAND...";

    /** The sources and the command, which {@link RunArguments} tells apart. */
    @Parameters(
            paramLabel = "SOURCE",
            description = "A dataset's directory. In COMMAND, {} and $BALEFS_ROOT give the first source's path,"
                    + " {root2} and $BALEFS_ROOT_2 the second's, and so on.")
    List<String> words = new ArrayList<>();

    @Unmatched
    List<String> unknownOptions = new ArrayList<>();

    @Option(
            names = "--writable-source",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 1,
            paramLabel = "DIR",
            description =
                    "A further source that the job may write to, such as a folder for checkpoints. May be repeated.")
    List<String> writableSources = new ArrayList<>();

    @Option(
            names = "--follow-links",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 1,
            description = "Also mount the directories that the sources' symlinks lead to.")
    boolean followLinks;

    @Option(
            names = "--quiet",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 1,
            description = "Do not end with the lines that say how much the mounts helped.")
    boolean quiet;

    @Option(
            names = "--report",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 1,
            paramLabel = "FILE",
            description = "When the job ends, save each mount's status there as JSON.")
    @Nullable
    String reportFile;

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
        RunArguments arguments = splitWords();
        List<String> command = arguments.command();
        JobSources sources = JobSources.of(arguments.sources(), writableSources);
        MountSpec spec = sources.commonSpec(readOptions(), NodeCount.of(Host::variable, command));
        for (MountSpec each : sources.specs(spec, List.of())) {
            each.check();
        }
        if (spec.get(MountOption.ALLOW_OTHER) && Host.uid() != 0) {
            throw usage("a job's mount is its own; --allow-other is for balefs mount");
        }
        // The runner learns of the fallback first, so that the fallback also covers a process that is unfit to be a
        // daemon.
        if (NativeSupervisor.servesAJob() && (fallback == Fallback.RAW || experiment.file != null)) {
            JobRunner.allowRawFallback(sources, command);
        }
        String report = reportFile == null ? null : JobReport.checkFile(reportFile);
        JobRunner.Job job = new JobRunner.Job(sources, command, !noNamespace, followLinks, quiet, report);
        JobRunner runner = new JobRunner(job, NativeSupervisor.connect(), Console::error);
        runner.keepOffStandardOutput();
        if (fastPython) {
            FastPython.enable();
        }
        if (experiment.file == null) {
            runner.runMounted(spec, null);
        } else {
            ExperimentOptions.Assignment assignment = experiment.assign(spec, spec.mountPoint(), command);
            runner.runInRollout(assignment.spec(), assignment.recorder());
        }
        return 0;
    }

    private List<String> typed() {
        return commandSpec.commandLine().getParseResult().originalArgs();
    }

    private RunArguments splitWords() {
        RunArguments arguments = RunArguments.split(words, typed(), !writableSources.isEmpty());
        // Without a separator, a --quiet or a --report may well be the command's own.
        boolean inDoubt = quiet || reportFile != null || followLinks || !writableSources.isEmpty();
        if (inDoubt || !unknownOptions.isEmpty() || arguments.commandIsADirectory()) {
            refuseWithoutSeparator();
        }
        if (!unknownOptions.isEmpty()) {
            throw new UnmatchedArgumentException(commandSpec.commandLine(), unknownOptions);
        }
        if (arguments.command().isEmpty() || arguments.commandIsADirectory()) {
            throw usage("Missing required parameter: 'COMMAND'. Type " + SYNOPSIS);
        }
        if (arguments.sourceIsAProgram()) {
            throw usage("Missing required parameter: 'SOURCE'. Type " + SYNOPSIS);
        }
        return arguments;
    }

    /** Many training scripts have a --config of their own. */
    private Map<String, List<String>> readOptions() throws IOException {
        try {
            return configuration.read(commandSpec);
        } catch (UserError e) {
            if (configuration.file != null) {
                refuseWithoutSeparator();
            }
            throw e;
        }
    }

    private void refuseWithoutSeparator() {
        RunArguments.withSeparator(words, typed()).ifPresent(line -> {
            throw usage("put -- between the sources and the command: " + line);
        });
    }

    private ParameterException usage(String message) {
        return new ParameterException(commandSpec.commandLine(), message);
    }
}
