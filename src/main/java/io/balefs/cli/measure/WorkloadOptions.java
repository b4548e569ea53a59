package io.balefs.cli.measure;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.cli.common.OptionFile;
import io.balefs.cli.common.OptionValues;
import io.balefs.measure.bench.Workload;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;

/**
 * The options that describe how a training job reads. A <i>profile</i> is a TOML file of defaults for these options.
 */
public final class WorkloadOptions {
    static final String PROFILES = "images, retinanet, unet3d, resnet50, cosmoflow";

    @Option(
            names = "--batch",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Samples in a batch.")
    int batch = 256;

    @Option(
            names = "--compute-time",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description = "What an accelerator takes for a batch.")
    Duration computeTime = Duration.ofMillis(50);

    @Option(
            names = "--workers",
            paramLabel = "N",
            converter = OptionValues.SmallCount.class,
            description = "Loader threads for each accelerator.")
    int workers = 8;

    @Option(
            names = "--prefetch",
            paramLabel = "N",
            converter = OptionValues.SmallCount.class,
            description = "Batches that each worker may have ready.")
    int prefetch = 2;

    @Option(
            names = "--record-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "The size of a sample where a file holds many (0: each file is one).")
    long recordBytes;

    @Option(
            names = "--shuffle",
            negatable = true,
            fallbackValue = "true",
            description = "Read the files in random order (the default).")
    @Nullable
    Boolean shuffle;

    @Option(
            names = {"--pass-mark", "--target"},
            paramLabel = "PERCENT",
            converter = OptionValues.Percent.class,
            description = "The utilization to reach.")
    public double passMark = 90;

    /** The workload options, together with {@code --profile} and the related options that a profile cannot set. */
    static final class WithProfile {
        @Option(
                names = "--profile",
                paramLabel = "NAME|FILE",
                description = "Defaults for the options below: " + PROFILES + ", or a TOML file (default: images).")
        String profile = "images";

        @Mixin
        WorkloadOptions options;

        @Option(
                names = "--accelerators",
                paramLabel = "N",
                converter = OptionValues.SmallCount.class,
                description = "For each rank (default: the visible GPUs, or 1).")
        int accelerators;

        @Option(names = "--simulate", description = "Simulate the accelerators even if there is a GPU.")
        boolean simulate;

        @Option(
                names = "--max-files",
                paramLabel = "N",
                converter = OptionValues.Count.class,
                description = "Read only the first so many (default: 1000000).")
        int maxFiles = 1_000_000;

        Workload workload(CommandSpec spec) throws IOException {
            OptionFile.apply(
                    profile,
                    readProfile(spec),
                    options,
                    List.of(),
                    spec.commandLine().getParseResult()::hasMatchedOption);
            return new Workload(
                    options.workers,
                    options.prefetch,
                    options.batch,
                    options.computeTime,
                    options.recordBytes,
                    !Boolean.FALSE.equals(options.shuffle),
                    options.passMark,
                    typedFlags(spec));
        }

        /** The options of this mixin that were given, as words of a command line. */
        private static List<String> typedFlags(CommandSpec spec) {
            CommandSpec own = CommandSpec.forAnnotatedObject(new WithProfile());
            List<String> words = new ArrayList<>();
            for (OptionSpec option : spec.commandLine().getParseResult().matchedOptionsSet()) {
                if (own.findOption(option.longestName()) == null) {
                    continue;
                }
                if (option.typeInfo().isBoolean()) {
                    words.add(
                            Boolean.FALSE.equals(option.getValue())
                                    ? option.longestName().replace("--", "--no-")
                                    : option.longestName());
                } else {
                    words.addAll(List.of(
                            option.longestName(), option.originalStringValues().get(0)));
                }
            }
            return words;
        }

        private JsonNode readProfile(CommandSpec spec) throws IOException {
            if (!profile.matches("\\w+")) {
                return OptionFile.read(profile);
            }
            try (InputStream builtIn = WorkloadOptions.class.getResourceAsStream("/profiles/" + profile + ".toml")) {
                if (builtIn == null) {
                    throw new ParameterException(
                            spec.commandLine(),
                            "--profile '" + profile + "' is not one of " + PROFILES + "; give a file as ./" + profile);
                }
                return OptionFile.parse(profile, new String(builtIn.readAllBytes(), UTF_8));
            }
        }
    }
}
