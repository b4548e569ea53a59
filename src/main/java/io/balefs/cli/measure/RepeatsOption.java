package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import picocli.CommandLine.Option;

/** The {@code --repeats} option, of the benchmarks that make a fixed number of repeats. */
final class RepeatsOption {
    @Option(
            names = "--repeats",
            paramLabel = "N",
            converter = OptionValues.SmallCount.class,
            description = "How often to repeat each trial; two or more give intervals (default: 3).")
    int count = 3;
}
