package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFiles;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackReader;
import io.balefs.pack.importer.ImportRun;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What earlier runs have packed, by path, so that this one can keep it where it lies. Any thread may recall. */
public final class PreviousPack implements AutoCloseable {
    /** A file must be looked at before its entry is kept. */
    public static final long UNVOUCHED = 0;

    /** The bytes and permissions of the file must be checked even if its attributes have not changed. */
    static final long SUSPECT = 1;

    private final ScratchDb table;
    private final ShardTable shards;
    private final OpenFileCache open = new OpenFileCache();
    private final @Nullable PackDirectory directory;
    private @Nullable PackFiles files;
    private boolean empty = true;
    private long baseFiles;
    private long baseDigest;

    /** {@code voucher} is one of the constants, or the digest of the directory's version when a task of this job saw it. */
    public record Known(PackEntry entry, long voucher) {}

    PreviousPack(ScratchDb table, ShardTable shards, @Nullable PackDirectory directory) {
        this.table = table;
        this.shards = shards;
        this.directory = directory;
    }

    /** Takes in a pack's entries. Returns false if its index is lost, and its shards were read instead. */
    boolean load(@Nullable Manifest base, boolean suspect) throws IOException {
        PackDirectory pack = requireNonNull(directory);
        if (base != null) {
            for (Manifest.Shard shard : base.shards()) {
                offer(shard);
            }
            try {
                new PackIndex(base, new PackReader(pack.reader, base, open, PackReader.Use.ONCE))
                        .scan((path, entry) -> {
                            if (entry.kind() == PackEntry.Kind.PACKED
                                    && entry.link() >= base.shards().size()) {
                                throw new PackFormatException("the index names a shard that the manifest does not");
                            }
                            String shard = entry.kind() == PackEntry.Kind.PACKED
                                    ? base.shards().get(entry.link()).name()
                                    : "";
                            baseFiles += shard.isEmpty() ? 0 : 1;
                            baseDigest += entry.digest(shard);
                            if (entry.kind() != PackEntry.Kind.SELF) {
                                remember(path, entry, shard, suspect ? SUSPECT : UNVOUCHED);
                            }
                        });
                return true;
            } catch (PackFormatException e) {
                baseDigest = 0;
                baseFiles = 0;
            }
        }

        return !salvage(pack, base);
    }

    /** Returns whether there was any shard to read. */
    private boolean salvage(PackDirectory pack, @Nullable Manifest base) throws IOException {
        List<Manifest.Shard> found = ShardScanner.shardsOf(pack, base);
        for (Manifest.Shard shard : found) {
            try {
                offer(ShardScanner.read(pack, shard, (member, offset, crc) -> {
                    SourcePath path = SourcePath.of(member.name());
                    if (member.type() == Attributes.REGULAR
                            && !member.hardLink()
                            && path.name().isValid()) {
                        baseFiles++;
                        remember(
                                path,
                                new PackEntry(
                                        0,
                                        PackEntry.Kind.PACKED,
                                        path.name(),
                                        ImportRun.attributesOf(member, 0),
                                        Fd.SELF,
                                        0,
                                        offset,
                                        crc,
                                        false),
                                shard.name(),
                                SUSPECT);
                    }
                }));
            } catch (UserError e) {
                // Its files are read from the source again.
            }
        }
        return !found.isEmpty();
    }

    /** Accepts a shard if its files are there at their full size. */
    void offer(Manifest.Shard shard) throws IOException {
        for (Manifest.Part part : shard.parts()) {
            SourcePath path = SourcePath.of(part.name());
            PosixSource pack = requireNonNull(directory).reader;
            if (!pack.exists(path) || pack.stat(path, false).size() != part.sizeBytes()) {
                return;
            }
        }
        shards.add(shard);
    }

    void remember(SourcePath path, PackEntry entry, String shard, long voucher) throws IOException {
        empty = false;
        table.putKnown(path, new Known(shard.isEmpty() ? entry : entry.inShard(shards.numberOf(shard)), voucher));
    }

    /** Null if nothing is known, or the file's shard is gone. */
    @Nullable
    Known recall(SourcePath path) throws IOException {
        Known known = empty ? null : table.known(path);
        return known != null && known.entry.kind() == PackEntry.Kind.PACKED && !shards.isWhole(known.entry.link())
                ? null
                : known;
    }

    /** The shards that recalled entries refer to. */
    synchronized PackFiles files() {
        if (files == null) {
            files = new PackReader(requireNonNull(directory).reader, shards.asManifest(), open, PackReader.Use.ONCE);
        }
        return files;
    }

    long baseFiles() {
        return baseFiles;
    }

    /** The sum of the digests of the base's entries. */
    long baseDigest() {
        return baseDigest;
    }

    @Override
    public void close() {
        open.close();
    }
}
