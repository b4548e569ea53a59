package io.balefs.pack.build;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.pack.Manifest;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The shards that a run knows of, by number. Entries use these numbers until {@code IndexBuilder} renumbers the shards
 * for the manifest. A shard has a number as soon as it is named, and is <em>complete</em> once all its files are known
 * to be in the pack directory. Any thread may use it.
 */
public final class ShardTable {
    @GuardedBy("this")
    private final Map<String, Integer> numbers = new HashMap<>();

    @GuardedBy("this")
    private final List<String> names = new ArrayList<>();

    @GuardedBy("this")
    private final Map<Integer, Manifest.Shard> complete = new TreeMap<>();

    /** The number of a shard, which need not be complete yet. */
    public synchronized int numberOf(String name) {
        Integer known = numbers.putIfAbsent(name, names.size());
        if (known != null) {
            return known;
        }
        names.add(name);
        return names.size() - 1;
    }

    synchronized String nameOf(int number) {
        return names.get(number);
    }

    /** Records that a shard is complete. */
    public synchronized void add(Manifest.Shard shard) {
        complete.put(numberOf(shard.name()), shard);
    }

    synchronized boolean isComplete(int number) {
        return complete.containsKey(number);
    }

    synchronized Map<Integer, Manifest.Shard> completeShards() {
        return new TreeMap<>(complete);
    }

    /**
     * A manifest for reading shards by their numbers in this table. It has no index, and incomplete shards are empty.
     */
    synchronized Manifest asManifest() {
        List<Manifest.Shard> all = new ArrayList<>();
        for (String name : names) {
            all.add(complete.getOrDefault(all.size(), Manifest.Shard.internal(name, 0, 0, 0)));
        }
        return new Manifest("", new Manifest.Part("", 0), all, Manifest.Recipe.DEFAULT, Manifest.NO_AUDIENCE, false, 0);
    }
}
