package io.balefs.pack.importer;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackReader;
import io.balefs.pack.build.PackDirectory;
import io.balefs.pack.build.PackPermissions;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.Pruner;
import io.balefs.pack.build.ShardScanner;
import io.balefs.pack.build.ShardTable;
import io.balefs.pack.build.WorkDirectory;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Gives a pack whose source is gone a new index, from its shards and whatever is left of the old index. One thread
 * rebuilds, once, and any thread may watch the progress.
 */
public final class IndexRebuilder {
    private static final String REBUILT_NOTE =
            "The index was rebuilt from the shards. Where its checksums were lost, earlier damage can no longer be"
                    + " found. Times are whole seconds, and deleted files may be back.";

    private final ImportOptions options;
    private final PackProgress progress = new PackProgress();
    private final SourceMetrics metrics = new SourceMetrics();
    private final ShardTable shards = new ShardTable();

    public IndexRebuilder(ImportOptions options) {
        this.options = options;
    }

    public PackProgress progress() {
        return progress;
    }

    /** Rebuilds the index unless it is undamaged, and then prunes if the options ask for that. */
    public PackResult rebuild(PosixSource pack) throws IOException {
        PackResult result;
        try (WorkDirectory work = WorkDirectory.open(
                        pack.location(), Host.uid(), PackPermissions.of(pack, pack.location()), metrics);
                OpenFileCache openFiles = new OpenFileCache()) {
            Manifest base = work.directory().current();
            if (base != null && isIndexReadable(work.directory().reader(base, openFiles))) {
                result = new PackResult(
                        PackResult.State.UNCHANGED,
                        progress.found(),
                        base.sizeBytes(),
                        base.shards().size(),
                        0,
                        base.complete(),
                        null,
                        List.of());
            } else {
                result = rebuildFromShards(pack.location(), work, base, openFiles)
                        .withNote(REBUILT_NOTE);
            }
        }
        return options.grace() == null
                ? result
                : result.withNote(Pruner.prune(pack.location(), options.grace(), metrics));
    }

    /** Reads the whole index, and counts its packed files as found. */
    private boolean isIndexReadable(PackReader reader) throws IOException {
        try {
            PackIndex.open(reader).scan((path, entry) -> {
                if (entry.isPacked()) {
                    progress.addFound();
                }
            });
            return true;
        } catch (PackFormatException e) {
            progress.resetFound();
            return false;
        }
    }

    private PackResult rebuildFromShards(
            String packPath, WorkDirectory work, @Nullable Manifest base, OpenFileCache openFiles) throws IOException {
        List<Manifest.Shard> found = ShardScanner.shardsOf(work.directory(), base);
        if (found.stream().anyMatch(shard -> shard.name().endsWith(Importer.MOVED_SUFFIX))) {
            throw new UserError(packPath
                    + " was made with --index-only and with --separate or --nested, so its tars do not say where their"
                    + " members belong; run that import again");
        }
        progress.addArchiveBytes(
                found.stream().mapToLong(Manifest.Shard::sizeBytes).sum());
        try (ScratchDb scratch = ScratchDb.open("balefs-pack-")) {
            ImportRun run = new ImportRun(options, progress, shards, scratch);
            EntriesByPath surviving = new EntriesByPath(scratch);
            if (base != null) {
                try {
                    PackIndex.open(work.directory().reader(base, openFiles)).scan(surviving::put, damage -> {});
                } catch (PackFormatException e) {
                    // The header cannot be read, so no entry survives.
                }
            }
            for (Manifest.Shard shard : found) {
                addMembers(work.directory(), shard, run, surviving);
                progress.setArchiveBytesRead(progress.archiveBytesRead() + shard.sizeBytes());
            }
            return run.publish(work, base, base != null && base.complete());
        }
    }

    /**
     * Adds a shard's members to the run. Where a file's old entry survives, only the copy that it points to is added,
     * and with the old checksum. A new checksum would accept whatever the shard holds now, even if that is damaged.
     */
    private void addMembers(PackDirectory directory, Manifest.Shard shard, ImportRun run, EntriesByPath surviving)
            throws IOException {
        int number = shards.numberOf(shard.name());
        shards.add(ShardScanner.read(directory, shard, (member, computed) -> {
            PackEntry old = member.hasData() ? surviving.get(run.tree().pathOf(member.name())) : null;
            if (old == null || (old.isPacked() && old.shard() == number && old.offset() == member.offset())) {
                run.add(
                        member,
                        null,
                        (path, attributes) -> new DataLocation(
                                number, member.offset(), old == null ? requireNonNull(computed) : old.checksums()));
            }
        }));
    }
}
