package io.balefs.measure.experiment;

import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import java.util.List;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds the job id and the workload name, which all the ranks of a job have in common. */
public final class JobIdentity {
    private static final List<String> ID_VARIABLES = List.of(
            "BALEFS_JOB_ID",
            "SLURM_JOB_ID",
            "SLURM_JOBID",
            "PBS_JOBID",
            "LSB_JOBID",
            "JOB_ID",
            "TORCHELASTIC_RUN_ID",
            "PMIX_NAMESPACE");
    private static final Pattern LAUNCHER_WORD =
            Pattern.compile("-.*|\\d+|\\w+=.*|env|srun|mpirun|torchrun|(ba|z)?sh|python[\\d.]*");

    private JobIdentity() {}

    /**
     * The job id from the environment, or null if no scheduler gives one. torchrun sets its id to "none" by default,
     * which does not count.
     */
    public static @Nullable String id() {
        return ID_VARIABLES.stream()
                .map(Host::variable)
                .filter(id -> id != null && !id.equals("none"))
                .findFirst()
                .orElse(null);
    }

    /** The name of the program or script that a command runs, skipping launchers, interpreters and their options. */
    public static String workload(List<String> command) {
        return command.stream()
                .filter(word -> !word.contains(" "))
                .map(LocalPaths::name)
                .filter(word -> !word.isEmpty() && !LAUNCHER_WORD.matcher(word).matches())
                .findFirst()
                .orElse(LocalPaths.name(command.get(0)));
    }
}
