package io.balefs.measure.probe;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class JobProbeTest {
    /** A shell starts a second shell, which prints its id and waits for its input to end. */
    @ParameterizedTest
    @CsvSource({"'', worker, true", "LOCAL_RANK=1, rank, false", "LOCAL_RANK=1, --multiprocessing-fork, true"})
    void aChildThatRunsItsParentsProgramWorksForItUnlessItIsARank(String variable, String argument, boolean isWorker)
            throws IOException, InterruptedException {
        Process parent =
                new ProcessBuilder("sh", "-c", variable + " sh -c 'echo $$; read line' " + argument + "; true").start();
        try {
            long child = Long.parseLong(parent.inputReader().readLine());
            assertThat(new JobProbe(parent.pid()).ownerOf(child)).isEqualTo(isWorker ? parent.pid() : child);
        } finally {
            parent.getOutputStream().close();
            parent.waitFor();
        }
    }
}
