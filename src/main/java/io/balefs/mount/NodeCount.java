package io.balefs.mount;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds out on how many nodes a job runs, so that each node can take its share of {@code --check-rate}. */
public final class NodeCount {
    /** Set by Slurm, Torque, Grid Engine, Open MPI 4 and torchrun. */
    private static final List<String> COUNTS = List.of(
            "SLURM_JOB_NUM_NODES",
            "SLURM_NNODES",
            "PBS_NUM_NODES",
            "NHOSTS",
            "OMPI_MCA_orte_num_nodes",
            "GROUP_WORLD_SIZE",
            "PET_NNODES");

    /** The ranks of the job and of this node, as Open MPI, MPICH and PyTorch's launchers give them. */
    private static final List<List<String>> RANK_COUNTS = List.of(
            List.of("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
            List.of("PMI_SIZE", "MPI_LOCALNRANKS"),
            List.of("WORLD_SIZE", "LOCAL_WORLD_SIZE"));

    /** PBS and LSF name a file that has a line for each of the job's slots, with that slot's host. */
    private static final List<String> HOST_FILES = List.of("PBS_NODEFILE", "LSB_DJOB_HOSTFILE");

    /** A count, or torchrun's MIN:MAX for an elastic job. */
    private static final Pattern COUNT = Pattern.compile("(?:\\d+:)?([1-9]\\d{0,6})");

    /**
     * torchrun, DeepSpeed and Accelerate set their variables only for the ranks that they start. This pattern finds their
     * own options, which end at the script: a script's {@code --num_nodes} can be the size of a graph.
     */
    private static final Pattern LAUNCH = Pattern.compile(
            "\\b(?:torchrun|torch\\.distributed\\.\\w+|deepspeed|accelerate) (.*?)(?:\\.py\\b|$)", Pattern.DOTALL);

    private static final Pattern OPTION = Pattern.compile("--(?:nnodes|num[-_]nodes|num[-_]machines)[= ]+(\\S+)");

    private NodeCount() {}

    /** The largest count that a variable or the job's command gives; 1 if none does. */
    public static int of(UnaryOperator<@Nullable String> variables, List<String> command) {
        int nodes = 1;
        for (String name : COUNTS) {
            nodes = Math.max(nodes, parse(variables.apply(name)));
        }
        for (List<String> names : RANK_COUNTS) {
            int here = parse(variables.apply(names.get(1)));
            nodes = here == 0 ? nodes : Math.max(nodes, (parse(variables.apply(names.get(0))) + here - 1) / here);
        }
        for (String name : HOST_FILES) {
            nodes = Math.max(nodes, hostsIn(variables.apply(name)));
        }
        for (Matcher launch = LAUNCH.matcher(String.join(" ", command)); launch.find(); ) {
            Matcher option = OPTION.matcher(launch.group(1));
            nodes = option.find() ? Math.max(nodes, parse(option.group(1))) : nodes;
        }
        return nodes;
    }

    private static int parse(@Nullable String text) {
        Matcher count = COUNT.matcher(String.valueOf(text));
        return count.matches() ? Integer.parseInt(count.group(1)) : 0;
    }

    private static int hostsIn(@Nullable String path) {
        try {
            return path == null
                    ? 0
                    : Set.copyOf(ByteStrings.split(FdStreams.readText(path), '\n'))
                            .size();
        } catch (IOException e) {
            return 0; // PBS keeps the file only on the job's first node
        }
    }
}
