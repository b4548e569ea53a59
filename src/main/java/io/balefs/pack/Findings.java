package io.balefs.pack;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Counts paths by the kind of thing that was found about them, and keeps the first few of each kind as examples. Any
 * thread may add to it.
 */
public final class Findings<K extends Enum<K>> {
    private static final int MAX_EXAMPLES = 20;

    @GuardedBy("this")
    private final Map<K, Long> counts = new TreeMap<>();

    @GuardedBy("this")
    private final Map<K, List<String>> examples = new TreeMap<>();

    /** All that was found of one kind. */
    public record Group<K>(K kind, long count, List<String> examples) {}

    public synchronized void add(K kind, String example) {
        if (counts.merge(kind, 1L, Long::sum) <= MAX_EXAMPLES) {
            examples.computeIfAbsent(kind, key -> new ArrayList<>()).add(example);
        }
    }

    public synchronized long count(K kind) {
        return counts.getOrDefault(kind, 0L);
    }

    public synchronized List<Group<K>> groups() {
        return examples.entrySet().stream()
                .map(group -> new Group<>(
                        group.getKey(),
                        count(group.getKey()),
                        group.getValue().stream().sorted().toList()))
                .toList();
    }
}
