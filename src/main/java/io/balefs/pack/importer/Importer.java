package io.balefs.pack.importer;

import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.archive.ArchiveParts;
import io.balefs.pack.archive.ArchiveReader;
import io.balefs.pack.archive.ArchiveSource;
import io.balefs.pack.archive.MemberVisitor;
import io.balefs.pack.build.ChecksumWriter;
import io.balefs.pack.build.PackDirectory;
import io.balefs.pack.build.PackPermissions;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.Pruner;
import io.balefs.pack.build.ShardTable;
import io.balefs.pack.build.ShardWriter;
import io.balefs.pack.build.WorkDirectory;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Makes a standalone pack from archives, without creating any of their files. One thread imports, once, and any thread
 * may watch the progress.
 */
public final class Importer {
    /** Ends the name of a tar that was indexed where it lies, when the pack has its members under other paths. */
    static final String MOVED_SUFFIX = "-separate";

    private final ImportOptions options;
    private final PackProgress progress = new PackProgress();
    private final SourceMetrics metrics = new SourceMetrics();
    private final ShardTable shards = new ShardTable();

    public Importer(ImportOptions options) {
        this.options = options;
    }

    /** An import is not divided among a job's tasks, so only the first task runs it. */
    public static boolean runsIn(TaskRank task) {
        return task.rank() <= 0;
    }

    public PackProgress progress() {
        return progress;
    }

    /**
     * Replaces whatever pack of archives is at the path. If the import fails, that pack stays.
     *
     * @param paths the archives and their parts as the user gave them; "-" is standard input
     */
    public PackResult importAll(List<String> paths, String packPath) throws IOException {
        List<ArchiveSource> archives = ArchiveParts.group(paths, options.separate() || options.indexOnly());
        for (ArchiveSource archive : archives) {
            if (options.indexOnly()) {
                requireIndexable(archive, packPath);
            }
            progress.addArchiveBytes(archive.size());
        }
        PackResult result = options.dryRun() ? plan(archives, packPath) : write(archives, packPath);
        return options.grace() == null || options.dryRun()
                ? result
                : result.withNote(Pruner.prune(packPath, options.grace(), metrics));
    }

    private static void requireIndexable(ArchiveSource archive, String packPath) throws IOException {
        ArchiveReader.requirePlainTar(archive);
        String path = archive.parts().get(0).path();
        if (LocalPaths.isWithin(path, packPath)) {
            throw new UserError(path
                    + " is inside the pack directory, where pruning could take it; to recover a pack, run balefs pack "
                    + packPath);
        }
    }

    private PackResult plan(List<ArchiveSource> archives, String packPath) throws IOException {
        try (PackDirectory existing = PackDirectory.openIfExists(packPath, metrics)) {
            requireReplaceable(existing == null ? null : existing.current(), packPath);
        }
        try (ScratchDb scratch = ScratchDb.open("balefs-pack-")) {
            ImportRun run = new ImportRun(options, progress, shards, scratch);
            MemberFeed feed = new MemberFeed(archives, options, progress, run);
            for (ArchiveSource archive : archives) {
                feed.read(
                        archive,
                        (member, data) -> run.add(member, null, (path, attributes) -> DataLocation.NOT_WRITTEN));
            }
            return feed.withNotes(run.plan());
        }
    }

    private PackResult write(List<ArchiveSource> archives, String packPath) throws IOException {
        try (WorkDirectory work = WorkDirectory.open(packPath, Host.uid(), permissions(archives, packPath), metrics)) {
            Manifest base = work.directory().current();
            requireReplaceable(base, packPath);
            try (ScratchDb scratch = ScratchDb.open("balefs-pack-")) {
                ImportRun run = new ImportRun(options, progress, shards, scratch);
                MemberFeed feed = new MemberFeed(archives, options, progress, run);
                ShardWriter writer = new ShardWriter(work, shards, options.shardBytes(), shard -> {});
                for (int i = 0; i < archives.size(); i++) {
                    if (options.indexOnly()) {
                        boolean moved = options.separate() || options.nested();
                        String name = work.name("external", "-" + i + (moved ? MOVED_SUFFIX : ""));
                        indexInPlace(archives.get(i), name, run, feed, writer, work);
                    } else {
                        copy(archives.get(i), run, feed, writer);
                    }
                }
                writer.finish();
                return feed.withNotes(run.publish(work, base, true));
            }
        } catch (ErrnoException e) {
            throw new UserError("cannot write the pack in " + packPath, e);
        }
    }

