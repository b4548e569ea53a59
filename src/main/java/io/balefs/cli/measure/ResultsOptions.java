package io.balefs.cli.measure;

import io.balefs.cli.common.Console;
import io.balefs.measure.report.ReportFiles;
import io.balefs.measure.report.Run;
import io.balefs.measure.report.TextReport;
import io.balefs.mount.PathArguments;
import io.balefs.sys.Fd;
import io.balefs.sys.Terminals;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that say where a report is saved and how it is printed. */
final class ResultsOptions {
    @Option(
            names = "--output",
            paramLabel = "DIR",
            description =
                    "Where to save the JSON and the HTML report; a name that ends in .json or .html names the files (default: ./balefs-results).")
    @Nullable
    String output;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    /** Makes the place for the results, which may not be inside any of {@code datasets}. */
    ReportFiles prepare(List<String> datasets) throws IOException {
        String path =
                PathArguments.resolve("output", Objects.requireNonNullElse(output, ReportFiles.DEFAULT_DIRECTORY));
        return ReportFiles.prepare(path, output != null, datasets);
    }

    /** Prints the report and then saves it, so that it is printed even if it cannot be saved. */
    void publish(Run report, ReportFiles files) throws IOException {
        ReportFiles.NamedReport named = files.name(report);
        if (json) {
            Console.json(named.json());
        } else {
            new TextReport(report, Terminals.columns(Fd.STANDARD_OUTPUT).orElse(TextReport.ANY_WIDTH))
                    .lines()
                    .forEach(Console::result);
        }
        named.save();
        if (!json) {
            List.of("", "Report: " + named.htmlPath(), "Result: " + named.jsonPath())
                    .forEach(Console::result);
        }
    }
}
