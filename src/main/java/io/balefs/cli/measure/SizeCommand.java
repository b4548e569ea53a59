package io.balefs.cli.measure;

import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.OptionFile;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.sizing.Requirements;
import io.balefs.measure.sizing.Sizing;
import io.balefs.measure.sizing.SizingReport;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        description = "Work out the bandwidth, capacity and hosts that a cluster needs.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class SizeCommand implements Callable<Integer> {
    @Parameters(
            arity = "0..1",
            paramLabel = "FILE",
            description = "TOML with any option below by its name. The command line wins.")
    @Nullable
    String file;

    @Option(names = "--config", paramLabel = "FILE", description = "The same.")
    @Nullable
    String config;

    @Mixin
    SizeOptions options;

    @Mixin
    ResultsOptions results;

    @Spec
    CommandSpec spec;

    @Override
    public Integer call() throws IOException {
        for (String path : Stream.of(config, file).filter(Objects::nonNull).toList()) {
            OptionFile.apply(
                    path,
                    OptionFile.read(path),
                    options,
                    List.of(),
                    spec.commandLine().getParseResult()::hasMatchedOption);
        }
        Requirements requirements = options.requirements();
        String problem = requirements.problem();
        if (problem != null) {
            throw new ParameterException(spec.commandLine(), problem);
        }
        SizingReport report = Sizing.of(requirements);
        results.publish(
                report.toReport().finish(Metric.READ_BYTES_PER_SECOND, Environment.capture(1, List.of(), "")),
                results.prepare(List.of()));
        return report.hasProblem() ? ExitStatus.FAILED : 0;
    }
}
