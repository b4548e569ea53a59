package io.balefs.job;

import io.balefs.control.Status;
import io.balefs.measure.experiment.Recorder;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.mount.Daemon;
import io.balefs.mount.Mount;
import io.balefs.mount.SuccessorState.JobOutputs;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.IoAction;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The thread that waits for a job to end, writes the job's outputs, and ends the process. */
public final class JobEnd {
    private static final int KILLED_STATUS = 128 + 9;

    /** The statuses of a command that could not be run, whose error should stay the last line. */
    private static final List<Integer> NOT_RUN_STATUSES = List.of(126, 127);

    private final Daemon daemon;
    private final Mounts mounts;
    private final JobOutputs outputs;
    private final @Nullable Recorder recorder;
    private final Consumer<String> errors;
    private final Semaphore jobStarted = new Semaphore(0);
    private final FutureTask<Boolean> task = new FutureTask<>(this::exitWithTheJob, true);

    /** A job's mounts, and the sources among them that {@code --follow-links} has added. */
    record Mounts(List<Mount> all, List<String> linkedDirectories) {
        static final Mounts NONE = new Mounts(List.of(), List.of());
    }

    private JobEnd(
            Daemon daemon, Mounts mounts, JobOutputs outputs, @Nullable Recorder recorder, Consumer<String> errors) {
        this.daemon = daemon;
        this.mounts = mounts;
        this.outputs = outputs;
        this.recorder = recorder;
        this.errors = errors;
    }

    /** Call this before the job starts, because the job may take every thread that the system has left. */
    static JobEnd watch(
            Daemon daemon, Mounts mounts, JobOutputs outputs, @Nullable Recorder recorder, Consumer<String> errors) {
        JobEnd end = new JobEnd(daemon, mounts, outputs, recorder, errors);
        Threads.start("balefs-job", end.task);
        return end;
    }

    /** Serves until the job ends, which ends the process. Returns only if the job has unmounted and has no outputs. */
    public void serveUntilJobEnds() throws IOException {
        Host.leaveWorkingDirectory();
        jobStarted.release();
        daemon.addOptionalThreads();
        try {
            daemon.awaitNoMounts();
        } finally {
            // The job's files are written even if a mount could not be closed.
            if (recorder != null || outputs.reportFile() != null) {
                Threads.await(task);
            }
        }
    }

    private void exitWithTheJob() {
        jobStarted.acquireUninterruptibly();
        try {
            try {
                await(mounts, outputs, recorder, errors);
            } finally {
                daemon.closeForExit();
            }
        } catch (IOException e) {
            errors.accept(String.valueOf(e.getMessage()));
        }
        closeOutput();
        Host.exit(0);
    }

    /** A thread that is stuck on a stalled source outlives the exit, and would keep a reader of the job's output waiting. */
    private static void closeOutput() {
        try (Fd nothing = Fd.open("/dev/null", Fd.O_WRONLY)) {
            nothing.duplicateTo(Fd.STANDARD_OUTPUT.number());
            nothing.duplicateTo(Fd.STANDARD_ERROR.number());
        } catch (ErrnoException e) {
            // The output is closed when the last thread has ended.
        }
    }

    /** Waits for the runner to report the job's end, and writes the job's outputs. A job that ran raw has no mounts. */
    static void await(Mounts mounts, JobOutputs outputs, @Nullable Recorder recorder, Consumer<String> errors)
            throws IOException {
        if (recorder != null) {
            recorder.watchGpus();
        }
        SupervisorSocket.Message end = SupervisorSocket.RUNNER.receive();
        // If there is no message, the runner has been killed, and the job with it.
        int exitStatus = end.kind() == 'E' ? Integer.parseInt(end.word()) : KILLED_STATUS;
        List<Status> statuses = mounts.all.stream().map(Mount::status).toList();
        if (recorder != null) {
            List<Status.SourceLoad> loads =
                    statuses.stream().map(Status::sourceLoad).toList();
            warnIfFails(
                    () -> recorder.finish(exitStatus, loads.isEmpty() ? null : StorageProbe.ofMounts(loads)), errors);
        }
        ClosingLines lines = new ClosingLines(statuses, mounts.linkedDirectories, exitStatus);
        String reportFile = outputs.reportFile();
        if (reportFile != null) {
            JobReport report = new JobReport(Json.SCHEMA, Host.name(), exitStatus, lines.advice(), statuses);
            warnIfFails(() -> report.save(reportFile), errors);
        }
        if (outputs.closingLines() && !NOT_RUN_STATUSES.contains(exitStatus)) {
            lines.toList().forEach(errors);
        }
    }

    private static void warnIfFails(IoAction write, Consumer<String> errors) throws IOException {
        try {
            write.run();
        } catch (UserError e) {
            errors.accept("warning: " + e.getMessage());
        }
    }
}
