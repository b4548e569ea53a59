package io.balefs.measure.experiment;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

final class JobResultTest {
    private static RunRecord run(String host, Integer stepGpuCount, String... gpus) {
        return new RunRecord(
                1,
                RunRecord.KIND,
                "",
                "a",
                false,
                false,
                "w",
                "job",
                host,
                0,
                1.0,
                0,
                List.of(gpus),
                stepGpuCount,
                null,
                null,
                null,
                List.of());
    }

    private static int gpusOf(RunRecord... runs) {
        return JobResult.of(List.of(runs), 0, note -> {}).get(0).gpus();
    }

    @Test
    void theGpusThatSlurmHidFromEachNodesDaemonAreCounted() {
        assertThat(gpusOf(run("n1", 8, "GPU-a"), run("n2", 4, "GPU-b"))).isEqualTo(12);
    }

    @Test
    void severalRunsOnOneNodeCountItsGpusOnce() {
        assertThat(gpusOf(run("n1", 8, "GPU-a"), run("n1", 8, "GPU-b"))).isEqualTo(8);
    }

    @Test
    void stepsThatRunSideBySideOnOneNodeCountTheGpusThatTheySaw() {
        assertThat(gpusOf(run("n1", 1, "GPU-a"), run("n1", 1, "GPU-b"), run("n2", null, "GPU-c")))
                .isEqualTo(3);
    }
}
