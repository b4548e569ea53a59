package io.balefs.pack;

import io.balefs.source.OpenFiles;
import io.balefs.source.Source;
import io.balefs.source.Traffic;
import io.balefs.sys.Attributes;
import io.balefs.sys.Failure;
import io.balefs.sys.Host;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Gives a pack whose source is gone a new index, from its shards alone. */
public final class IndexRebuilder {
    private final Tally tally = new Tally();
    private final Traffic traffic = new Traffic();
    private final Shards shards = new Shards();
    private final ImportRun run;

    public IndexRebuilder(Importer.Options options) {
        run = new ImportRun(options, tally, shards, Long.MAX_VALUE);
    }

    public Tally tally() {
        return tally;
    }

    /** Changes nothing if the index is sound. */
    public Outcome rebuild(Source pack) throws IOException {
        try (Workshop workshop =
                        new Workshop(pack.location(), Host.uid(), Audience.of(pack, pack.location()), traffic);
                OpenFiles open = new OpenFiles()) {
            Manifest base = workshop.directory.current();
            try {
                if (base != null) {
                    new PackIndex(base, new PackReader(pack, base, open, PackReader.Use.ONCE)).scan((path, entry) -> {
                        if (entry.kind() == PackEntry.Kind.PACKED) {
                            tally.found.increment();
                        }
                    });
                    return new Outcome(
                            Outcome.State.UNCHANGED,
                            tally.found(),
                            base.sizeBytes(),
                            base.shards().size(),
                            0,
                            base.complete(),
                            null,
                            new ArrayList<>());
                }
            } catch (PackDamage e) {
                tally.found.reset();
            }
            List<Manifest.Shard> found = Salvage.shardsOf(workshop.directory, base);
            if (found.stream().anyMatch(shard -> shard.name().endsWith(Importer.SEPARATE_MARK))) {
                throw new Failure(pack.location()
                        + " was made with --index-only and --separate, so its tars do not say where their members belong;"
                        + " run that import again");
            }
            tally.archiveBytes.set(
                    found.stream().mapToLong(Manifest.Shard::sizeBytes).sum());
            Outcome outcome = run.build(workshop, base, (tree, table) -> {
                if (base != null) {
                    keepWhatIsLeft(new PackReader(pack, base, open, PackReader.Use.ONCE), table);
                }
                for (Manifest.Shard shard : found) {
                    salvage(workshop.directory, shard, tree, table);
                    tally.archiveBytesRead.addAndGet(shard.sizeBytes());
                }
                return base != null && base.complete();
            });
            outcome.notes()
                    .add(
                            "The index was rebuilt from the shards. Where its checksums were lost, earlier damage can no longer be found. Times are whole seconds, and deleted files may be back.");
            return outcome;
        }
    }

    private static void keepWhatIsLeft(PackReader old, Worktable table) throws IOException {
        try {
            new PackIndex(old.manifest(), old)
                    .scan(
                            (path, entry) -> table.putKnown(path, new Memory.Known(entry, Memory.UNVOUCHED)),
                            damage -> {});
        } catch (PackDamage e) {
            // Nothing is left.
        }
    }

    /** A checksum that is left is kept, since a new one would vouch for whatever the shard holds now. */
    private void salvage(PackDirectory directory, Manifest.Shard shard, ImportTree tree, Worktable table)
            throws IOException {
        int number = shards.numberOf(shard.name());
        shards.add(Salvage.read(directory, shard, (member, offset, crc) -> {
            Memory.Known known = member.type() == Attributes.REGULAR && !member.hardLink()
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
