package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFiles;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What earlier runs have packed, by path, so that this run can keep a file where it lies. The entries come from the
 * <em>base</em>, which is the pack that was current when the run began, and from resume logs. One thread loads them;
 * after that, any thread may call {@link #find}.
 */
final class PreviousPack {
    // In the table, an entry is followed by one of these codes and by a directory version.
    private static final byte IF_UNCHANGED = 0;
    private static final byte SUSPECT = 1;
    private static final byte CHECKED_BY_THIS_JOB = 2;
    private static final int TRUST_BYTES = 1 + Long.BYTES;

    private final ScratchDb.Table table;
    private final ShardTable shards;
    private final OpenFileCache openFiles;
    private final @Nullable PackDirectory directory;

    @GuardedBy("this")
    private @Nullable PackFiles files;

    private boolean empty = true;
    private long baseFiles;
    private long baseDigest;

    /** An entry of an earlier run. A packed entry has the number of its shard in this run's {@link ShardTable}. */
    record Known(PackEntry entry, Trust trust) {
        /** Whether the entry can stand for a leaf without a question to the source. */
        boolean isCheckedFor(Member.Leaf leaf) {
            return trust instanceof Trust.CheckedByThisJob checked
                    && checked.directoryVersion() == leaf.directoryVersion();
        }
    }

    /** The directory is null in a dry run for a pack that does not exist yet. Nothing is loaded then. */
    PreviousPack(ScratchDb scratch, ShardTable shards, @Nullable PackDirectory directory, OpenFileCache openFiles) {
        this.table = scratch.newTable();
        this.shards = shards;
        this.directory = directory;
        this.openFiles = openFiles;
    }

    /** Loads the base's entries. Returns false if its index is lost, and its shards were read instead. */
    boolean load(@Nullable Manifest base, Trust trust) throws IOException {
        PackDirectory pack = requireNonNull(directory);
        if (base != null) {
            for (Manifest.Shard shard : base.shards()) {
                addShardIfPresent(shard);
            }
            try {
                PackIndex.open(pack.reader(base, openFiles)).scan((path, entry) -> {
                    String shard = entry.isPacked() ? base.shard(entry.shard()).name() : "";
                    baseFiles += entry.isPacked() ? 1 : 0;
                    baseDigest += entry.digest(shard);
                    if (entry.kind() != PackEntry.Kind.SELF) {
                        add(path, entry, shard, trust);
                    }
                });
                return true;
            } catch (PackFormatException e) {
                baseDigest = 0;
                baseFiles = 0;
            }
        }
        List<Manifest.Shard> found = ShardScanner.shardsOf(pack, base);
        for (Manifest.Shard shard : found) {
            recover(pack, shard);
        }
        return found.isEmpty();
    }

    /** Makes entries from the tar headers of a shard. */
    private void recover(PackDirectory pack, Manifest.Shard shard) throws IOException {
        try {
            addShardIfPresent(ShardScanner.read(pack, shard, (member, checksums) -> {
                SourcePath path = SourcePath.of(member.name());
                if (checksums != null && path.name().isValid()) {
                    baseFiles++;
                    DataLocation location = new DataLocation(shards.numberOf(shard.name()), member.offset(), checksums);
                    add(
                            path,
                            PackEntry.packed(PackEntry.ROOT_DIRECTORY, path.name(), member.attributes(0), location),
                            shard.name(),
                            new Trust.Suspect());
                }
            }));
        } catch (UserError e) {
            // The shard is damaged, so its files are read from the source again.
        }
    }

    /** Lets entries refer to a shard, if the shard's files are in the pack directory at their full size. */
    void addShardIfPresent(Manifest.Shard shard) throws IOException {
        PosixSource pack = requireNonNull(directory).source();
        for (Manifest.Part part : shard.parts()) {
            SourcePath path = SourcePath.of(part.name());
            if (!pack.exists(path) || pack.stat(path, false).size() != part.sizeBytes()) {
                return;
            }
        }
        shards.add(shard);
    }

    /** Adds or replaces the entry of a path. {@code shard} is the name of a packed entry's shard. */
    void add(SourcePath path, PackEntry entry, String shard, Trust trust) throws IOException {
        empty = false;
        byte[] encoded = (entry.isPacked() ? entry.withShard(shards.numberOf(shard)) : entry).encode();
        ByteBuffer value = ByteBuffer.allocate(encoded.length + TRUST_BYTES).put(encoded);
        if (trust instanceof Trust.CheckedByThisJob checked) {
            value.put(CHECKED_BY_THIS_JOB).putLong(checked.directoryVersion());
        } else {
            value.put(trust instanceof Trust.Suspect ? SUSPECT : IF_UNCHANGED);
        }
        table.put(path.bytes(), value.array());
    }

    /** Returns null if nothing is known about the path, or if the file's shard is gone. */
    @Nullable
    Known find(SourcePath path) throws IOException {
        byte[] value = empty ? null : table.get(path.bytes());
        if (value == null) {
            return null;
        }
        PackEntry entry = PackEntry.decode(value);
        if (entry.isPacked() && !shards.isComplete(entry.shard())) {
            return null;
        }
        ByteBuffer stored = ByteBuffer.wrap(value, value.length - TRUST_BYTES, TRUST_BYTES);
        Trust trust =
                switch (stored.get()) {
                    case CHECKED_BY_THIS_JOB -> new Trust.CheckedByThisJob(stored.getLong());
                    case SUSPECT -> new Trust.Suspect();
                    default -> new Trust.IfUnchanged();
                };
        return new Known(entry, trust);
    }

    /** Reads the shards that known entries refer to. It covers the shards that are complete at the first call. */
    synchronized PackFiles files() {
        if (files == null) {
            files = requireNonNull(directory).reader(shards.asManifest(), openFiles);
        }
        return files;
    }

    /** How many packed files the base has. */
    long baseFiles() {
        return baseFiles;
    }

    /** The sum of the digests of the base's entries. */
    long baseDigest() {
        return baseDigest;
    }
}
