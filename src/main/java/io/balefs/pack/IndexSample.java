package io.balefs.pack;

import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/** Picks a few entries that are spread evenly over a pack's index, reading only a bounded part of it. */
public final class IndexSample {
    private static final int MAX_SCANNED_PER_PICK = 2 * IndexLayout.BLOCK_ENTRIES;

    private IndexSample() {}

    /** Divides the index into {@code count} ranges, and takes the first wanted entry near the start of each. */
    @MayRestart
    public static List<PackEntry> of(PackIndex index, int count, Predicate<PackEntry> wanted) throws IOException {
        List<PackEntry> sample = new ArrayList<>();
        for (long range = 0; range < count; range++) {
            long start = range * index.entries() / count;
            long end = Math.min((range + 1) * index.entries() / count, start + MAX_SCANNED_PER_PICK);
            for (int ordinal = (int) start; ordinal < end; ordinal++) {
                PackEntry entry = index.entry(ordinal);
                if (wanted.test(entry)) {
                    sample.add(entry);
                    break;
                }
            }
        }
        return sample;
    }
}
