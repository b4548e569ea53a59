package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** What the kernel counts for the machine and for processes. */
public final class HostCounters {
    /** USER_HZ, on both supported architectures. */
    static final double TICKS_PER_SECOND = 100;

    private HostCounters() {}

    /** The time that the machine's processors have been busy: user, nice, system and interrupts. */
    public static Probe.Reading cpu() throws IOException {
        List<String> ticks = ByteStrings.split(
                ByteStrings.split(FdStreams.readText("/proc/stat"), '\n').get(0), ' ');
        return Probe.Reading.ofTotals(Map.of(
                Metric.HOST_CPU_CORES,
                IntStream.of(1, 2, 3, 6, 7)
                                .mapToDouble(field -> Double.parseDouble(ticks.get(field)))
                                .sum()
                        / TICKS_PER_SECOND));
    }

    /** Returns the counters of /proc/PID/io, which include those of the children that the process has waited for. */
    public static Map<String, Double> io(long pid) throws IOException {
        Map<String, Double> counters = new HashMap<>();
        for (String line : ByteStrings.split(FdStreams.readText("/proc/" + pid + "/io"), '\n')) {
            counters.put(line.substring(0, line.indexOf(':')), Double.valueOf(line.substring(line.indexOf(':') + 1)));
        }
        return counters;
    }

    /** Returns the fields of a process's or a thread's stat file, starting with the state (field 3 in proc(5)). */
    static List<String> stat(String directory) throws IOException {
        String line = FdStreams.readText(directory + "/stat");
        if (line.isEmpty()) {
            throw new ErrnoException(Errno.ENOENT);
        }
        return ByteStrings.split(line.substring(line.lastIndexOf(')') + 1), ' ');
    }
}
