package io.balefs.util;

import io.balefs.sys.Host;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * This process's place among the tasks that a launcher such as srun or mpirun started together.
 *
 * @param size the number of tasks
 * @param job a name that all the tasks share, and that is safe in a file name
 */
public record TaskRank(int rank, int size, String job) {
    public static final TaskRank SINGLE_TASK = new TaskRank(0, 1, "");

    /** A launcher, by the variables in which it gives each task its rank and the number of tasks. */
    private enum Launcher {
        OPEN_MPI("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        MPICH("PMI_RANK", "PMI_SIZE"),
        TORCHRUN("RANK", "WORLD_SIZE"),
        /** SLURM_NTASKS is not used because a batch script has it too. Only a task of srun has SLURM_STEP_NUM_TASKS. */
        SRUN("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");

        private final String rankVariable;
        private final String sizeVariable;

        Launcher(String rankVariable, String sizeVariable) {
            this.rankVariable = rankVariable;
            this.sizeVariable = sizeVariable;
        }
    }

    private static final String SLURM_STEP = "SLURM_STEP_ID";

    private static final List<String> JOB_NAMES =
            List.of("SLURM_JOB_ID", SLURM_STEP, "PMIX_NAMESPACE", "PBS_JOBID", "TORCHELASTIC_RUN_ID");

    public static TaskRank fromEnvironment() throws UserError {
        return from(Host::variable);
    }

    static TaskRank from(Function<String, @Nullable String> variables) throws UserError {
        for (Launcher launcher : Launcher.values()) {
            String rank = variables.apply(launcher.rankVariable);
            String size = variables.apply(launcher.sizeVariable);
            if (rank != null && size != null) {
                boolean oneStep = areOneSlurmStep(launcher, size, variables);
                String job = JOB_NAMES.stream()
                        .filter(name -> oneStep || !name.equals(SLURM_STEP))
                        .map(variables)
                        .filter(Objects::nonNull)
                        .collect(Collectors.joining("."));
                return checked(number(launcher.rankVariable, rank), number(launcher.sizeVariable, size), job);
            }
        }
        return SINGLE_TASK;
    }

    /**
     * Whether all the tasks are in the same Slurm step, if they are in any. Every task must come to the same answer, so
     * it cannot rest on the number of tasks on this node, which may differ between nodes.
     */
    private static boolean areOneSlurmStep(
            Launcher launcher, String size, Function<String, @Nullable String> variables) {
        return switch (launcher) {
            // mpirun starts its own node's ranks outside any step, and uses srun only for the other nodes.
            case OPEN_MPI -> false;
            // MPICH's mpiexec, Hydra, starts a proxy on every node, its own included, with a single srun.
            case MPICH, SRUN -> true;
            // A script may start a step for each node. One step holds all the ranks if its tasks are the ranks
            // themselves, or are all the torchrun processes, which GROUP_WORLD_SIZE counts.
            case TORCHRUN -> {
                String stepTasks = variables.apply(Launcher.SRUN.sizeVariable);
                yield stepTasks != null
                        && (stepTasks.equals(size) || stepTasks.equals(variables.apply("GROUP_WORLD_SIZE")));
            }
        };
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
        return number(name, String.valueOf(Host.variable(name)));
    }

    private static int number(String name, String value) throws UserError {
        if (!value.matches("\\d{1,6}")) {
            throw new UserError(name + " is '" + value + "', which is not a whole number");
        }
        return Integer.parseInt(value);
    }
}
