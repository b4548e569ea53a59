package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Summary;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class UserCommandTest {
    @Test
    void aGpuThatWasOnlyTouchedIsNotCounted() {
        Map<String, Map<Metric, Double>> gpus = Map.of(
                "a", Map.of(Metric.UTILIZATION_PERCENT, 95.0),
                "b", Map.of(Metric.UTILIZATION_PERCENT, 20.0),
                "c", Map.of(Metric.UTILIZATION_PERCENT, 0.1),
                "d", Map.of());
        assertThat(UserCommand.workingGpus(gpus)).isEqualTo(2);
    }

    @Test
    void theSecondSourcesVariableDoesNotNameTheFirst() {
        List<String> command = List.of("sh", "-c", "ls $BALEFS_ROOT_2");
        assertThat(UserCommand.namesSource(command, 0)).isFalse();
        assertThat(UserCommand.namesSource(command, 1)).isTrue();
    }

    @Test
    void aSuggestedCommandHasTheSourcesPathsAndVariables() {
        assertThat(UserCommand.standalone(List.of("job", "{root2}", "$BALEFS_ROOT", "{root3}"), List.of("/a", "/$1 b")))
                .containsExactly(
                        "env", "BALEFS_ROOT=/a", "BALEFS_ROOT_2=/$1 b", "job", "/$1 b", "$BALEFS_ROOT", "{root3}");
    }

    @Test
    void aVeryLongWordIsQuotedLikeAnyOther() {
        String classes = "n01440764,".repeat(10_000);
        assertThat(Summary.command(classes, classes + " ")).isEqualTo("balefs " + classes + " '" + classes + " '");
    }
}
