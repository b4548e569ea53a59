package io.balefs.measure.bench;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Writes the conclusions of {@code bench metadata} into its report. {@code dataset} is the path for the next command.
 */
record MetadataReport(RunBuilder report, String dataset) {
    /**
     * The types of filesystem whose clients ask the server when statx is given AT_STATX_FORCE_SYNC. Lustre does not.
     */
    private static final Pattern HONOURING_FORCE_SYNC = Pattern.compile("nfs4?|cifs|smb3|ceph|beegfs|virtiofs|fuse.*");

    /** {@code byClients} has a row for each number of clients. Opens matter most to a dataset's readers. */
    void addOperation(String operation, List<ReportRow> byClients) {
        ReportRow best =
                Collections.max(byClients, Comparator.comparingDouble(row -> row.mean(Metric.OPERATIONS_PER_SECOND)));
        double peak = best.mean(Metric.OPERATIONS_PER_SECOND);
        report.chart("Operations a second: " + operation, Metric.OPERATIONS_PER_SECOND, byClients, row -> Tone.NEUTRAL);
        report.findings.put(operation + "_peak_per_second", peak);
        report.verdict.add(operation + " peaks at " + HumanFormat.number(peak) + " a second with " + best.name()
                + "; 99 % take at most " + HumanFormat.seconds(best.mean(Metric.LATENCY_P99_SECONDS)) + ".");
        if (operation.equals("open")) {
            boolean settled = best.get(Metric.OPERATIONS_PER_SECOND).hasNarrowInterval();
            report.summary = new Summary(
                    settled ? Tone.NEUTRAL : Tone.UNSURE,
                    "Pack this dataset if a job needs anywhere near " + HumanFormat.number(peak)
                            + " of its files a second.",
                    "A job looks up and opens each file that it reads, and opens alone peak at "
                            + best.format(Metric.OPERATIONS_PER_SECOND) + " a second, with " + best.name() + ".",
                    Summary.confidenceOf(
                            best.values(Metric.OPERATIONS_PER_SECOND).size(), settled),
                    List.of(Summary.command("bench", "ladder", dataset)));
        }
    }

    /** Says how far the client's cache may have answered in the server's place. */
    void addCacheCaveat(String filesystemType, boolean wasDropped) {
        if (wasDropped) {
            report.note("Every trial is a cold one.");
        } else if (cacheDoubt(filesystemType).isEmpty()) {
            report.note("stat makes the client ask the server. open and readdir may use the client's cache.");
        } else {
            report.doubt(cacheDoubt(filesystemType));
        }
    }

    /**
     * Why the figures of a type of filesystem may be those of the client's cache. Empty if its stat asks the server.
     */
    static String cacheDoubt(String type) {
        if (HONOURING_FORCE_SYNC.matcher(type).matches()) {
            return "";
        }
        return (type.equals(NameCaches.LUSTRE)
                        ? "Lustre answers stat, open and readdir from this node's cache while the node holds the files' locks"
                        : "On " + type + ", stat, open and readdir may be answered from this node's cache")
                + ", so their rates overstate what a new job gets. As root, --drop-caches empties that cache before each trial.";
    }
}
