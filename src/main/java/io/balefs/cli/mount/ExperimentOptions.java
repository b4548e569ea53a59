package io.balefs.cli.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cli.common.Console;
import io.balefs.measure.experiment.Experiment;
import io.balefs.measure.experiment.JobIdentity;
import io.balefs.measure.experiment.Recorder;
import io.balefs.mount.MountSpec;
import io.balefs.sys.Host;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that enter a job in an A/B rollout. */
final class ExperimentOptions {
    @Option(
            names = "--experiment",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 4,
            paramLabel = "FILE",
            description = "A TOML file of arms and shares. The job runs in one, and its result is saved.")
    @Nullable
    String file;

    @Option(
            names = "--workload",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 5,
            paramLabel = "LABEL",
            description =
                    "Jobs with one label are compared (default: the file's, the Slurm job's name or the script's).")
    @Nullable
    String workload;

    @Option(
            names = "--job-id",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 6,
            paramLabel = "ID",
            description = "What the arm is chosen by (default: the scheduler's job id, or else the host).")
    @Nullable
    String jobId;

    /**
     * How the job is to run.
     *
     * @param spec null for the raw path
     * @param recorder null if the job takes no part in the rollout
     */
    record Assignment(@Nullable MountSpec spec, @Nullable Recorder recorder) {}

    /** Chooses the job's arm, and puts the arm's options over the spec's. Whatever goes wrong, the job runs raw. */
    Assignment assign(MountSpec spec, String source, List<String> command) {
        try {
            String path = requireNonNull(file);
            Experiment experiment =
                    Threads.within(Recorder.TIMEOUT, path, () -> ExperimentFile.read(path, ExperimentOptions::warn));
            String id = jobId != null ? jobId : JobIdentity.id();
            Experiment.Arm arm = experiment.assign(id == null || experiment.byHost() ? Host.name() : id);
            MountSpec armSpec = null;
            if (arm != null) {
                armSpec = withArm(spec, MountFlags.inTable(path, arm.options(), List.of(), flag -> false));
                armSpec.check();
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
            return new Assignment(armSpec, recorder);
        } catch (IOException | MountSpec.InvalidOptionsException e) {
            warn(e.getMessage() + (String.valueOf(e.getMessage()).matches("(?s).*[.?]") ? "" : ".")
                    + " Running on the raw path, outside the experiment.");
            return new Assignment(null, null);
        }
    }

    /** An option that the arm cannot go with is dropped, so that no job leaves its arm because of its user's defaults. */
    static MountSpec withArm(MountSpec spec, Map<String, List<String>> arm) {
        Map<String, List<String>> kept = new HashMap<>(spec.options());
        MountSettings.ruledOutBy(arm).forEach(kept::remove);
        return new MountSpec(spec.source(), spec.mountPoint(), kept, spec.nodes()).with(arm);
    }

    private static void warn(String message) {
        Console.error("warning: " + message);
    }
}
