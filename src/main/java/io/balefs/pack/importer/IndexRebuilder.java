package io.balefs.pack.importer;

import io.balefs.pack.build.ShardScanner;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackReader;
import io.balefs.pack.build.PackDirectory;
import io.balefs.pack.build.PackPermissions;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.PreviousPack;
import io.balefs.pack.build.ScratchDb;
import io.balefs.pack.build.ShardTable;
import io.balefs.pack.build.ShardWriter;
import io.balefs.pack.build.WorkDirectory;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Attributes;
import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Gives a pack whose source is gone a new index, from its shards alone. */
public final class IndexRebuilder {
    private final PackProgress progress = new PackProgress();
    private final SourceMetrics metrics = new SourceMetrics();
    private final ShardTable shards = new ShardTable();
    private final ImportRun run;

    public IndexRebuilder(Importer.Options options) {
        run = new ImportRun(options, progress, shards, Long.MAX_VALUE);
    }

    public PackProgress progress() {
        return progress;
    }

    /** Changes nothing if the index is sound. */
    public PackResult rebuild(PosixSource pack) throws IOException {
        try (WorkDirectory workDirectory = new WorkDirectory(
                        pack.location(), Host.uid(), PackPermissions.of(pack, pack.location()), metrics);
                OpenFileCache open = new OpenFileCache()) {
            Manifest base = workDirectory.directory.current();
            try {
                if (base != null) {
                    new PackIndex(base, new PackReader(pack, base, open, PackReader.Use.ONCE)).scan((path, entry) -> {
                        if (entry.kind() == PackEntry.Kind.PACKED) {
                            progress.found.increment();
                        }
                    });
                    return new PackResult(
                            PackResult.State.UNCHANGED,
                            progress.found(),
                            base.sizeBytes(),
                            base.shards().size(),
                            0,
                            base.complete(),
                            null,
                            new ArrayList<>());
                }
            } catch (PackFormatException e) {
                progress.found.reset();
            }
            List<Manifest.Shard> found = ShardScanner.shardsOf(workDirectory.directory, base);
            if (found.stream().anyMatch(shard -> shard.name().endsWith(Importer.SEPARATE_MARK))) {
                throw new UserError(pack.location()
                        + " was made with --index-only and --separate, so its tars do not say where their members belong;"
                        + " run that import again");
            }
            progress.archiveBytes.set(
                    found.stream().mapToLong(Manifest.Shard::sizeBytes).sum());
            PackResult result = run.build(workDirectory, base, (tree, table) -> {
                if (base != null) {
                    keepWhatIsLeft(new PackReader(pack, base, open, PackReader.Use.ONCE), table);
                }
                for (Manifest.Shard shard : found) {
                    salvage(workDirectory.directory, shard, tree, table);
                    progress.archiveBytesRead.addAndGet(shard.sizeBytes());
                }
                return base != null && base.complete();
            });
            result.notes()
                    .add(
                            "The index was rebuilt from the shards. Where its checksums were lost, earlier damage can no longer be found. Times are whole seconds, and deleted files may be back.");
            return result;
        }
    }

    private static void keepWhatIsLeft(PackReader old, ScratchDb table) throws IOException {
        try {
            new PackIndex(old.manifest(), old)
                    .scan(
                            (path, entry) ->
                                    table.putKnown(path, new PreviousPack.Known(entry, PreviousPack.UNVOUCHED)),
                            damage -> {});
        } catch (PackFormatException e) {
            // Nothing is left.
        }
    }

    /** A checksum that is left is kept, since a new one would vouch for whatever the shard holds now. */
    private void salvage(PackDirectory directory, Manifest.Shard shard, ImportTree tree, ScratchDb table)
            throws IOException {
        int number = shards.numberOf(shard.name());
        shards.add(ShardScanner.read(directory, shard, (member, offset, crc) -> {
            PreviousPack.Known known = member.type() == Attributes.REGULAR && !member.hardLink()
                    ? table.known(tree.pathOf(member.name()))
                    : null;
            if (known == null
                    || (known.entry().kind() == PackEntry.Kind.PACKED
                            && known.entry().link() == number
                            && known.entry().offset() == offset)) {
                run.add(
                        tree,
                        member,
                        null,
                        (path, attributes) -> new ShardWriter.Placed(
                                number,
                                offset,
                                known == null ? crc : known.entry().crc()));
            }
        }));
    }
}
