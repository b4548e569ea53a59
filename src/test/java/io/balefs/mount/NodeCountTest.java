package io.balefs.mount;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

final class NodeCountTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            ''                                                      | python train.py                 | 1
            SLURM_JOB_NUM_NODES=16                                  | ''                              | 16
            SLURM_JOB_NUM_NODES=many                                | ''                              | 1
            OMPI_COMM_WORLD_SIZE=30 OMPI_COMM_WORLD_LOCAL_SIZE=8    | ''                              | 4
            PMI_SIZE=16 MPI_LOCALNRANKS=2                           | ''                              | 8
            WORLD_SIZE=64 LOCAL_WORLD_SIZE=8                        | ''                              | 8
            WORLD_SIZE=64                                           | ''                              | 1
            PBS_NODEFILE=/nonexistent                               | ''                              | 1
            ''                                                      | torchrun --nnodes 4 train.py    | 4
            ''                                                      | torchrun --nnodes=2:32 train.py | 32
            ''                                                      | python a.py --num_nodes 9000    | 1
            ''                                                      | torchrun a.py --num_nodes 9000  | 1
            SLURM_NNODES=2                                          | deepspeed --num_nodes=6 a.py    | 6
            """)
    void isTakenFromTheLauncher(String environment, String command, int expected) {
        Map<String, String> variables = new HashMap<>();
        for (String pair : ByteStrings.split(environment, ' ')) {
            variables.put(
                    ByteStrings.split(pair, '=').get(0),
                    ByteStrings.split(pair, '=').get(1));
        }
        assertThat(NodeCount.of(variables::get, ByteStrings.split(command, ' ')))
                .isEqualTo(expected);
    }

    @Test
    void aHostFileCountsEachHostOnce(@TempDir Path scratch) throws IOException {
        Path hosts = Files.writeString(scratch.resolve("hosts"), "a\na\nb\nb\nc\n");
        assertThat(NodeCount.of(Map.of("PBS_NODEFILE", hosts.toString())::get, List.of()))
                .isEqualTo(3);
    }
}
