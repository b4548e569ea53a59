package io.balefs.measure.diagnose;

import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Run;
import io.balefs.measure.report.RunBuilder;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.HumanFormat;
import io.balefs.util.Subprocess;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Carries out one {@code balefs diagnose}: watches the job if there is one, reads the traces and step timers, and
 * returns the report. One thread uses an instance, once.
 */
public final class Diagnoser {
    private static final long POLL_MILLIS = 50;

    private final Inputs inputs;
    private final Consumer<String> progress;
    private final Consumer<String> errors;
    private final RunBuilder report = new RunBuilder("diagnose");
    private final Observations observations = new Observations(report);

    /**
     * What to diagnose. At most one of {@code command} and {@code pid} is given.
     *
     * @param command a job to run and watch to its end, or empty
     * @param pid a running process to watch, for at most {@code pidWatchLimit}
     * @param traces PyTorch profiler traces or directories of them, each as {@code [LABEL=]FILE}
     * @param stepFiles step-timer files, each as {@code [LABEL=]FILE}
     * @param label the conditions of this run; a file's own label overrides them
     * @param dataset the real path of the dataset, if the user gave it
     */
    public record Inputs(
            List<String> command,
            @Nullable Long pid,
            Duration pidWatchLimit,
            List<String> traces,
            List<String> stepFiles,
            RunLabel label,
            @Nullable String dataset,
            List<String> storageInterfaces,
            List<String> fabricInterfaces) {}

    /** {@code errors} is told about a file that cannot be read, when the diagnosis goes on without that file. */
    public Diagnoser(Inputs inputs, Consumer<String> progress, Consumer<String> errors) {
        this.inputs = inputs;
        this.progress = progress;
        this.errors = errors;
    }

    /** Adds the saved results of earlier diagnoses, each as {@code [LABEL=]FILE}, for comparison with this run. */
    public void addSavedResults(List<String> arguments) throws IOException {
        for (String argument : arguments) {
            LabelledPath file = LabelledPath.parse(argument);
            observations.addSaved(file.label(), file.path());
        }
    }

    /** The files are read after the job has been watched, because the job may be what writes them. */
    public Run run() throws IOException {
        boolean watches = inputs.pid != null || !inputs.command.isEmpty();
        List<String> gpuNames = watches ? watch() : List.of();
        try {
            readFiles();
        } catch (UserError e) {
            if (!watches) {
                throw e;
            }
            // The job may have run for hours, so what was seen of it is still reported.
            errors.accept(String.valueOf(e.getMessage()));
            report.failed("Left out: " + e.getMessage());
        }
        Map.of("command", inputs.command, "traces", inputs.traces, "steps", inputs.stepFiles)
                .forEach((name, words) -> report.subject.put(name, String.join(" ", words)));
        Metric headline = observations.conclude();
        report.summary = DiagnosisSummary.withJob(report.summary, inputs.command);
        return report.finish(headline, Environment.capture(1, gpuNames, inputs.dataset == null ? "" : inputs.dataset));
    }

    /** Whether the watched command failed, or a file was left out. */
    public boolean hasFailed() {
        return report.hasFailed();
    }

    private void readFiles() throws IOException {
        for (String argument : inputs.traces) {
            LabelledPath file = LabelledPath.parse(argument);
            observations.addTrace(inputs.label.with(file.label()), file.path());
        }
        for (String argument : inputs.stepFiles) {
            LabelledPath file = LabelledPath.parse(argument);
            observations.addSteps(inputs.label.with(file.label()), file.path());
        }
    }

    /** Watches the process or the command, and returns the names of the GPUs. */
    private List<String> watch() throws IOException {
        try (WatchTargets targets = WatchTargets.open(
                inputs.dataset, inputs.command, inputs.storageInterfaces, inputs.fabricInterfaces, report::note)) {
            if (inputs.pid != null) {
                watchProcess(inputs.pid, targets);
            } else {
                watchCommand(targets);
            }
            return targets.gpus().stream().map(Gpu::name).toList();
        }
    }

    private void watchProcess(long pid, WatchTargets targets) throws IOException {
        if (pid <= 0 || !Host.isRunning(pid)) {
            throw new UserError("there is no process " + pid);
        }
        Duration limit = inputs.pidWatchLimit;
        progress.accept("Watching process " + pid + " for up to " + HumanFormat.seconds(limit.toMillis() / 1e3));
        try (JobWatcher watcher = JobWatcher.start(pid, targets, report)) {
            long startNanos = System.nanoTime();
            while (Host.isRunning(pid) && System.nanoTime() - startNanos < limit.toNanos()) {
                Threads.sleep(POLL_MILLIS);
            }
            observations.addWatched(inputs.label, watcher.stop());
        }
    }

    /** The command's output goes to standard error, which leaves standard output to the report. */
    private void watchCommand(WatchTargets targets) throws IOException {
        Subprocess job;
        try {
            job = new Subprocess(
                    inputs.command, Host.environment(Map.of()), new Fd(0), Fd.STANDARD_ERROR, Fd.STANDARD_ERROR);
        } catch (ErrnoException e) {
            throw new UserError("cannot run " + inputs.command.get(0), e);
        }
        try (job;
                JobWatcher watcher = JobWatcher.start(job.pid(), targets, report)) {
            int status = job.await();
            observations.addWatched(inputs.label, watcher.stop());
            report.findings.put("exit_status", status);
            if (status != 0) {
                report.failed("The command exited with status " + status + ", so this may not show it at work.");
            }
        }
    }
}
