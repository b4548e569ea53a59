package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.work.ScratchDb;
import io.balefs.sys.Fd;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/**
 * Adds up the entries of an {@link EntryTable}, and then writes the index and makes the manifest. The totals are those
 * at the time of {@link #scan}, so a run that changes entries afterwards scans again. One thread uses it.
 */
public final class IndexBuilder {
    private final EntryTable entries;
    private final ShardTable shards;

    /** For each shard that entries refer to, the bytes that their files take in it. The rest of a shard is dead. */
    private final Map<Integer, Long> liveBytes = new HashMap<>();

    private long files;
    private long bytes;
    private long digest;
    private boolean complete = true;
    private boolean hasSymlinks;

    private IndexBuilder(EntryTable entries, ShardTable shards) {
        this.entries = entries;
        this.shards = shards;
    }

    public static IndexBuilder scan(EntryTable entries, ShardTable shards) throws IOException {
        IndexBuilder builder = new IndexBuilder(entries, shards);
        entries.forEach(builder::count);
        return builder;
    }

    private void count(PackEntry entry) {
        if (entry.isPacked()) {
            files++;
            bytes += entry.attributes().size();
            liveBytes.merge(
                    entry.shard(), ChecksumWriter.bytesInTar(entry.attributes().size()), Long::sum);
        }
        hasSymlinks |= entry.attributes().isSymlink();
        complete &= !entry.needsSource();
        digest +=
                entry.digest(entry.isPacked() && shards.isComplete(entry.shard()) ? shards.nameOf(entry.shard()) : "");
    }

    public long files() {
        return files;
    }

    public long bytes() {
        return bytes;
    }

    /** The sum of the entries' digests. It equals {@link PreviousPack#baseDigest} if nothing has changed. */
    long digest() {
        return digest;
    }

    boolean hasSymlinks() {
        return hasSymlinks;
    }

    boolean isComplete() {
        return complete;
    }

    /** Marks the pack as lacking files although no entry says so, as after an index has been rebuilt from shards. */
    public void markIncomplete() {
        complete = false;
    }

    /** The numbers of the shards that are in use. */
    Set<Integer> usedShards() {
        return liveBytes.keySet();
    }

    /** The numbers of the shards that are in use, but of whose payload less than this fraction is live. */
    Set<Integer> shardsUsedBelow(double fraction) {
        Map<Integer, Manifest.Shard> completeShards = shards.completeShards();
        return usedShards().stream()
                .filter(number -> completeShards.containsKey(number)
                        && liveBytes.getOrDefault(number, 0L)
                                < fraction * (double) completeShards.get(number).payloadBytes())
                .collect(Collectors.toSet());
    }

    /**
     * Writes the index into the pack directory, and returns the manifest, which is not published yet.
     *
     * @param keepUnused chooses the shards that the manifest lists although no entry refers to them
     */
    public Manifest write(
            WorkDirectory work,
            ScratchDb scratch,
            Predicate<Manifest.Shard> keepUnused,
            Manifest.Recipe recipe,
            String audience)
            throws IOException {
        List<Manifest.Shard> listed = new ArrayList<>();
        Map<Integer, Integer> manifestNumbers = new HashMap<>();
        shards.completeShards().forEach((number, shard) -> {
            if (liveBytes.containsKey(number) || keepUnused.test(shard)) {
                manifestNumbers.put(number, listed.size());
                listed.add(shard);
            }
        });
        String name = work.name("index", ".bin");
        Fd file = work.createFile(name);
        try (Fd fences = scratch.scratchFile()) {
            IndexWriter writer = new IndexWriter(work.generation(), file, fences);
            entries.forEach(entry -> writer.add(
                    entry.isPacked() ? entry.withShard(requireNonNull(manifestNumbers.get(entry.shard()))) : entry));
            Manifest.Part index = new Manifest.Part(name, writer.finish());
            work.complete(file);
            work.install(List.of(index));
            return new Manifest(work.generation(), index, listed, recipe, audience, complete, work.startedAtMillis())
                    .withIndexChecksums(writer.chunkChecksums());
        }
    }
}
