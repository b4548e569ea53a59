package io.balefs.cli.measure;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.OptionValues;
import io.balefs.measure.experiment.AbReport;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportFiles;
import io.balefs.measure.report.RunBuilder;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
        description = "Judge an A/B rollout.",
        synopsisSubcommandLabel = "COMMAND",
        subcommands = AbCommand.ReportCommand.class)
public final class AbCommand {
    @Command(
            name = "report",
            description = "Compare the arms of balefs run --experiment, and say whether to go on.",
            sortOptions = false)
    static final class ReportCommand implements Callable<Integer> {
        @Parameters(paramLabel = "DIR", description = "The experiment's results directory.")
        String directory;

        @Option(names = "--name", paramLabel = "NAME", description = "The experiment, if the directory holds several.")
        @Nullable
        String name;

        @Option(
                names = "--gpus",
                paramLabel = "N",
                converter = OptionValues.Count.class,
                description = "GPUs of a job in which none was seen.")
        int gpus;

        @Mixin
        ResultsOptions results;

        @Override
        public Integer call() throws IOException {
            RunBuilder report = new RunBuilder("ab report");
            String ending = AbReport.read(PathArguments.directory("results directory", directory), name, gpus, report)
                    .write();
            ReportFiles files = results.prepare(List.of());
            results.publish(report.finish(Metric.CHANGE_PERCENT, Environment.capture(1, List.of(), "")), files);
            if (!results.json) {
                List.of("", ending).forEach(Console::result);
            }
            return 0;
        }
    }
}
