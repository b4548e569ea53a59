package io.balefs.probe;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import org.junit.jupiter.api.Assumptions;

/** Real counter files and traces, which are not part of the project. */
public final class Samples {
    private Samples() {}

    /** Skips the test if the sample is not at hand. */
    public static Path find(String name) {
        Path path = Path.of(Objects.requireNonNullElse(System.getenv("BALEFS_SAMPLES"), "../shared/samples"), name)
                .toAbsolutePath();
        Assumptions.assumeTrue(Files.exists(path), "BALEFS_SAMPLES does not hold " + name);
        return path;
    }
}
