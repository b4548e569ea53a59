package io.balefs.cli.measure;

import io.balefs.fuse.Mounter;
import io.balefs.measure.bench.Demo;
import io.balefs.measure.report.Metric;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(
        description =
                "Climb the ladder on a simulated shared filesystem, with a simulated accelerator. Takes about a minute.")
public final class DemoCommand implements Callable<Integer> {
    @Mixin
    ResultsOptions results;

    @Override
    public Integer call() throws IOException {
        Mounter.requireFuse();
        return Benchmarks.run("demo", results, "", List.of(), true, (bench, hardware) -> {
            Demo.run(bench, hardware);
            return Metric.UTILIZATION_PERCENT;
        });
    }
}
