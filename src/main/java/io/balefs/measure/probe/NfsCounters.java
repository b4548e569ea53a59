package io.balefs.measure.probe;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.MountEntry;
import io.balefs.util.UserError;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads /proc/self/mountstats. Its counters are unsigned 64-bit numbers, so they are read as doubles. */
final class NfsCounters {
    private static final Pattern DEVICE = Pattern.compile("device \\S+ mounted on (\\S+) with fstype .*");
    private static final Set<String> DATA_OPERATIONS = Set.of("READ", "READ_PLUS", "WRITE", "COMMIT");
    private static final Set<String> OPEN_OPERATIONS = Set.of("OPEN", "OPEN_NOATTR");
    private static final int EXECUTE_MILLIS_FIELD = 8;
    private static final int SERVER_READ_FIELD = 5;
    private static final int SERVER_WRITTEN_FIELD = 6;

    private NfsCounters() {}

    /** The counters of the topmost mount at a path. */
    static StorageLoad parse(String mountstats, String mountPoint) throws UserError {
        Map<String, List<String>> lines = block(mountstats, mountPoint);
        List<String> bytes = lines.get("bytes");
        if (bytes == null || bytes.size() <= SERVER_WRITTEN_FIELD) {
            throw new UserError("mountstats has none for it");
        }
        double requests = 0;
        double millis = 0;
        Double opens = null; // version 3 has no opens
        for (Map.Entry<String, List<String>> line : lines.entrySet()) {
            String name = line.getKey();
            if (name.matches("[A-Z_]+")
                    && !DATA_OPERATIONS.contains(name)
                    && line.getValue().size() > EXECUTE_MILLIS_FIELD) {
                double count = Double.parseDouble(line.getValue().get(1));
                requests += count;
                millis += Double.parseDouble(line.getValue().get(EXECUTE_MILLIS_FIELD));
                if (OPEN_OPERATIONS.contains(name)) {
                    opens = Objects.requireNonNullElse(opens, 0.0) + count;
                }
            }
        }
        return new StorageLoad(
                requests,
                millis / 1000,
                opens,
                Double.valueOf(bytes.get(SERVER_READ_FIELD)),
                Double.valueOf(bytes.get(SERVER_WRITTEN_FIELD)));
    }

    /** Returns the lines about one mount, split into words. The key is a line's first word without its colon. */
    private static Map<String, List<String>> block(String mountstats, String mountPoint) {
        Map<String, List<String>> lines = new HashMap<>();
        boolean inside = false;
        for (String line : ByteStrings.split(mountstats, '\n')) {
            Matcher device = DEVICE.matcher(line);
            List<String> words = ByteStrings.split(line.replace('\t', ' '), ' ');
            if (device.matches()) {
                inside = MountEntry.unescape(device.group(1)).equals(mountPoint) && line.contains("statvers=");
            } else if (inside && !words.isEmpty() && words.get(0).endsWith(":")) {
                lines.put(words.get(0).replace(":", ""), words);
            }
        }
        return lines;
    }
}
