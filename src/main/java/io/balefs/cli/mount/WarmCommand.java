package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.ProgressDisplay;
import io.balefs.mount.PathArguments;
import io.balefs.mount.client.WarmClient;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Fetch files into a mount's cache before they are needed.")
public final class WarmCommand implements Callable<Integer> {
    @Parameters(paramLabel = "PATH", description = "A mount point, or a path inside one.")
    String path;

    @Option(names = "--metadata-only", description = "Fetch listings and attributes, but no data.")
    boolean metadataOnly;

    @Option(
            names = "--list",
            paramLabel = "FILE",
            description = "Fetch only these paths: one a line, absolute or relative to PATH (- for standard input).")
    @Nullable
    String list;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    private volatile ProgressDisplay.Reading reading = ProgressDisplay.Reading.ofFiles(0, 0);

    @Override
    public Integer call() throws IOException {
        WarmClient client = new WarmClient(
                PathArguments.inMount(path),
                metadataOnly,
                (done, found) -> reading = ProgressDisplay.Reading.ofFiles(done, found));
        ProgressDisplay display = new ProgressDisplay("Warming", () -> reading);
        try (display) {
            if (list != null) {
                client.warmList(list);
            } else if (!client.warmAll()) {
                throw new UserError(path + " does not exist");
            }
        }
        WarmClient.Report report = client.report();
        if (json) {
            Console.json(report);
        } else {
            print(report);
        }
        return report.notCachedFiles() + report.missingPaths() + report.failedFiles() == 0 ? 0 : ExitStatus.FAILED;
    }

    private void print(WarmClient.Report report) {
        Console.result("Warmed " + (metadataOnly ? "the metadata of " : "")
                + HumanFormat.count(report.files() - report.notCachedFiles(), "file", "files")
                + (metadataOnly ? "" : ", " + HumanFormat.size(report.cachedBytes())));
        if (report.notCachedFiles() > 0) {
            Console.error(HumanFormat.count(report.notCachedFiles(), "file was", "files were")
                    + " not cached: beyond --cache-size, live, or changed a moment ago");
        }
        FailureExamples.print(
                HumanFormat.count(report.missingPaths(), "listed path does", "listed paths do")
                        + " not exist in the mount:",
                report.missing(),
                report.missingPaths());
        FailureExamples.print(
                HumanFormat.count(report.failedFiles(), "path", "paths") + " could not be read:",
                report.errors(),
                report.failedFiles());
    }
}
