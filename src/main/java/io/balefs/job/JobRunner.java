package io.balefs.job;

import io.balefs.fuse.KernelMountOptions;
import io.balefs.fuse.Mounter;
import io.balefs.measure.experiment.Recorder;
import io.balefs.mount.Daemon;
import io.balefs.mount.Mount;
import io.balefs.mount.MountSpec;
import io.balefs.mount.NamespaceAdvice;
import io.balefs.mount.PathArguments;
import io.balefs.mount.SuccessorState;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The daemon's side of {@code balefs run}. The job itself is started by the runner, which is the process that the user
 * started; native/supervisor/job.c lists the messages between the two. The daemon mounts, tells the runner to start the
 * job, and ends when the job does.
 */
public final class JobRunner {
    /** The environment variable that tells the job where the dataset is. */
    public static final String ROOT_VARIABLE = "BALEFS_ROOT";

    private static final String PLACEHOLDER = "{}";
    private static final int MAX_SCRIPT_BYTES = 1 << 20;

    private final List<String> command;
    private final boolean usesNamespace;
    private final NativeSupervisor supervisor;
    private final Consumer<String> errors;

    /** Set once the job is in the mount's namespace or has started. From then on it cannot be run on the raw path. */
    private boolean committed;

    /** {@code errors} is given the messages for the user. */
    public JobRunner(
            List<String> command, boolean usesNamespace, NativeSupervisor supervisor, Consumer<String> errors) {
        this.command = command;
        this.usesNamespace = usesNamespace;
        this.supervisor = supervisor;
        this.errors = errors;
    }

    /** Tells the runner to start the job on the raw path if this daemon ends without having started the job. */
    public static void allowRawFallback(List<String> command, String sourcePath) throws ErrnoException {
        SupervisorSocket.RUNNER.send('F', words(command, sourcePath), null);
    }

    /** Standard output belongs to the job, but the JVM would report a crash there. */
    public void keepOffStandardOutput() throws ErrnoException {
        Fd.STANDARD_ERROR.duplicateTo(Fd.STANDARD_OUTPUT.number());
        supervisor.logTo(Fd.STANDARD_ERROR);
    }

    /** Runs the job on a mount. The spec's mount point is the source's real path. */
    public void runMounted(MountSpec spec, @Nullable Recorder recorder) throws IOException {
        PrivateMounts.clearDead();
        try (Daemon daemon = Daemon.start(supervisor)) {
            daemon.setResultFile(recorder == null ? null : recorder.path());
            Mount mount = daemon.open(spec, PathArguments.openSource(spec.source(), false));
            String whyNot = !usesNamespace
                    ? "--no-namespace was given"
                    : spec.usesKernelTransport() ? mountInNamespace(mount) : "jnr-fuse cannot mount in a namespace";
            if (whyNot != null) {
                mountPrivately(mount, whyNot);
            }
            daemon.publish(
                    mount, false); // a second job on the node must not fail because the first has the metrics port
            JobEnd end = JobEnd.watch(daemon, mount, recorder, errors);
            daemon.reportServing();
            committed = true;
            SupervisorSocket.RUNNER.send('X', words(command, mount.mountPoint()), null);
            end.serveUntilJobEnds();
        }
    }

    /** Runs a job that is part of a rollout: on a mount if it has a spec and mounting works, and otherwise raw. */
    public void runInRollout(String sourcePath, @Nullable MountSpec spec, @Nullable Recorder recorder)
            throws IOException {
        if (spec != null && recorder != null) {
            try {
                runMounted(spec, recorder);
                return;
            } catch (IOException | UncheckedIOException e) {
                if (committed) {
                    throw e;
                }
                errors.accept("warning: cannot mount, so running on the raw path: " + e.getMessage());
                recorder.noteMountFailed();
            }
        }
        SupervisorSocket.RUNNER.send('X', words(command, sourcePath), null);
        Host.leaveWorkingDirectory();
        if (recorder != null) {
            JobEnd.await(recorder, () -> null, errors);
        }
    }

    /** Takes over the mount of a running job from a predecessor. {@link JobEnd#serveUntilJobEnds} comes next. */
    public static JobEnd resume(Daemon daemon, SuccessorState state, Consumer<String> errors) throws IOException {
        Recorder recorder = null;
        try {
            String resultFile = state.resultFile();
            recorder = resultFile == null
                    ? null
                    : Recorder.resume(resultFile, state.mounts().get(0).spec().source());
        } catch (IOException e) {
            errors.accept("warning: this job's result cannot be recorded: " + e.getMessage());
        }
        Mount mount = daemon.resume(
                        state, spec -> Host.uid() != 0 && spec.mountPoint().equals(spec.source()))
                .get(0);
        if (PrivateMounts.isPrivateMountPoint(mount.mountPoint())) {
            mount.removeMountPointOnClose();
        }
        return JobEnd.watch(daemon, mount, recorder, errors);
    }

    /** A command for the runner: a variable for the job's environment, and then the job's arguments. */
    private static List<String> words(List<String> command, String root) {
        return Stream.concat(
                        Stream.of(ROOT_VARIABLE + "=" + root),
                        command.stream().map(word -> word.replace(PLACEHOLDER, root)))
                .toList();
    }

    /** Has the job mount at the source's own path, in a namespace of its own. Returns why it could not, or null. */
    private @Nullable String mountInNamespace(Mount mount) throws IOException {
        String path = mount.spec().mountPoint();
        KernelMountOptions options = mount.kernelOptions(true);
        SupervisorSocket.RUNNER.send(
                'M', List.of(path, Integer.toString(options.flags()), options.kernelOptions()), null);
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
            supervisor.keepNamespace(namespace);
        }
        MountEntry entry = MountEntry.at(path, reply.word())
                .orElseThrow(() -> new UserError("the mount did not appear in the job's namespace"));
        mount.adopt(reply.descriptor(), entry, Host.uid() != 0);
        return null;
    }

    private void mountPrivately(Mount mount, String whyNotInPlace) throws IOException {
        Mounter.requireFuse();
        if (command.stream().noneMatch(JobRunner::canLearnThePath)) {
            throw new UserError("the mount cannot be at the dataset's own path (" + whyNotInPlace
                    + "), and the command would not learn of another. Put {} in it where the path goes, or use $"
                    + ROOT_VARIABLE + "."
                    + NamespaceAdvice.SYSTEM
                            .remedy(whyNotInPlace)
                            .map(" "::concat)
                            .orElse(""));
        }
        PrivateMounts.mount(mount);
    }

    /** Whether a word of the command has the placeholder or the variable, or names a script that has the variable. */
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
