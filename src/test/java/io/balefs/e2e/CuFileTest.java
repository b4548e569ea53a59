package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The GPU memory that cuFile reads into is registered with it. The stand-in in native/doubles insists on that. */
final class CuFileTest {
    private static final String LOAD =
            " LD_LIBRARY_PATH=$PROJECT/target/doubles balefs bench load model.bin --loaders 2 --repeats 1";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeModel() throws IOException {
        rig.ok("head -c 100000 /dev/zero >weights; zip -q0 model.bin weights");
    }

    @Test
    void eachLoadersMemoryIsRegisteredOnceAndDeregisteredAtTheEnd() throws IOException {
        Rig.Run run = rig.sh(LOAD);

        assertThat(run.out()).contains("GPUDirect Storage, 2 loaders");
        assertThat(run.out()).doesNotContain("failed");
        assertThat(run.err()).doesNotContain("cuFile");
    }

    @Test
    void memoryThatCannotBeRegisteredIsReadIntoWithANote() throws IOException {
        Rig.Run run = rig.sh("GPU_DOUBLE=refuse-memory" + LOAD);

        assertThat(run.out()).contains("GPUDirect Storage, 2 loaders");
        assertThat(run.out()).containsOnlyOnce("cuFileBufRegister failed with 5016");
    }
}
