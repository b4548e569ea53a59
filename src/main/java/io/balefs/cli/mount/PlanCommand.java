package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.mount.PathArguments;
import io.balefs.mount.client.ReadPlan;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
        description = {
            "Read the files listed on standard input into memory, just ahead of a job.",
            "Give one path a line, in the job's order. The plan waits for the job, so run it in the background: balefs plan PATH < ORDER &"
        })
public final class PlanCommand implements Callable<Integer> {
    @Parameters(
            paramLabel = "PATH",
            description = "A mount point, or a directory inside one. Relative paths in the input start there.")
    String path;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Override
    public Integer call() throws IOException {
        ReadPlan plan = new ReadPlan(PathArguments.inMount(path));
        if (!Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0).isDirectory()) {
            throw new UserError(
                    path + " is not a directory. Name the mount point, and give the paths on standard input.");
        }
        if (Console.isTerminal(Fd.STANDARD_INPUT)) {
            Console.note("Reading paths from the terminal, one a line. Ctrl-D ends the plan.");
        }
        ReadPlan.Report report = plan.run(new LineReader("standard input", FdStreams.input(Fd.STANDARD_INPUT)));
        if (json) {
            Console.json(report);
        } else {
            Console.result("Read " + HumanFormat.count(report.files(), "file", "files") + " ahead, "
                    + HumanFormat.size(report.fetchedBytes()));
            FailureExamples.print(
                    HumanFormat.count(report.missingPaths(), "listed path is not a file", "listed paths are not files")
                            + " in the mount:",
                    report.missing(),
                    report.missingPaths());
            FailureExamples.print(
                    HumanFormat.count(report.failedFiles(), "file", "files") + " could not be read:",
                    report.errors(),
                    report.failedFiles());
        }
        return report.missingPaths() + report.failedFiles() == 0 ? 0 : ExitStatus.FAILED;
    }
}
