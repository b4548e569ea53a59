package io.balefs.cli.mount;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.balefs.measure.experiment.Experiment;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ExperimentFileTest {
    @TempDir
    Path scratch;

    private final List<String> warnings = new ArrayList<>();

    private Experiment read(String arms) throws IOException {
        return ExperimentFile.read(
                Files.writeString(scratch.resolve("e.toml"), "results = 'out'\n" + arms.replace(';', '\n'))
                        .toString(),
                warnings::add);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "[arms.a];share = 25;ttl = '5m'",
                "[arms.a];share = '25 %';[arms.a.options];ttl = '5m'",
                "[arms.raw];share = 0.75;[arms.a];share = 0.25;options = ['--ttl', '5m']",
                "[[arms]];name = 'control';raw = true;[[arms]];name = 'a';share = '0,25';options = '--ttl=5m'"
            })
    void armsCanBeWrittenInSeveralWays(String arms) throws IOException {
        Experiment experiment = read(arms);
        assertThat(experiment.resultsDirectory()).isEqualTo(scratch.toRealPath() + "/out");
        assertThat(experiment.treatments()).singleElement().satisfies(arm -> {
            assertThat(arm.share()).isEqualTo(0.25);
            assertThat(arm.options().toString()).containsPattern("\"ttl\":\\[?\"5m\"");
        });
        assertThat(warnings).isEmpty();
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '`',
            value = {
                "[arms.a];share = 0;tll = '5m'|Did you mean 'ttl'",
                "[arms.a];share = -1|needs a share",
                "[arms.a];share = 60;[arms.b];share = 60|add up to 120.0 %",
                "[arms.raw];ttl = 1;[arms.a];share = 1|takes no 'ttl'",
                "[arms.raw];share = 100|no arm that mounts",
                "asign_by = 'host'|Did you mean 'assign_by'"
            })
    void mistakesAreNamed(String arms, String cause) {
        assertThatThrownBy(() -> read(arms)).hasMessageContainingAll("e.toml", cause);
    }

    @Test
    void raisingASharesKeepsEachJobInItsArm() throws IOException {
        Map<String, String> before = Map.of();
        for (int share : List.of(0, 5, 20, 50)) {
            Experiment experiment = read("[arms.a];share = " + share + ";[arms.b];share = " + share);
            Map<String, String> arms = new HashMap<>();
            for (int job = 1_000_000; job < 1_010_000; job++) {
                Experiment.Arm arm = experiment.assign(Integer.toString(job));
                if (arm != null) {
                    arms.put(Integer.toString(job), arm.name());
                }
            }
            assertThat(arms.entrySet().containsAll(before.entrySet())).isTrue();
            assertThat(Collections.frequency(arms.values(), "a")).isCloseTo(100 * share, withinPercentage(12));
            assertThat(arms.size()).isCloseTo(200 * share, withinPercentage(share == 50 ? 0 : 12));
            before = arms;
        }
    }
}
