package io.balefs.bench;

import io.balefs.report.Draft;
import io.balefs.sys.Words;
import java.time.Duration;

/**
 * What a training job asks of storage.
 *
 * @param workers loader threads for each accelerator
 * @param prefetch batches that each worker may have ready
 * @param recordBytes the size of a sample where files hold many; 0 where each file is one
 * @param passMark the utilization, in percent, that counts as keeping up
 */
public record Workload(
        int workers,
        int prefetch,
        int batch,
        Duration computeTime,
        long recordBytes,
        boolean shuffle,
        double passMark) {
    void describe(Draft draft) {
        draft.settings.put(
                "load",
                "batches of " + Words.count(batch) + " in " + Words.seconds(computeTime.toNanos() / 1e9) + " ("
                        + Words.number(batch * 1e9 / computeTime.toNanos()) + " samples/s an accelerator)");
        draft.settings.put(
                "loader",
                Words.count(workers, "worker", "workers") + ", prefetch " + prefetch
                        + (shuffle ? ", shuffled" : ", in order")
                        + (recordBytes > 0 ? ", records of " + Words.size(recordBytes) : ""));
        draft.note("The load: " + draft.settings.get("load") + "; " + draft.settings.get("loader") + ".");
    }
}
