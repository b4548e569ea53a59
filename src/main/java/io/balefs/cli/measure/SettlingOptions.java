package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.measure.bench.RepeatPolicy;
import java.time.Duration;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of the benchmarks that repeat their trials until the verdict is settled. */
final class SettlingOptions {
    @Option(
            names = "--repeats",
            paramLabel = "N",
            converter = OptionValues.SmallCount.class,
            description = "How often to repeat each trial (default: 3, and more until the verdict is settled).")
    @Nullable
    Integer repeats;

    @Option(
            names = "--max-time",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description =
                    "Repeat until the verdict is settled, but begin no repeat that would end after this time (default: 10m for the repeats after the third).")
    @Nullable
    Duration maxTime;

    RepeatPolicy policy() {
        return RepeatPolicy.of(repeats, maxTime);
    }
}
