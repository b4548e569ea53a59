package io.balefs.cli.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.OptionFile;
import io.balefs.measure.experiment.Experiment;
import io.balefs.measure.experiment.JobIdentity;
import io.balefs.measure.experiment.Recorder;
import io.balefs.measure.probe.StorageLoad;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.Host;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;

/** A job's part in an A/B rollout. */
public final class ExperimentOptions {
    @Option(
            names = "--experiment",
            paramLabel = "FILE",
            description = "A TOML file of arms and shares. The job runs in one, and its result is saved.")
    @Nullable
    String file;

    @Option(
            names = "--workload",
            paramLabel = "LABEL",
            description =
                    "Jobs with one label are compared (default: the file's, the Slurm job's name or the script's).")
    @Nullable
    String workload;

    @Option(
            names = "--job-id",
            paramLabel = "ID",
            description = "What the arm is chosen by (default: the scheduler's job id, or else the host).")
    @Nullable
    String jobId;

    /** How the job is to run. Without a recorder it takes no part. */
    record Part(boolean raw, @Nullable Recorder recorder) {}

    /** Puts the arm's options over the others. Whatever goes wrong, the job runs raw. */
    Part join(String source, List<String> command, MountOptions options, CommandSpec spec) {
        try {
            String path = requireNonNull(file);
            Experiment experiment =
                    Threads.within(Recorder.TIMEOUT, path, () -> ExperimentFile.read(path, ExperimentOptions::warn));
            String id = jobId != null ? jobId : JobIdentity.id();
            Experiment.Arm arm = experiment.assign(id == null || experiment.byHost() ? Host.name() : id);
            if (arm != null) {
                OptionFile.apply(path, arm.options(), options, List.of(), option -> false);
                options.settings(source, source, spec);
            }
            String label = Stream.of(
                            workload,
                            Host.variable("BALEFS_WORKLOAD"),
                            experiment.workload(),
                            Host.variable("SLURM_JOB_NAME"))
                    .filter(Objects::nonNull)
                    .findFirst()
                    .orElse(JobIdentity.workload(command));
            String name = arm == null ? experiment.rawName() : arm.name();
            Recorder recorder = Recorder.start(
                    experiment.resultsDirectory(),
                    new Recorder.Entry(
                            experiment.name(),
                            name,
                            arm == null,
                            label,
                            id != null ? id : UUID.randomUUID().toString()),
                    source);
            Console.note("balefs: this job is in the arm '" + name + "'");
            return new Part(arm == null, recorder);
        } catch (IOException | ParameterException e) {
            warn(e.getMessage() + (String.valueOf(e.getMessage()).matches("(?s).*[.?]") ? "" : ".")
                    + " Running on the raw path, outside the experiment.");
            return new Part(true, null);
        }
    }

    /** Waits for the job's end, and records it. {@code mount} gives what the mount asked of the source. */
    public static void awaitJob(@Nullable Recorder recorder, Supplier<@Nullable StorageLoad> mount) throws IOException {
        if (recorder != null) {
            recorder.watchGpus();
        }
        SupervisorSocket.Message end = SupervisorSocket.RUNNER.receive();
        try {
            if (recorder != null) {
                // Without a word, the runner has been killed, and the job with it.
                recorder.finish(end.kind() == 'E' ? Integer.parseInt(end.word()) : 128 + 9, mount.get());
            }
        } catch (UserError e) {
            warn(String.valueOf(e.getMessage()));
        }
    }

    static void warn(String message) {
        Console.error("warning: " + message);
    }
}
