package io.balefs.util;

import io.balefs.sys.Host;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;

/**
 * This process's place among the tasks that a launcher such as srun or mpirun started together.
 *
 * @param size the number of tasks
 * @param job a name that all the tasks share, and that is safe in a file name
 */
public record TaskRank(int rank, int size, String job) {
    public static final TaskRank SINGLE_TASK = new TaskRank(0, 1, "");

    /**
     * The variables that hold the rank and the size under Open MPI, MPICH and its derivatives, torchrun and srun.
     * SLURM_NTASKS is not used because a batch script has it too, whereas only a task of srun has SLURM_STEP_NUM_TASKS.
     */
    private static final List<List<String>> LAUNCHERS = List.of(
            List.of("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
            List.of("PMI_RANK", "PMI_SIZE"),
            List.of("RANK", "WORLD_SIZE"),
            List.of("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"));

    private static final List<String> JOB_NAMES =
            List.of("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "PBS_JOBID", "TORCHELASTIC_RUN_ID");

    public static TaskRank fromEnvironment() throws UserError {
        for (List<String> names : LAUNCHERS) {
            if (Host.variable(names.get(0)) != null && Host.variable(names.get(1)) != null) {
                String job = JOB_NAMES.stream()
                        .map(Host::variable)
                        .filter(Objects::nonNull)
                        .collect(Collectors.joining("."));
                return checked(number(names.get(0)), number(names.get(1)), job);
            }
        }
        return SINGLE_TASK;
    }

    /** As {@link #fromEnvironment}, and also the tasks of a Slurm array, which need not run at the same time. */
    public static TaskRank withArrays() throws UserError {
        TaskRank launched = fromEnvironment();
        if (launched.size > 1 || Host.variable("SLURM_ARRAY_TASK_COUNT") == null) {
            return launched;
        }
        int first = Host.variable("SLURM_ARRAY_TASK_MIN") == null ? 0 : number("SLURM_ARRAY_TASK_MIN");
        int step = Host.variable("SLURM_ARRAY_TASK_STEP") == null ? 1 : Math.max(1, number("SLURM_ARRAY_TASK_STEP"));
        int count = number("SLURM_ARRAY_TASK_COUNT");
        if (Host.variable("SLURM_ARRAY_TASK_MAX") != null
                && number("SLURM_ARRAY_TASK_MAX") != first + (count - 1) * step) {
            throw new UserError(
                    "the array's indices are not evenly spaced; give each task its share with --task RANK/COUNT");
        }
        return checked(
                (number("SLURM_ARRAY_TASK_ID") - first) / step,
                count,
                Objects.requireNonNullElse(Host.variable("SLURM_ARRAY_JOB_ID"), ""));
    }

    private static TaskRank checked(int rank, int size, String job) throws UserError {
        if (rank < 0 || rank >= size) {
            throw new UserError("the launcher's variables make this rank " + rank + " of only " + size);
        }
        return new TaskRank(rank, size, job.replaceAll("[^\\w.]", "_"));
    }

    private static int number(String name) throws UserError {
        String value = String.valueOf(Host.variable(name));
        if (!value.matches("\\d{1,6}")) {
            throw new UserError(name + " is '" + value + "', which is not a whole number");
        }
        return Integer.parseInt(value);
    }
}