    private static PackPermissions permissions(List<ArchiveSource> archives, String packPath) throws IOException {
        if (archives.stream().anyMatch(ArchiveSource::isPipe)) {
            return PackPermissions.ofPipe();
        }
        return PackPermissions.ofArchives(
                archives.stream()
                        .flatMap(archive -> archive.parts().stream())
                        .map(ArchiveSource.Part::path)
                        .toList(),
                packPath);
    }

    private void requireReplaceable(@Nullable Manifest base, String packPath) throws UserError {
        if (base != null && !base.isFromArchives() && !options.full()) {
            throw new UserError(
                    packPath + " holds the pack of a directory; replace it with --full, or choose another place");
        }
    }

    /** Copies an archive's members into the pack's own shards. */
    private static void copy(ArchiveSource archive, ImportRun run, MemberFeed feed, ShardWriter writer)
            throws IOException {
        List<Attributes> before = versionsOf(archive);
        feed.read(
                archive,
                (member, data) ->
                        run.add(member, writer, (path, attributes) -> writer.writeFile(path, attributes, data)));
        requireUnchanged(archive, before);
    }

    /**
     * Makes a plain tar an external shard with this name. Only its sparse members, and those of compressed archives inside
     * it, are copied into the pack.
     */
    private void indexInPlace(
            ArchiveSource archive, String name, ImportRun run, MemberFeed feed, ShardWriter writer, WorkDirectory work)
            throws IOException {
        List<Attributes> before = versionsOf(archive);
        ChecksumWriter checksums = new ChecksumWriter(() -> work.create(name + ".sums"));
        int number = shards.numberOf(name);
        MemberVisitor visitor = (member, data) -> run.add(member, null, (path, attributes) -> {
            if (!member.isContiguous()) {
                return writer.writeFile(path, attributes, data);
            }
            return new DataLocation(
                    number, member.offset(), checksums.copy(data, member.size(), OutputStream.nullOutputStream()));
        });
        feed.read(archive, visitor);
        requireUnchanged(archive, before);
        Manifest.Shard shard = checksums.finish(
                name,
                archive.size(),
                archive.parts().get(0).path(),
                before.get(0).mtimeNanos());
        work.install(shard.parts());
        shards.add(shard);
    }

    /** The attributes of each of an archive's files, as the server has them now. A pipe has none. */
    private static List<Attributes> versionsOf(ArchiveSource archive) throws UserError {
        List<Attributes> versions = new ArrayList<>();
        for (ArchiveSource.Part part : archive.isPipe() ? List.<ArchiveSource.Part>of() : archive.parts()) {
            try {
                versions.add(Fd.CWD.stat(Name.of(part.path()), Fd.FORCE_SYNC, 0));
            } catch (ErrnoException e) {
                throw new UserError("cannot read " + part.given(), e);
            }
        }
        return versions;
    }

    private static void requireUnchanged(ArchiveSource archive, List<Attributes> before) throws UserError {
        List<Attributes> after = versionsOf(archive);
        for (int i = 0; i < after.size(); i++) {
            ArchiveSource.Part part = archive.parts().get(i);
            if (!after.get(i).sameData(before.get(i)) || after.get(i).size() != part.size()) {
                throw new UserError(part.given() + " changed while it was being read; run the import again");
            }
        }
    }
}
