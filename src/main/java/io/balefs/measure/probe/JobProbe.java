package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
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
     * Returns the process that another works for. A data loader's worker works for its parent, and is recognised by
     * running the same program. The ranks that a launcher such as torchrun starts also run their parent's program, but
     * each has a rank number of its own. They work for themselves, as every other process does.
     */
    long ownerOf(long pid) {
        return ProcessHandle.of(pid)
                .filter(process -> pid != root)
                .flatMap(process -> process.parent()
                        .filter(parent ->
                                parent.info().command().equals(process.info().command())))
                .map(ProcessHandle::pid)
                .filter(parent -> !isRank(pid, parent))
                .orElse(pid);
    }

    /**
     * A worker that Python's multiprocessing starts can inherit a rank number that its parent set only after starting.
     */
    private static boolean isRank(long pid, long parent) {
        try {
            return !localRank(pid).equals(localRank(parent))
                    && !FdStreams.readText("/proc/" + pid + "/cmdline").contains("multiprocessing");
        } catch (IOException e) {
            return false;
        }
    }

    private static Optional<String> localRank(long pid) throws IOException {
        return ByteStrings.split(FdStreams.readText("/proc/" + pid + "/environ"), '\0').stream()
                .filter(variable -> variable.startsWith("LOCAL_RANK="))
                .findFirst();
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
