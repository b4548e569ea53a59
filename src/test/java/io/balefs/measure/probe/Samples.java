package io.balefs.measure.probe;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Files;
import java.nio.file.Path;

/** Real counter files and traces, which are not part of the project. */
public final class Samples {
    private static final Path BESIDE_THE_CHECKOUT = Path.of("../shared/samples");

    private Samples() {}

    /**
     * Finds a sample in the directory that BALEFS_SAMPLES names, or else beside the checkout. The test is skipped only
     * when there is neither. Otherwise a missing sample fails the test, so that a wrong name cannot go unnoticed.
     */
    public static Path find(String name) {
        String named = System.getenv("BALEFS_SAMPLES");
        boolean isNamed = named != null && !named.isEmpty();
        assumeTrue(isNamed || Files.isDirectory(BESIDE_THE_CHECKOUT), "needs the samples; set BALEFS_SAMPLES");
        Path path =
                (isNamed ? Path.of(named) : BESIDE_THE_CHECKOUT).resolve(name).toAbsolutePath();
        assertThat(path).as("the sample %s", name).exists();
        return path;
    }
}
