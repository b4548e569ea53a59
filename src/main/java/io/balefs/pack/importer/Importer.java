package io.balefs.pack.importer;

import io.balefs.pack.Manifest;
import io.balefs.pack.archive.Archive;
import io.balefs.pack.build.ChecksumWriter;
import io.balefs.pack.build.PackDirectory;
import io.balefs.pack.build.PackPermissions;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.ShardTable;
import io.balefs.pack.build.ShardWriter;
import io.balefs.pack.build.WorkDirectory;
import io.balefs.source.Globs;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes a pack that stands alone from archives, without creating any of their files. */
public final class Importer {
    private static final int MAX_RATIO = 2000;

    /** Ends the name of a tar that was indexed where it lies, when the pack has its members under other paths. */
    static final String SEPARATE_MARK = "-separate";

    private final Options options;
    private final PackProgress progress = new PackProgress();
    private final SourceMetrics metrics = new SourceMetrics();
    private final ShardTable shards = new ShardTable();
    private @Nullable SourcePath firstHidden;

    /**
     * What the user asked for.
     *
     * @param separate whether each archive gets a directory of its own, as {@link ArchiveDirectories} describes
     * @param allowanceBytes how much the archives may expand to, beyond 2,000 times their size
     */
    public record Options(
            boolean indexOnly,
            boolean separate,
            long shardBytes,
            Globs excluded,
            long allowanceBytes,
            boolean full,
            boolean dryRun) {}

    /**
     * An archive to import.
     *
     * @param path its real path
     * @param fileName its name as the user gave it, which may be that of a symlink
     */
    public record Input(String path, String fileName) {}

    public Importer(Options options) {
        this.options = options;
    }

    public PackProgress progress() {
        return progress;
    }

    /** Replaces whatever pack of archives is at the path. If it fails, that one stays. */
    public PackResult importAll(List<Input> archives, String packPath) throws IOException {
        for (Input input : archives) {
            String archive = input.path;
            if (options.indexOnly && LocalPaths.isWithin(archive, packPath)) {
                throw new UserError(archive
                        + " is inside the pack directory, where pruning could take it; to recover a pack, run balefs pack "
                        + packPath);
            }
            progress.archiveBytes.addAndGet(
                    Fd.CWD.stat(Name.of(archive), Fd.FOLLOW, 0).size());
        }
        ImportRun run =
                new ImportRun(options, progress, shards, options.allowanceBytes + MAX_RATIO * progress.archiveBytes());
        PackResult result = options.dryRun ? plan(run, archives, packPath) : write(run, archives, packPath);
        if (firstHidden != null) {
            result.notes()
                    .add(HumanFormat.count(progress.hiddenMembers(), "member is", "members are")
                            + " hidden by a later one with the same path, such as " + firstHidden
                            + ". To keep them all, add --separate, which gives each archive a directory of its own.");
        }
        return result;
    }

    private PackResult plan(ImportRun run, List<Input> archives, String packPath) throws IOException {
        try (PackDirectory existing = LocalPaths.exists(packPath) ? new PackDirectory(packPath, metrics) : null) {
            requireReplaceable(existing == null ? null : existing.current(), packPath);
        }
        return run.build(null, null, (tree, table) -> {
            ArchiveDirectories directories = new ArchiveDirectories(tree);
            for (Input archive : archives) {
                readMembers(
                        archive,
                        tree,
                        directories,
                        (member, data) ->
                                run.add(tree, member, null, (path, attributes) -> ShardWriter.Placed.NOWHERE));
            }
            return true;
        });
    }

    private PackResult write(ImportRun run, List<Input> archives, String packPath) throws IOException {
        List<String> paths = archives.stream().map(Input::path).toList();
        try (WorkDirectory workDirectory =
                new WorkDirectory(packPath, Host.uid(), PackPermissions.ofArchives(paths, packPath), metrics)) {
            Manifest base = workDirectory.directory.current();
            requireReplaceable(base, packPath);
            ShardWriter writer = new ShardWriter(workDirectory, shards, options.shardBytes, shard -> {});
            return run.build(workDirectory, base, (tree, table) -> {
                ArchiveDirectories directories = new ArchiveDirectories(tree);
                for (int i = 0; i < archives.size(); i++) {
                    String name = workDirectory.name("external", "-" + i + (options.separate ? SEPARATE_MARK : ""));
                    read(run, archives.get(i), name, workDirectory, writer, tree, directories);
                }
                writer.finish();
                return true;
            });
        } catch (ErrnoException e) {
            throw new UserError("cannot write the pack in " + packPath, e);
        }
    }

    /** Hands each member to the visitor under the name that it gets in the pack, and counts those that hide another. */
    private void readMembers(Input archive, ImportTree tree, ArchiveDirectories directories, Archive.Visitor visitor)
            throws IOException {
        long readBefore = progress.archiveBytesRead();
        if (options.separate) {
            directories.beginArchive(archive.fileName);
        }
        Archive.read(
                archive.path,
                options.indexOnly,
                position -> progress.archiveBytesRead.set(readBefore + position),
                (member, data) -> {
                    if (!options.separate && tree.wouldHide(member)) {
                        progress.hiddenMembers.increment();
                        firstHidden = firstHidden != null ? firstHidden : tree.pathOf(member.name());
                    }
                    visitor.visit(options.separate ? directories.relocate(member) : member, data);
                });
    }

    private void requireReplaceable(@Nullable Manifest base, String packPath) throws UserError {
        if (base != null && !base.audience().isEmpty() && !options.full) {
            throw new UserError(
                    packPath + " holds the pack of a directory; replace it with --full, or choose another place");
        }
    }

    private void read(
            ImportRun run,
            Input input,
            String name,
            WorkDirectory workDirectory,
            ShardWriter writer,
            ImportTree tree,
            ArchiveDirectories directories)
            throws IOException {
        String archive = input.path;
        Attributes before = Fd.CWD.stat(Name.of(archive), Fd.FOLLOW, 0);
        ChecksumWriter checksums = new ChecksumWriter(() -> workDirectory.create(name + ".sums"));
        int number = options.indexOnly ? shards.numberOf(name) : 0;
        readMembers(
                input,
                tree,
                directories,
                (member, data) -> run.add(
                        tree,
                        member,
                        options.indexOnly ? null : writer,
                        (path, attributes) -> options.indexOnly && member.offset() >= 0
                                ? new ShardWriter.Placed(
                                        number,
                                        member.offset(),
                                        checksums.copy(data, member.size(), OutputStream.nullOutputStream()))
                                : writer.writeFile(path, attributes, data)));
        if (before.isRegular()
                && !Fd.CWD.stat(Name.of(archive), Fd.FORCE_SYNC, 0).sameData(before)) {
            throw new UserError(archive + " changed while it was being read");
        }
        if (options.indexOnly) {
            Manifest.Shard shard = checksums.finish(name, before.size(), LocalPaths.real(archive), before.mtimeNanos());
            workDirectory.install(shard.parts());
            shards.add(shard);
        }
    }
}
