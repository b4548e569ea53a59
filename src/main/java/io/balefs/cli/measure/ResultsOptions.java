package io.balefs.cli.measure;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.cli.common.Console;
import io.balefs.measure.report.HtmlReport;
import io.balefs.measure.report.Run;
import io.balefs.measure.report.TextReport;
import io.balefs.mount.PathArguments;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Json;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** Where a run's JSON and HTML go, and how it is printed. */
final class ResultsOptions {
    private static final String DEFAULT_DIRECTORY = "balefs-results";

    @Option(
            names = "--output",
            paramLabel = "DIR",
            description =
                    "Where to save the JSON and the HTML report; a name that ends in .json or .html names the files (default: ./balefs-results).")
    @Nullable
    String output;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    private String directory = "";
    private @Nullable String stem;

    /** Creates the directory before any time is spent, and returns it. It may not be in a dataset that is measured. */
    String prepare(List<String> datasets) throws IOException {
        String path = PathArguments.resolve("output", Objects.requireNonNullElse(output, DEFAULT_DIRECTORY));
        boolean named = path.endsWith(".json") || path.endsWith(".html");
        stem = named ? path.substring(0, path.length() - ".json".length()) : null;
        directory = named ? LocalPaths.parent(path) : path;
        try {
            for (String dataset : datasets) {
                if (LocalPaths.isWithin(directory, dataset)) {
                    throw new UserError("it is inside " + dataset + ", which a benchmark must not change");
                }
            }
            LocalPaths.createDirectories(directory, 0777);
            Fd.CWD.access(Name.of(directory + "/."), 2);
        } catch (IOException e) {
            if (output != null || TaskRank.fromEnvironment().size() > 1) {
                throw new UserError("cannot save results in " + directory + " (--output chooses another place)", e);
            }
            directory = "/var/tmp/" + DEFAULT_DIRECTORY + "-" + UUID.randomUUID();
            LocalPaths.createDirectories(directory, 0700);
        }
        return directory;
    }

    /** Prints the run even if it cannot be saved. */
    void publish(Run run) throws IOException {
        String base = stem != null
                ? stem
                : LocalPaths.join(
                        directory,
                        run.kind().replace("bench ", "").replace(' ', '-') + "-"
                                + DateTimeFormatter.ofPattern("yyyyMMdd-HHmmss.SSS")
                                        .format(LocalDateTime.now(java.time.ZoneId.systemDefault())));
        ObjectNode tree = run.toJson().put("result_file", base + ".json").put("report_file", base + ".html");
        if (json) {
            Console.json(tree);
        } else {
            TextReport.lines(run).forEach(Console::result);
        }
        try {
            FdStreams.publish(
                    base + ".json", Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsBytes(tree));
            FdStreams.publish(base + ".html", HtmlReport.render(run));
        } catch (ErrnoException e) {
            throw new UserError("cannot save " + base + ".json", e);
        }
        if (!json) {
            List.of("", "Report: " + base + ".html", "Result: " + base + ".json")
                    .forEach(Console::result);
        }
    }
}
