package io.balefs.job;

import io.balefs.measure.experiment.Recorder;
import io.balefs.measure.probe.StorageLoad;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.mount.Daemon;
import io.balefs.mount.Mount;
import io.balefs.mount.MountStatus;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.Host;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The thread that waits for a job to end, records the job's result if it is part of a rollout, and ends the process. */
public final class JobEnd {
    private static final int KILLED_STATUS = 128 + 9;

    private final Daemon daemon;
    private final Mount mount;
    private final @Nullable Recorder recorder;
    private final Consumer<String> errors;
    private final Semaphore jobStarted = new Semaphore(0);
    private final FutureTask<Boolean> task = new FutureTask<>(this::exitWithTheJob, true);

    private JobEnd(Daemon daemon, Mount mount, @Nullable Recorder recorder, Consumer<String> errors) {
        this.daemon = daemon;
        this.mount = mount;
        this.recorder = recorder;
        this.errors = errors;
    }

    /** Call this before the job starts, because the job may take every thread that the system has left. */
    static JobEnd watch(Daemon daemon, Mount mount, @Nullable Recorder recorder, Consumer<String> errors) {
        JobEnd end = new JobEnd(daemon, mount, recorder, errors);
        Threads.start("balefs-job", end.task);
        return end;
    }

    /** Serves until the job ends, which ends the process. Returns only if the job has unmounted and is not recorded. */
    public void serveUntilJobEnds() throws IOException {
        Host.leaveWorkingDirectory();
        jobStarted.release();
        daemon.addOptionalThreads();
        try {
            daemon.awaitNoMounts();
        } finally {
            // The job's result is recorded even if its mount could not be closed.
            if (recorder != null) {
                Threads.await(task);
            }
        }
    }

    private void exitWithTheJob() {
        jobStarted.acquireUninterruptibly();
        try {
            try {
                await(
                        recorder,
                        () -> StorageProbe.ofMount(MountStatus.sourceLoad(mount.sourceMetrics(), false)),
                        errors);
            } finally {
                daemon.closeForExit();
            }
        } catch (IOException e) {
            errors.accept(String.valueOf(e.getMessage()));
        }
        Host.exit(0);
    }

    /** Waits for the runner to report the job's end, and records it. {@code mountLoad} is what the source was asked. */
    static void await(@Nullable Recorder recorder, Supplier<@Nullable StorageLoad> mountLoad, Consumer<String> errors)
            throws IOException {
        if (recorder != null) {
            recorder.watchGpus();
        }
        SupervisorSocket.Message end = SupervisorSocket.RUNNER.receive();
        try {
            if (recorder != null) {
                // If there is no message, the runner has been killed, and the job with it.
                recorder.finish(end.kind() == 'E' ? Integer.parseInt(end.word()) : KILLED_STATUS, mountLoad.get());
            }
        } catch (UserError e) {
            errors.accept("warning: " + e.getMessage());
        }
    }
}
