package io.balefs.measure.sizing;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class RequirementsTest {
    private static final Requirements.Reads NO_READS = new Requirements.Reads(0, 1, 0, 0, 0, 0);

    private static Requirements requirements(
            boolean serving, Requirements.Reads reads, double parameters, int replicas) {
        return new Requirements(
                0,
                8,
                serving,
                reads,
                new Requirements.Checkpoints(parameters, 14, 0, 30, 600, 3),
                new Requirements.ModelLoads(replicas, 0, 60),
                new Requirements.Storage(0, 1, 0, null, 0));
    }

    @Test
    void valuesThatCannotBeSizedAreNamed() {
        assertThat(requirements(false, NO_READS, 0, 0).problem()).startsWith("there is nothing to size");
        assertThat(requirements(false, NO_READS, 70, 0).problem()).contains("for billions, write 70");
        assertThat(requirements(false, NO_READS, 0, 4).problem()).startsWith("--replicas needs");
        assertThat(requirements(false, new Requirements.Reads(1000, 1, 64, 0, 0, 0), 0, 0)
                        .problem())
                .startsWith("read bandwidth needs");
        assertThat(requirements(false, new Requirements.Reads(0, 1, 0, 0, 2e12, 1e12), 0, 0)
                        .problem())
                .startsWith("--total-size needs");
    }

    @Test
    void aServingClusterLoadsOneReplicaAndWritesNoCheckpoints() {
        Requirements implied = requirements(true, NO_READS, 70e9, 0).withImpliedValues();

        assertThat(implied.loads()).isEqualTo(new Requirements.ModelLoads(1, 140e9, 60));
        assertThat(implied.checkpoints().parameters()).isZero();
    }

    @Test
    void aTrainingClusterLoadsNoModelUnlessReplicasAreGiven() {
        Requirements training = requirements(false, NO_READS, 70e9, 0);

        assertThat(training.withImpliedValues()).isEqualTo(training);
        assertThat(requirements(false, NO_READS, 70e9, 4).withImpliedValues().loads())
                .isEqualTo(new Requirements.ModelLoads(4, 140e9, 60));
    }
}
