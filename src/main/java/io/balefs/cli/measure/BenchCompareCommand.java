package io.balefs.cli.measure;

import io.balefs.measure.report.Comparison;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportFiles;
import io.balefs.measure.report.Run;
import io.balefs.measure.report.RunBuilder;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Parameters;

@Command(name = "compare", description = "Give the differences between two saved runs, with intervals.")
final class BenchCompareCommand implements Callable<Integer> {
    @Parameters(index = "0", paramLabel = "BEFORE", description = "The JSON of a run.")
    String before;

    @Parameters(index = "1", paramLabel = "AFTER", description = "The JSON of a later one.")
    String after;

    @Mixin
    ResultsOptions results;

    @Override
    public Integer call() throws IOException {
        Run later = Run.read(after);
        RunBuilder report = Comparison.of(Run.read(before), later);
        report.subject.put("before", before);
        report.subject.put("after", after);
        ReportFiles files = results.prepare(List.of());
        results.publish(report.finish(Metric.CHANGE_PERCENT, later.environment()), files);
        return 0;
    }
}
