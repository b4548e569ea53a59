package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.sys.Fd;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/** What the entries in a table add up to, and the index and manifest made of them. */
public final class IndexBuilder {
    private final ScratchDb table;
    private final ShardTable shards;
    private final Map<Integer, Long> liveBytes = new HashMap<>();
    private long files;
    private long bytes;
    private long digest;
    private boolean complete = true;

    public IndexBuilder(ScratchDb table, ShardTable shards) throws IOException {
        this.table = table;
        this.shards = shards;
        table.forEachEntry(entry -> {
            boolean packed = entry.kind() == PackEntry.Kind.PACKED;
            if (packed) {
                files++;
                bytes += entry.attributes().size();
                liveBytes.merge(
                        entry.link(),
                        ChecksumWriter.footprint(entry.attributes().size()),
                        Long::sum);
            }
            complete &= !entry.needsSource();
            digest += entry.digest(packed && shards.isWhole(entry.link()) ? shards.nameOf(entry.link()) : "");
        });
    }

    public long files() {
        return files;
    }

    public long bytes() {
        return bytes;
    }

    long digest() {
        return digest;
    }

    boolean isComplete() {
        return complete;
    }

    public void markIncomplete() {
        complete = false;
    }

    /** The numbers of the shards that are in use. */
    Set<Integer> used() {
        return liveBytes.keySet();
    }

    /** The numbers of the shards of which less than this share is in use. */
    Set<Integer> usedBelow(double share) {
        Map<Integer, Manifest.Shard> whole = shards.whole();
        return used().stream()
                .filter(number -> whole.containsKey(number)
                        && liveBytes.getOrDefault(number, 0L)
                                < share * (double) whole.get(number).payloadBytes())
                .collect(Collectors.toSet());
    }

    /** Writes the index. The manifest has the shards that are in use, and those that are wanted anyway. */
    public Manifest write(
            WorkDirectory workDirectory, Predicate<Manifest.Shard> wanted, Manifest.Recipe recipe, String audience)
            throws IOException {
        List<Manifest.Shard> listed = new ArrayList<>();
        Map<Integer, Integer> places = new HashMap<>();
        shards.whole().forEach((number, shard) -> {
            if (liveBytes.containsKey(number) || wanted.test(shard)) {
                places.put(number, listed.size());
                listed.add(shard);
            }
        });
        String name = workDirectory.name("index", ".bin");
        Fd file = workDirectory.createFile(name);
        try (Fd fences = table.scratchFile()) {
            IndexWriter writer = new IndexWriter(workDirectory.generation, file, fences);
            table.forEachEntry(entry -> writer.add(
                    entry.kind() == PackEntry.Kind.PACKED
                            ? entry.inShard(requireNonNull(places.get(entry.link())))
                            : entry));
            Manifest.Part index = new Manifest.Part(name, writer.finish());
            workDirectory.complete(file);
            workDirectory.install(List.of(index));
            return new Manifest(
                    workDirectory.generation, index, listed, recipe, audience, complete, workDirectory.startedAtMillis);
        }
    }
}
