package io.balefs.cli.mount;

import io.balefs.cli.common.OptionValues;
import io.balefs.fuse.KernelMountOptions;
import io.balefs.fuse.Mounter;
import io.balefs.index.MetadataIndex;
import io.balefs.measure.experiment.Recorder;
import io.balefs.mount.Daemon;
import io.balefs.mount.FilesystemStack;
import io.balefs.mount.NamespaceAdvice;
import io.balefs.mount.NodeCount;
import io.balefs.mount.PathArguments;
import io.balefs.mount.PrivateMounts;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.source.PosixSource;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.vfs.VfsSettings;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** The daemon's side of a job. native/supervisor/job.c starts the command, and lists the messages. */
@Command(
        description =
                "Run a command that sees the mount at the dataset's own path. The mount lasts as long as the command.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class RunCommand implements Callable<Integer> {
    public static final String MOUNT_POINT_PREFIX = "balefs-run-";

    private static final String ROOT_VARIABLE = "BALEFS_ROOT";
    private static final String PLACEHOLDER = "{}";
    private static final int MAX_SCRIPT_BYTES = 1 << 20;

    @Parameters(index = "0", paramLabel = "SOURCE", description = "The dataset's directory.")
    String sourceArgument;

    @Parameters(
            index = "1..*",
            arity = "1..*",
            paramLabel = "COMMAND",
            description = "After --, what to run. {} and $" + ROOT_VARIABLE + " give the dataset's path.")
    List<String> command = new ArrayList<>();

    @Mixin
    MountOptions options;

    @Mixin
    MountConfigFile configuration;

    @Option(
            names = "--fallback",
            paramLabel = "raw|none",
            converter = FallbackChoice.class,
            description = "With raw, run on the raw path if mounting fails (default: none).")
    Fallback fallback = Fallback.NONE;

    @Option(
            names = "--no-namespace",
            description = "Use a private mount point, for a command that needs setuid programs or others' real uids.")
    boolean noNamespace;

    @Mixin
    ExperimentOptions experiment;

    @Spec
    CommandSpec spec;

    /** Set once the job is in the mount's namespace, or has started. */
    private boolean committed;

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
        Threads.start("balefs-preload", MetadataIndex::loadLibrary);
        String path = PathArguments.resolve("source", sourceArgument);
        configuration.apply(options, spec);
        options.nodes = NodeCount.of(Host::variable, command);
        VfsSettings settings = options.settings(path, path, spec);
        if (options.allowOther && Host.uid() != 0) {
            throw new ParameterException(
                    spec.commandLine(), "a job's mount is its own; --allow-other is for balefs mount");
        }
        // The runner learns of the fallback first, so that it also covers a process that is unfit to be a daemon.
        if (NativeSupervisor.servesAJob() && (fallback == Fallback.RAW || experiment.file != null)) {
            SupervisorSocket.RUNNER.send('F', words(path), null);
        }
        NativeSupervisor.require();
        keepOffStandardOutput();
        if (experiment.file == null) {
            runMounted(path, settings, null);
            return 0;
        }
        ExperimentOptions.Part part = experiment.join(path, command, options, spec);
        Recorder recorder = part.recorder();
        if (!part.raw() && recorder != null) {
            try {
                runMounted(path, options.settings(path, path, spec), recorder);
                return 0;
            } catch (IOException | UncheckedIOException e) {
                if (committed) {
                    throw e;
                }
                ExperimentOptions.warn("cannot mount, so running on the raw path: " + e.getMessage());
                recorder.noteMountFailed();
            }
        }
        SupervisorSocket.RUNNER.send('X', words(path), null);
        Host.leaveWorkingDirectory();
        if (recorder != null) {
            ExperimentOptions.awaitJob(recorder, () -> null);
        }
        return 0;
    }

    /** Standard output belongs to the job, but the JVM would report a crash there. */
    private static void keepOffStandardOutput() throws ErrnoException {
        Fd.STANDARD_ERROR.duplicateTo(Fd.STANDARD_OUTPUT.number());
        NativeSupervisor.logTo(Fd.STANDARD_ERROR);
    }

    private void runMounted(String path, VfsSettings settings, @Nullable Recorder recorder) throws IOException {
        PrivateMounts.clearDead();
        try (PosixSource source = PathArguments.openSource(sourceArgument, false);
                Daemon daemon = new Daemon(new FilesystemStack(source, path, options, settings, null), options, recorder)) {
            String whyNot = noNamespace
                    ? "--no-namespace was given"
                    : options.transport != MountOptions.TransportKind.KERNEL
                            ? "jnr-fuse cannot mount in a namespace"
                            : mountInNamespace(daemon, path);

            String root = whyNot == null ? path : mountPrivately(daemon, whyNot);
            daemon.announce();
            committed = true;
            SupervisorSocket.RUNNER.send('X', words(root), null);
            daemon.await();
        }
    }

    private List<String> words(String root) {
        return Stream.concat(
                        Stream.of(ROOT_VARIABLE + "=" + root),
                        command.stream().map(word -> word.replace(PLACEHOLDER, root)))
                .toList();
    }

    /** Returns why it could not be done, or null. */
    private @Nullable String mountInNamespace(Daemon daemon, String path) throws IOException {
        KernelMountOptions kernelOptions = daemon.terms(true);
        SupervisorSocket.RUNNER.send(
                'M', List.of(path, Integer.toString(kernelOptions.flags()), kernelOptions.kernelOptions()), null);
        SupervisorSocket.Message reply = SupervisorSocket.RUNNER.receive();
        Fd namespace = reply.kind() == 'C' ? SupervisorSocket.RUNNER.receive().descriptor() : null;
        if (reply.kind() == 'D') {
            return reply.word();
        }
        committed = true;
        if (reply.descriptor() == null || namespace == null) {
            throw new InterruptedIOException("stopped before the command started");
        }
        try (namespace) {
            NativeSupervisor.Kept.NAMESPACE.keep(namespace);
        }
        daemon.adopt(
                reply.descriptor(),
                MountEntry.at(path, reply.word())
                        .orElseThrow(() -> new UserError("the mount did not appear in the job's namespace")));
        return null;
    }

    private String mountPrivately(Daemon daemon, String whyNot) throws IOException {
        Mounter.requireFuse();
        if (command.stream().noneMatch(RunCommand::canLearnThePath)) {
            throw new UserError("the mount cannot be at the dataset's own path (" + whyNot
                    + "), and the command would not learn of another. Put {} in it where the path goes, or use $"
                    + ROOT_VARIABLE + "."
                    + NamespaceAdvice.SYSTEM.remedy(whyNot).map(" "::concat).orElse(""));
        }
        return PrivateMounts.mount(daemon);
    }

    /** A word may have the placeholder or the variable, or name a script that has the variable. */
    private static boolean canLearnThePath(String word) {
        if (word.contains(PLACEHOLDER) || word.contains(ROOT_VARIABLE)) {
            return true;
        }
        try {
            Attributes file = Fd.CWD.stat(Name.of(word), Fd.FOLLOW, 0);
            return file.isRegular()
                    && file.size() <= MAX_SCRIPT_BYTES
                    && FdStreams.readText(word).contains(ROOT_VARIABLE);
        } catch (IOException e) {
            return false;
        }
    }
}
