package io.balefs.measure.probe;

import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;

/** Adds up a job's waits for the files of one mount, by directory. One thread at a time may use an instance. */
final class DirectoryTally {
    /** A job also waits for a few files outside its dataset, such as its own code. They must not widen the answer. */
    private static final double MIN_SHARE = 0.9;

    private static final int MAX_DIRECTORIES = 10_000;

    private final MountEntry mount;

    /** The wait for the files anywhere below each directory. */
    private final Map<String, Double> secondsBelow = new HashMap<>();

    private double totalSeconds;

    DirectoryTally(MountEntry mount) {
        this.mount = mount;
    }

    /** When the tally is full, a wait in a new directory counts only for those above it that are known. */
    void add(String directory, double seconds) {
        totalSeconds += seconds;
        Deque<String> downwards = new ArrayDeque<>();
        for (String path = directory; path.length() > mount.mountPoint().length(); path = LocalPaths.parent(path)) {
            downwards.push(path);
        }
        for (String path : downwards) {
            if (secondsBelow.size() < MAX_DIRECTORIES || secondsBelow.containsKey(path)) {
                secondsBelow.merge(path, seconds, Double::sum);
            }
        }
    }

    DirectoryWait result() {
        String deepest = secondsBelow.entrySet().stream()
                .filter(directory -> directory.getValue() >= MIN_SHARE * totalSeconds)
                .map(Map.Entry::getKey)
                .reduce(mount.mountPoint(), (one, other) -> one.length() > other.length() ? one : other);
        return new DirectoryWait(new MountedDirectory(mount, deepest), totalSeconds);
    }
}
