package io.balefs.pack;

import io.balefs.source.SourcePath;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

/** What a run of the packer has done so far. Any thread may add to it or watch it. */
public final class Tally {
    private static final int EXAMPLES = 20;

    final LongAdder directories = new LongAdder();
    final LongAdder found = new LongAdder();
    final LongAdder done = new LongAdder();
    final LongAdder packedFiles = new LongAdder();
    final LongAdder packedBytes = new LongAdder();
    private final Map<Reason, Long> counts = new EnumMap<>(Reason.class);
    private final Map<Reason, List<String>> examples = new EnumMap<>(Reason.class);

    /** Why something stays on the source. */
    public enum Reason {
        LARGE("larger than 4 MiB"),
        CHANGED("changed while being packed, or dated in the future"),
        RESTRICTED("more restricted than the source's root"),
        UNREADABLE("not readable by this user");

        private final String description;

        Reason(String description) {
            this.description = description;
        }

        public String description() {
            return description;
        }
    }

    /** How many files or directories were left out for one reason, and the first few. */
    public record LeftOut(Reason reason, long count, List<String> examples) {}

    synchronized void leaveOut(Reason reason, SourcePath path) {
        if (counts.merge(reason, 1L, Long::sum) <= EXAMPLES) {
            examples.computeIfAbsent(reason, key -> new ArrayList<>()).add(path.toString());
        }
    }

    public synchronized List<LeftOut> leftOut() {
        List<LeftOut> all = new ArrayList<>();
        examples.forEach((reason, paths) -> all.add(new LeftOut(
                reason, counts.getOrDefault(reason, 0L), paths.stream().sorted().toList())));
        return all;
    }

    public long directories() {
        return directories.sum();
    }

    /** Entries other than directories that the crawl has seen. */
    public long found() {
        return found.sum();
    }

    /** How many of those have been dealt with. */
    public long done() {
        return done.sum();
    }

    public long packedFiles() {
        return packedFiles.sum();
    }

    public long packedBytes() {
        return packedBytes.sum();
    }
}
