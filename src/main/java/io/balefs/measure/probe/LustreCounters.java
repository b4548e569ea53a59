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

/** Reads a Lustre client's llite and mdc stats. A counter that is still 0 has no line. */
final class LustreCounters {
    private static final Pattern COUNTER =
            Pattern.compile("(\\w+)\\s+(\\d+) samples \\[(\\w+)](?:\\s+\\d+\\s+\\d+\\s+(\\d+))?.*");
    private static final Counter ZERO = new Counter(0, 0);

    /** The sum is 0 where the client keeps only a count. */
    record Counter(double count, double sum) {}

    private LustreCounters() {}

    /** Adds up the mounts of one filesystem, under whichever of the roots has them. */
    static StorageLoad read(List<String> roots, String filesystem) throws IOException {
        String name = Pattern.quote(filesystem);
        String llite = concatenate(roots, "llite", name + "-[0-9a-f]+");
        String mdc = concatenate(roots, "mdc", name + "-MDT.*");
        if (llite.isEmpty() && mdc.isEmpty()) {
            throw new UserError(
                    "its stats files cannot be read; from Lustre 2.12 they are in debugfs, which needs root");
        }
        Map<String, Counter> calls = parse(llite);
        Counter requests = parse(mdc).getOrDefault("req_waittime", ZERO);
        return new StorageLoad(
                mdc.isEmpty() ? null : requests.count,
                mdc.isEmpty() ? null : requests.sum / 1e6,
                llite.isEmpty() ? null : calls.getOrDefault("open", ZERO).count,
                llite.isEmpty() ? null : calls.getOrDefault("read_bytes", ZERO).sum,
                llite.isEmpty() ? null : calls.getOrDefault("write_bytes", ZERO).sum);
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

    private static String concatenate(List<String> roots, String kind, String pattern) throws IOException {
        StringBuilder all = new StringBuilder();
        for (String root : roots) {
            try (Fd directory = Fd.open(root + "/" + kind, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                for (Name instance : directory.names()) {
                    if (instance.toString().matches(pattern)) {
                        all.append(FdStreams.readText(root + "/" + kind + "/" + instance + "/stats"))
                                .append('\n');
                    }
                }
            } catch (ErrnoException e) {
                // Which root holds the stats files depends on the release of Lustre.
            }
        }
        return all.toString();
    }
}
