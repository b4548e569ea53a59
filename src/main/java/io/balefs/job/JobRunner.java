package io.balefs.job;

import io.balefs.measure.experiment.Recorder;
import io.balefs.measure.gpu.NodeGpus;
import io.balefs.mount.Daemon;
import io.balefs.mount.LinkedDirectories;
import io.balefs.mount.Mount;
import io.balefs.mount.MountSpec;
import io.balefs.mount.PathArguments;
import io.balefs.mount.SuccessorState;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The daemon's side of {@code balefs run}. The job itself is started by the runner, which is the process that the user
 * started; native/supervisor/job.c lists the messages between the two. The daemon mounts, tells the runner to start the
 * job, and ends when the job does.
 */
public final class JobRunner {
    private final Job job;
    private final NativeSupervisor supervisor;
    private final Consumer<String> errors;
    private final MountPlacer placer;

    /** Set once the runner has been told to start the job. */
    private boolean started;

    /**
     * What the user has asked of {@code balefs run}, apart from the options of the mounts.
     *
     * @param reportFile the real path of {@code --report}
     */
    public record Job(
            JobSources sources,
            List<String> command,
            boolean usesNamespace,
            boolean followsLinks,
            boolean quiet,
            @Nullable String reportFile) {}

    /** {@code errors} is given the messages for the user. */
    public JobRunner(Job job, NativeSupervisor supervisor, Consumer<String> errors) {
        this.job = job;
        this.supervisor = supervisor;
        this.errors = errors;
        placer = new MountPlacer(job.command, job.usesNamespace, job.followsLinks, supervisor);
    }

    /** Tells the runner to start the job on the raw path if this daemon ends without having started the job. */
    public static void allowRawFallback(JobSources sources, List<String> command) throws ErrnoException {
        sendLaunch('F', sources.paths(), command);
    }

    private static void sendLaunch(char kind, List<String> roots, List<String> command) throws ErrnoException {
        List<String> words = new ArrayList<>(roots);
        words.add("");
        words.addAll(command);
        SupervisorSocket.RUNNER.send(kind, words, null);
    }

    /** Standard output belongs to the job, but the JVM would report a crash there. */
    public void keepOffStandardOutput() throws ErrnoException {
        Fd.STANDARD_ERROR.duplicateTo(Fd.STANDARD_OUTPUT.number());
        supervisor.logTo(Fd.STANDARD_ERROR);
    }

    /** Runs the job on mounts that have the options of {@code common}. */
    public void runMounted(MountSpec common, @Nullable Recorder recorder) throws IOException {
        PrivateMounts.clearDead();
        try (Daemon daemon = Daemon.start(supervisor, NodeGpus::new)) {
            SuccessorState.JobOutputs outputs = new SuccessorState.JobOutputs(
                    recorder == null ? null : recorder.path(), job.reportFile, !job.quiet);
            daemon.setJobOutputs(outputs);
            List<String> linked = job.followsLinks ? LinkedDirectories.of(job.sources.paths(), common) : List.of();
            List<Mount> mounts = open(daemon, job.sources.specs(common, linked), linked);
            placer.place(mounts);
            Map<String, String> mountPoints = new HashMap<>();
            for (Mount mount : mounts) {
                // A second job on the node must not fail because the first has the metrics port.
                daemon.publish(mount, false);
                mountPoints.put(mount.spec().mountPoint(), mount.mountPoint());
            }
            JobEnd end = JobEnd.watch(daemon, new JobEnd.Mounts(mounts, linked), outputs, recorder, errors);
            daemon.reportServing();
            started = true;
            sendLaunch('X', job.sources.paths().stream().map(mountPoints::get).toList(), job.command);
            end.serveUntilJobEnds();
        }
    }

    /** The job can do without a mount of a directory that only its links lead to. */
    private List<Mount> open(Daemon daemon, List<MountSpec> specs, List<String> linked) throws IOException {
        // Otherwise the first mount would create the cache directory inside a later source, which then refuses it.
        for (MountSpec spec : specs.subList(1, specs.size())) {
            if (!linked.contains(spec.mountPoint())) {
                spec.cacheDirectory(spec.mountPoint());
            }
        }
        List<Mount> mounts = new ArrayList<>();
        for (MountSpec spec : specs) {
            try {
                mounts.add(daemon.open(spec, PathArguments.openSource(spec.source(), false)));
            } catch (UserError e) {
                if (!linked.contains(spec.mountPoint())) {
                    throw e;
                }
                errors.accept("warning: not following the links to " + spec.source() + ": " + e.getMessage());
            }
        }
        return mounts;
    }

    /** Runs a job that is part of a rollout: on mounts if it has a spec and mounting works, and otherwise raw. */
    public void runInRollout(@Nullable MountSpec common, @Nullable Recorder recorder) throws IOException {
        if (common != null && recorder != null) {
            try {
                runMounted(common, recorder);
                return;
            } catch (IOException | UncheckedIOException e) {
                if (started || placer.hasUsedNamespace()) {
                    throw e;
                }
                errors.accept("warning: cannot mount, so running on the raw path: " + e.getMessage());
                recorder.noteMountFailed();
            }
        }
        sendLaunch('X', job.sources.paths(), job.command);
        Host.leaveWorkingDirectory();
        SuccessorState.JobOutputs outputs = new SuccessorState.JobOutputs(null, job.reportFile, false);
        if (recorder != null || job.reportFile != null) {
            JobEnd.await(JobEnd.Mounts.NONE, outputs, recorder, errors);
        }
    }

    /** Takes over the mounts of a running job from a predecessor. {@link JobEnd#serveUntilJobEnds} comes next. */
    public static JobEnd resume(Daemon daemon, SuccessorState state, Consumer<String> errors) throws IOException {
        Recorder recorder = null;
        try {
            String resultFile = state.job().resultFile();
            recorder = resultFile == null
                    ? null
                    : Recorder.resume(resultFile, state.mounts().get(0).spec().source());
        } catch (IOException e) {
            errors.accept("warning: this job's result cannot be recorded: " + e.getMessage());
        }
        List<Mount> mounts =
                daemon.resume(state, spec -> Host.uid() != 0 && !PrivateMounts.isPrivateMountPoint(spec.mountPoint()));
        for (Mount mount : mounts) {
            if (PrivateMounts.isPrivateMountPoint(mount.mountPoint())) {
                mount.removeMountPointOnClose();
            }
        }
        return JobEnd.watch(daemon, new JobEnd.Mounts(mounts, List.of()), state.job(), recorder, errors);
    }
}
