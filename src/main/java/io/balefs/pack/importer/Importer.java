package io.balefs.pack.importer;

import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.archive.Archive;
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
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Makes a standalone pack from archives, without creating any of their files. One thread imports, once, and any thread
 * may watch the progress.
 */
public final class Importer {
    private static final int MAX_EXPANSION_RATIO = 2000;

    /** Ends the name of a tar that was indexed where it lies, when the pack has its members under other paths. */
    static final String SEPARATE_SUFFIX = "-separate";

    private final ImportOptions options;
    private final PackProgress progress = new PackProgress();
    private final SourceMetrics metrics = new SourceMetrics();
    private final ShardTable shards = new ShardTable();
    private @Nullable SourcePath firstHidden;

    /**
     * An archive to import.
     *
     * @param path its real path
     * @param fileName its name as the user gave it, which may be that of a symlink
     */
    public record Input(String path, String fileName) {}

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

    /** Replaces whatever pack of archives is at the path. If the import fails, that pack stays. */
    public PackResult importAll(List<Input> archives, String packPath) throws IOException {
        for (Input archive : archives) {
            if (options.indexOnly() && LocalPaths.isWithin(archive.path, packPath)) {
                throw new UserError(archive.path
                        + " is inside the pack directory, where pruning could take it; to recover a pack, run balefs pack "
                        + packPath);
            }
            progress.addArchiveBytes(
                    Fd.CWD.stat(Name.of(archive.path), Fd.FOLLOW, 0).size());
        }
        PackResult result = options.dryRun() ? plan(archives, packPath) : write(archives, packPath);
        if (firstHidden != null) {
            result = result.withNote(HumanFormat.count(progress.hiddenMembers(), "member is", "members are")
                    + " hidden by a later one with the same path, such as " + firstHidden
                    + ". To keep them all, add --separate, which gives each archive a directory of its own.");
        }
        return options.grace() == null || options.dryRun()
                ? result
                : result.withNote(Pruner.prune(packPath, options.grace(), metrics));
    }

    private ImportRun newRun(ScratchDb scratch) {
        long maxBytes = options.allowanceBytes() + MAX_EXPANSION_RATIO * progress.archiveBytes();
        return new ImportRun(options, progress, shards, scratch, maxBytes);
    }

    private PackResult plan(List<Input> archives, String packPath) throws IOException {
        try (PackDirectory existing = PackDirectory.openIfExists(packPath, metrics)) {
            requireReplaceable(existing == null ? null : existing.current(), packPath);
        }
        try (ScratchDb scratch = ScratchDb.open("balefs-pack-")) {
            ImportRun run = newRun(scratch);
            ArchiveDirectories directories = new ArchiveDirectories(run.tree());
            for (Input archive : archives) {
                readMembers(
                        archive,
                        run.tree(),
                        directories,
                        (member, data) -> run.add(member, null, (path, attributes) -> DataLocation.NOT_WRITTEN));
            }
            return run.plan();
        }
    }

    private PackResult write(List<Input> archives, String packPath) throws IOException {
        List<String> paths = archives.stream().map(Input::path).toList();
        try (WorkDirectory work =
                WorkDirectory.open(packPath, Host.uid(), PackPermissions.ofArchives(paths, packPath), metrics)) {
            Manifest base = work.directory().current();
            requireReplaceable(base, packPath);
            try (ScratchDb scratch = ScratchDb.open("balefs-pack-")) {
                ImportRun run = newRun(scratch);
                ArchiveDirectories directories = new ArchiveDirectories(run.tree());
                ShardWriter writer = new ShardWriter(work, shards, options.shardBytes(), shard -> {});
                for (int i = 0; i < archives.size(); i++) {
                    if (options.indexOnly()) {
                        String name = work.name("external", "-" + i + (options.separate() ? SEPARATE_SUFFIX : ""));
                        indexInPlace(archives.get(i), name, run, directories, writer, work);
                    } else {
                        copy(archives.get(i), run, directories, writer);
                    }
                }
                writer.finish();
                return run.publish(work, base, true);
            }
        } catch (ErrnoException e) {
            throw new UserError("cannot write the pack in " + packPath, e);
        }
    }

    private void requireReplaceable(@Nullable Manifest base, String packPath) throws UserError {
        if (base != null && !base.isFromArchives() && !options.full()) {
            throw new UserError(
                    packPath + " holds the pack of a directory; replace it with --full, or choose another place");
        }
    }

    /** Copies an archive's members into the pack's own shards. */
    private void copy(Input archive, ImportRun run, ArchiveDirectories directories, ShardWriter writer)
            throws IOException {
        Attributes before = Fd.CWD.stat(Name.of(archive.path), Fd.FOLLOW, 0);
        readMembers(
                archive,
                run.tree(),
                directories,
                (member, data) ->
                        run.add(member, writer, (path, attributes) -> writer.writeFile(path, attributes, data)));
        requireUnchanged(archive, before);
    }

    /** Makes a plain tar an external shard with this name. Only its sparse members are copied into the pack. */
    private void indexInPlace(
            Input archive,
            String name,
            ImportRun run,
            ArchiveDirectories directories,
            ShardWriter writer,
            WorkDirectory work)
            throws IOException {
        Attributes before = Fd.CWD.stat(Name.of(archive.path), Fd.FOLLOW, 0);
        ChecksumWriter checksums = new ChecksumWriter(() -> work.create(name + ".sums"));
        int number = shards.numberOf(name);
        MemberVisitor visitor = (member, data) -> run.add(member, null, (path, attributes) -> {
            if (!member.isContiguous()) {
                return writer.writeFile(path, attributes, data);
            }
            return new DataLocation(
                    number, member.offset(), checksums.copy(data, member.size(), OutputStream.nullOutputStream()));
        });
        readMembers(archive, run.tree(), directories, visitor);
        requireUnchanged(archive, before);
        Manifest.Shard shard =
                checksums.finish(name, before.size(), LocalPaths.real(archive.path), before.mtimeNanos());
        work.install(shard.parts());
        shards.add(shard);
    }

    private static void requireUnchanged(Input archive, Attributes before) throws IOException {
        if (before.isRegular()
                && !Fd.CWD.stat(Name.of(archive.path), Fd.FORCE_SYNC, 0).sameData(before)) {
            throw new UserError(archive.path + " changed while it was being read");
        }
    }

    /**
     * Hands each member to the visitor under the name that it gets in the pack, and counts the members that hide
     * another.
     */
    private void readMembers(Input archive, ImportTree tree, ArchiveDirectories directories, MemberVisitor visitor)
            throws IOException {
        long readBefore = progress.archiveBytesRead();
        if (options.separate()) {
            directories.beginArchive(archive.fileName);
        }
        Archive.read(
                archive.path,
                options.indexOnly(),
                position -> progress.setArchiveBytesRead(readBefore + position),
                (member, data) -> {
                    if (!options.separate() && tree.wouldHide(member)) {
                        progress.addHiddenMember();
                        firstHidden = firstHidden != null ? firstHidden : tree.pathOf(member.name());
                    }
                    visitor.visit(options.separate() ? directories.relocate(member) : member, data);
                });
    }
}
