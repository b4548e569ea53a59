package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

final class TaskRankTest {
    private static TaskRank inSlurmJob(String variables) throws UserError {
        Map<String, String> environment = Arrays.stream(("SLURM_JOB_ID=77 " + variables).split(" "))
                .map(word -> word.split("=", 2))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
        return TaskRank.from(environment::get);
    }

    @Test
    void openMpisRanksAgreeOnTheJobThoughOnlyThoseOnOtherNodesAreInAStep() throws UserError {
        String mpirun = "OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=1234 ";

        assertThat(inSlurmJob(mpirun + "OMPI_COMM_WORLD_RANK=0 SLURM_PROCID=0"))
                .isEqualTo(new TaskRank(0, 2, "77.1234"));
        assertThat(inSlurmJob(mpirun + "OMPI_COMM_WORLD_RANK=1 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2"))
                .isEqualTo(new TaskRank(1, 2, "77.1234"));
    }

    @Test
    void torchrunsRanksAgreeOnTheJobThoughEachNodeIsAStepOfItsOwn() throws UserError {
        String torchrun =
                "WORLD_SIZE=2 GROUP_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=a SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 ";

        assertThat(inSlurmJob(torchrun + "RANK=0 SLURM_STEP_ID=0")).isEqualTo(new TaskRank(0, 2, "77.a"));
        assertThat(inSlurmJob(torchrun + "RANK=1 SLURM_STEP_ID=1")).isEqualTo(new TaskRank(1, 2, "77.a"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", " PMI_RANK=1 PMI_SIZE=4", " RANK=1 WORLD_SIZE=4"})
    void eachStepOfSrunIsAJobOfItsOwn(String furtherVariables) throws UserError {
        assertThat(inSlurmJob("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_ID=3" + furtherVariables))
                .isEqualTo(new TaskRank(1, 4, "77.3"));
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 2, 3})
    void torchrunsRanksKeepTheStepThatStartedAllNodesHoweverManyRanksANodeHas(int ranksOnNode) throws UserError {
        assertThat(inSlurmJob("RANK=1 WORLD_SIZE=6 GROUP_WORLD_SIZE=3 TORCHELASTIC_RUN_ID=none SLURM_PROCID=0"
                        + " SLURM_STEP_NUM_TASKS=3 SLURM_STEP_ID=4 LOCAL_WORLD_SIZE=" + ranksOnNode))
                .isEqualTo(new TaskRank(1, 6, "77.4.none"));
    }

    @Test
    void hydrasRanksKeepTheStepOfTheirProxies() throws UserError {
        assertThat(inSlurmJob("PMI_RANK=9 PMI_SIZE=16 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=4"))
                .isEqualTo(new TaskRank(9, 16, "77.4"));
    }

    @Test
    void aBatchScriptIsASingleTask() throws UserError {
        assertThat(inSlurmJob("SLURM_PROCID=0 SLURM_NTASKS=8")).isEqualTo(TaskRank.SINGLE_TASK);
    }
}
