package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import io.balefs.sys.ErrnoException;
import java.io.IOException;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The processor time and the I/O of a process and its descendants. */
public final class JobProbe implements Probe {
    private static final int UTIME_FIELD = 11;
    private static final int CPU_TIME_FIELDS = 4;

    private final long root;
    private volatile List<Long> processes;

    public JobProbe(long root) {
        this.root = root;
        processes = List.of(root);
    }

    /** Returns the job's process ids as of the last reading, with the root process first. */
    List<Long> processes() {
        return processes;
    }

    /**
     * A parent's counters include those of the children that it has waited for, so the sums do not fall when a child
     * ends.
     */
    @Override
    public Reading read() throws IOException {
        processes = Stream.concat(
                        Stream.of(root),
                        ProcessHandle.of(root).stream()
                                .flatMap(ProcessHandle::descendants)
                                .map(ProcessHandle::pid))
                .toList();
        Map<Metric, Double> totals = new EnumMap<>(Metric.class);
        for (long pid : processes) {
            try {
                for (String ticks :
                        HostCounters.stat("/proc/" + pid).subList(UTIME_FIELD, UTIME_FIELD + CPU_TIME_FIELDS)) {
                    totals.merge(
                            Metric.JOB_CPU_CORES,
                            Double.parseDouble(ticks) / HostCounters.TICKS_PER_SECOND,
                            Double::sum);
                }
                Map<String, Double> io = HostCounters.io(pid);
                totals.merge(Metric.READ_BYTES_PER_SECOND, io.getOrDefault("rchar", 0.0), Double::sum);
                totals.merge(Metric.WRITE_BYTES_PER_SECOND, io.getOrDefault("wchar", 0.0), Double::sum);
            } catch (ErrnoException e) {
                // The process has ended or belongs to another user. The report names any metric that is missing.
            }
        }
        return Reading.ofTotals(totals);
    }
}
