package io.balefs.measure.probe;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Reads a Lustre client's counters. A counter that is still 0 has no line.
 *
 * <p>The {@code stats} files of llite (the client's file operations) and of mdc (its requests to the metadata servers)
 * are in debugfs from Lustre 2.12, where only root can read them. Any user can read the {@code md_stats} files of mdc,
 * which stand in for its {@code stats}. They count the calls to the metadata client without timing them, and a call
 * that a cached lock answers sends no request.
 */
final class LustreCounters {
    private static final Pattern COUNTER =
            Pattern.compile("(\\w+)\\s+(\\d+) samples \\[(\\w+)](?:\\s+\\d+\\s+\\d+\\s+(\\d+))?.*");

    /** This call only looks for a lock that the client holds already, and never sends a request. */
    private static final String LOCAL_CALL = "revalidate_lock";

    private static final Counter ZERO = new Counter(0, 0);

    /** The sum is 0 where the client keeps only a count. */
    record Counter(double count, double sum) {}

    private LustreCounters() {}

    /** Adds up the mounts of one filesystem, under whichever of the roots has them. */
    static StorageLoad read(List<String> roots, String filesystem) throws IOException {
        String name = Pattern.quote(filesystem);
        String llite = concatenate(roots, "llite", name + "-[0-9a-f]+", "stats");
        String mdc = concatenate(roots, "mdc", name + "-MDT.*", "stats");
        Counter requests = parse(mdc).getOrDefault("req_waittime", ZERO);
        Double metadata = mdc.isEmpty()
                ? countCalls(concatenate(roots, "mdc", name + "-MDT.*", "md_stats"))
                : Double.valueOf(requests.count);
        if (llite.isEmpty() && metadata == null) {
            throw new UserError("no stats or md_stats file of " + filesystem
                    + " can be read; from Lustre 2.12 the stats files are in debugfs, which needs root");
        }
        Map<String, Counter> calls = parse(llite);
        return new StorageLoad(
                metadata,
                mdc.isEmpty() ? null : requests.sum / 1e6,
                llite.isEmpty() ? null : calls.getOrDefault("open", ZERO).count,
                llite.isEmpty() ? null : calls.getOrDefault("read_bytes", ZERO).sum,
                llite.isEmpty() ? null : calls.getOrDefault("write_bytes", ZERO).sum);
    }

    /** Returns the number of calls that may have sent a request, or null if no md_stats file was read. */
    static @Nullable Double countCalls(String mdStats) {
        Map<String, Counter> calls = parse(mdStats);
        calls.remove(LOCAL_CALL);
        return mdStats.isEmpty()
                ? null
                : calls.values().stream().mapToDouble(Counter::count).sum();
    }

    /** Counters that appear more than once are added. */
    static Map<String, Counter> parse(String stats) {
        Map<String, Counter> counters = new HashMap<>();
        for (String line : ByteStrings.split(stats, '\n')) {
            Matcher counter = COUNTER.matcher(line.strip());
            if (counter.matches()) {
                counters.merge(
                        counter.group(1),
                        new Counter(
                                Double.parseDouble(counter.group(2)),
                                counter.group(4) == null ? 0 : Double.parseDouble(counter.group(4))),
                        (a, b) -> new Counter(a.count + b.count, a.sum + b.sum));
            }
        }
        return counters;
    }

    private static String concatenate(List<String> roots, String kind, String pattern, String file) throws IOException {
        StringBuilder all = new StringBuilder();
        for (String root : roots) {
            try (Fd directory = Fd.open(root + "/" + kind, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                for (Name instance : directory.names()) {
                    if (instance.toString().matches(pattern)) {
                        all.append(FdStreams.readText(root + "/" + kind + "/" + instance + "/" + file))
                                .append('\n');
                    }
                }
            } catch (ErrnoException e) {
                // Which root holds a file depends on the release of Lustre.
            }
        }
        return all.toString();
    }
}
