package io.balefs.measure.report;

import com.fasterxml.jackson.databind.node.ObjectNode;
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
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * Where a report is saved, as one JSON file and one HTML file. {@link #prepare} is called before anything is measured,
 * so that a long measurement does not end with nowhere to save its result.
 */
public final class ReportFiles {
    /** Relative to the working directory. */
    public static final String DEFAULT_DIRECTORY = "balefs-results";

    private static final int W_OK = 2;

    private final String directory;

    /** The path of both files without the extension, if the user chose it. */
    private final @Nullable String chosenStem;

    /** A report together with the paths that it is to have. The JSON includes those paths. */
    public record NamedReport(Run report, ObjectNode json, String jsonPath, String htmlPath) {
        public void save() throws IOException {
            try {
                FdStreams.publish(
                        jsonPath, Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsBytes(json));
                FdStreams.publish(htmlPath, HtmlReport.render(report));
            } catch (ErrnoException e) {
                throw new UserError("cannot save " + jsonPath, e);
            }
        }
    }

    private ReportFiles(String directory, @Nullable String chosenStem) {
        this.directory = directory;
        this.chosenStem = chosenStem;
    }

    /**
     * Creates the directory and checks that it can be written. If the default directory is unusable, a new one in
     * /var/tmp takes its place, except in a launch of several ranks, which all need the same directory.
     *
     * @param path a directory, or a path that ends in .json or .html and names both files
     * @param chosenByUser whether the user gave {@code path}
     * @param datasets the directories that are measured, in which nothing may be saved
     */
    public static ReportFiles prepare(String path, boolean chosenByUser, List<String> datasets) throws IOException {
        boolean namesFiles = path.endsWith(".json") || path.endsWith(".html");
        String stem = namesFiles ? path.substring(0, path.lastIndexOf('.')) : null;
        String directory = namesFiles ? LocalPaths.parent(path) : path;
        try {
            for (String dataset : datasets) {
                if (LocalPaths.isWithin(directory, dataset)) {
                    throw new UserError("it is inside " + dataset + ", which a benchmark must not change");
                }
            }
            LocalPaths.createDirectories(directory, 0777);
            Fd.CWD.access(Name.of(directory + "/."), W_OK);
        } catch (IOException e) {
            if (chosenByUser || TaskRank.fromEnvironment().size() > 1) {
                throw new UserError("cannot save results in " + directory + " (--output chooses another place)", e);
            }
            directory = "/var/tmp/" + DEFAULT_DIRECTORY + "-" + UUID.randomUUID();
            LocalPaths.createDirectories(directory, 0700);
        }
        return new ReportFiles(directory, stem);
    }

    public String directory() {
        return directory;
    }

    /** Unless the user chose a name, the files are named after the kind of report and the local time. */
    public NamedReport name(Run report) {
        String stem = chosenStem != null
                ? chosenStem
                : LocalPaths.join(
                        directory,
                        report.kind().replace("bench ", "").replace(' ', '-') + "-"
                                + DateTimeFormatter.ofPattern("yyyyMMdd-HHmmss.SSS")
                                        .format(LocalDateTime.now(ZoneId.systemDefault())));
        String jsonPath = stem + ".json";
        String htmlPath = stem + ".html";
        return new NamedReport(
                report, report.toJson().put("result_file", jsonPath).put("report_file", htmlPath), jsonPath, htmlPath);
    }
}
