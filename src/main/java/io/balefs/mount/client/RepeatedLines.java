package io.balefs.mount.client;

import io.balefs.sys.Name;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;

/** Remembers where the latest lines of a read plan last occurred. This class is not thread-safe. */
final class RepeatedLines {
    /** Below the number of every line. */
    private static final long NONE = -1;

    private final int maxLines;

    /** By a hash of the line, with the line that occurred longest ago first. */
    private final Map<Long, Long> numbers = new LinkedHashMap<>(16, 0.75f, true);

    RepeatedLines(int maxLines) {
        this.maxLines = maxLines;
    }

    /** Notes a line, and returns the number of its previous occurrence, or -1. */
    long note(String line, long number) {
        Long earlier = numbers.put(Name.of(line).hash(), number);
        if (numbers.size() > maxLines) {
            Iterator<Long> oldest = numbers.keySet().iterator();
            oldest.next();
            oldest.remove();
        }
        return earlier == null ? NONE : earlier;
    }
}
