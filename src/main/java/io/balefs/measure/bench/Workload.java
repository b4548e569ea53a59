package io.balefs.measure.bench;

import io.balefs.measure.report.RunBuilder;
import io.balefs.util.HumanFormat;
import java.time.Duration;
import java.util.List;

/**
 * What a training job asks of storage.
 *
 * @param workers loader threads for each accelerator
 * @param prefetch batches that each worker may have ready
 * @param recordBytes the size of a sample where files hold many; 0 where each file is one
 * @param passMark the utilization, in percent, that counts as keeping up
 * @param flags the words that chose this workload on the command line, for the commands that a report suggests
 */
public record Workload(
        int workers,
        int prefetch,
        int batch,
        Duration computeTime,
        long recordBytes,
        boolean shuffle,
        double passMark,
        List<String> flags) {
    void describe(RunBuilder report) {
        report.settings.put(
                "load",
                "batches of " + HumanFormat.count(batch) + " in " + HumanFormat.seconds(computeTime.toNanos() / 1e9)
                        + " (" + HumanFormat.number(batch * 1e9 / computeTime.toNanos())
                        + " samples/s an accelerator)");
        report.settings.put(
                "loader",
                HumanFormat.count(workers, "worker", "workers") + ", prefetch " + prefetch
                        + (shuffle ? ", shuffled" : ", in order")
                        + (recordBytes > 0 ? ", records of " + HumanFormat.size(recordBytes) : ""));
        report.note("The load: " + report.settings.get("load") + "; " + report.settings.get("loader") + ".");
    }
}
