package io.balefs.pack;

import io.balefs.source.SourcePath;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;

/**
 * One directory of a pack's index with all that is below it. Paths are given from that directory, and the rest of the
 * index is not read.
 */
public final class PackSubtree {
    private static final int WALKS_PER_PICK = 4;

    private final PackIndex index;
    private final Directory top;

    private record Directory(int number, SourcePath path) {}

    /** {@code inner} is the path of a directory in the pack, other than the pack's root. */
    @MayRestart
    public PackSubtree(PackIndex index, SourcePath inner) throws IOException {
        PackEntry entry = index.find(inner);
        if (entry == null || entry.kind() != PackEntry.Kind.SUBDIRECTORY) {
            throw new PackFormatException("it does not hold the directory " + inner);
        }
        this.index = index;
        top = new Directory(entry.subdirectory(), SourcePath.ROOT);
    }

    /** Visits every entry that can be read. Damage ends the visit of the directory in which it is met. */
    public void scan(PackIndex.Visitor visitor, PackIndex.DamageListener listener) throws IOException {
        Deque<Directory> waiting = new ArrayDeque<>();
        for (Directory directory = top; directory != null; directory = waiting.pollLast()) {
            try {
                visitor.visit(directory.path, index.self(directory.number));
                int first = index.firstNameOf(directory.number);
                int end = first + index.countNames(directory.number);
                for (int ordinal = first; ordinal < end; ordinal++) {
                    PackEntry entry = index.entry(ordinal);
                    SourcePath path = directory.path.child(entry.name());
                    visitor.visit(path, entry);
                    if (isBelow(entry, directory)) {
                        waiting.add(new Directory(entry.subdirectory(), path));
                    }
                }
            } catch (PackFormatException e) {
                listener.onDamage(e);
            }
        }
    }

    /** Up to {@code count} packed files, found by walks from the top that are random but the same each time. */
    @MayRestart
    Map<SourcePath, PackEntry> sampleFiles(int count) throws IOException {
        Map<SourcePath, PackEntry> sample = new LinkedHashMap<>();
        Random random = new Random(0);
        for (int walk = 0; walk < WALKS_PER_PICK * count && sample.size() < count; walk++) {
            Directory directory = top;
            for (int names; (names = index.countNames(directory.number)) > 0; ) {
                PackEntry entry = index.entry(index.firstNameOf(directory.number) + random.nextInt(names));
                SourcePath path = directory.path.child(entry.name());
                if (entry.isPacked()) {
                    sample.put(path, entry);
                }
                if (!isBelow(entry, directory)) {
                    break;
                }
                directory = new Directory(entry.subdirectory(), path);
            }
        }
        return sample;
    }

    /** Numbers grow on the way down. Insisting on that keeps a damaged index from leading a walk in a circle. */
    private static boolean isBelow(PackEntry entry, Directory directory) {
        return entry.kind() == PackEntry.Kind.SUBDIRECTORY && entry.subdirectory() > directory.number;
    }
}
