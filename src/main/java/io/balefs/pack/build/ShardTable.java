package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;

/** The shards that a run knows of. Entries refer to them by these numbers until the index is written. */
public final class ShardTable {
    private final Map<String, Integer> numbers = new HashMap<>();
    private final List<String> names = new ArrayList<>();
    private final Map<Integer, Manifest.Shard> whole = new TreeMap<>();

    /** The number of a shard, which need not be finished yet. */
    public synchronized int numberOf(String name) {
        return numbers.computeIfAbsent(name, key -> {
            names.add(key);
            return names.size() - 1;
        });
    }

    synchronized String nameOf(int number) {
        return names.get(number);
    }

    /** Makes a shard one that entries may refer to. */
    public synchronized void add(Manifest.Shard shard) {
        whole.put(numberOf(shard.name()), shard);
    }

    synchronized boolean isWhole(int number) {
        return whole.containsKey(number);
    }

    synchronized Map<Integer, Manifest.Shard> whole() {
        return new TreeMap<>(whole);
    }

    /** A manifest that has each shard at its number here, for reading them. */
    synchronized Manifest asManifest() {
        List<Manifest.Shard> all = IntStream.range(0, names.size())
                .mapToObj(number -> whole.getOrDefault(number, new Manifest.Shard(names.get(number), 0, 0, 0, "", 0)))
                .toList();
        return new Manifest("", new Manifest.Part("", 0), all, Manifest.Recipe.DEFAULT, "", false, 0);
    }
}
