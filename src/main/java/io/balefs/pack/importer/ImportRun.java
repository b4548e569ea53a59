package io.balefs.pack.importer;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.archive.ArchiveException;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.build.IndexBuilder;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.ScratchDb;
import io.balefs.pack.build.ShardTable;
import io.balefs.pack.build.ShardWriter;
import io.balefs.pack.build.WorkDirectory;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.HumanFormat;
import io.balefs.util.TemporaryDirectory;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Turns a sequence of archive members into a published pack. The members come from archives, or from a pack's own shards. */
public final class ImportRun {
    private final Importer.Options options;
    private final PackProgress progress;
    private final ShardTable shards;
    private long allowedBytes;

    /** Says where a regular file's bytes are, once they are somewhere. */
    interface Placer {
        ShardWriter.Placed place(SourcePath path, Attributes attributes) throws IOException;
    }

    interface Filling {
        /** Returns whether the tree is known to be whole. */
        boolean fill(ImportTree tree, ScratchDb table) throws IOException;
    }

    /** {@code allowedBytes} limits the total size of the members. */
    ImportRun(Importer.Options options, PackProgress progress, ShardTable shards, long allowedBytes) {
        this.options = options;
        this.progress = progress;
        this.shards = shards;
        this.allowedBytes = allowedBytes;
    }

    /** A member's attributes as extracting would leave them: only root keeps other owners. */
    public static Attributes attributesOf(ArchiveMember member, long inode) {
        boolean owners = Host.uid() == 0 && member.uid() != -1;
        long size = member.type() == Attributes.SYMLINK ? ByteStrings.encode(member.link()).length : member.size();
        int mode = member.type() == Attributes.SYMLINK
                ? Attributes.SYMLINK | 0777
                : owners ? member.mode() : member.mode() & ~07000;
        Instant mtime = member.mtime();
        long seconds = mtime.getEpochSecond();
        int nanos = mtime.getNano();
        return new Attributes(
                mode,
                owners ? member.uid() : Host.uid(),
                owners ? member.gid() : Host.gid(),
                1,
                0,
                member.device(),
                inode,
                size,
                (size + 511) / 512,
                seconds,
                seconds,
                seconds,
                nanos,
                nanos,
                nanos,
                NativeBuffer.PAGE_BYTES);
    }

    /** {@code names} also gets directories and links, so that the shards hold the whole tree. */
    void add(ImportTree tree, ArchiveMember member, @Nullable ShardWriter names, Placer placer) throws IOException {
        SourcePath path = tree.pathOf(member.name());
        allowedBytes -= member.size();
        if (member.size() < 0 || allowedBytes < 0) {
            throw new ArchiveException(
                    "with " + path + " the archives expand beyond 2,000 times their size plus --max-expansion ("
                            + HumanFormat.size(options.allowanceBytes()) + ")");
        }
        if (isExcluded(path)) {
            progress.leaveOut(PackProgress.Reason.EXCLUDED, path);
            return;
        }
        PackEntry linked = member.hardLink() ? tree.target(path, member.link()) : null;
        PackEntry old = tree.prepare(path, member.type() == Attributes.DIRECTORY);
        Attributes attributes = attributesOf(member, tree.nextInode());
        Name target = new Name(linked != null ? tree.pathOf(member.link()).bytes() : ByteStrings.encode(member.link()));
        if (linked != null) {
            tree.addLink(path, linked);
        } else if (attributes.isDirectory()) {
            tree.addDirectory(path, attributes, old);
        } else if (attributes.isRegular()) {
            tree.add(
                    path,
                    PackEntry.withoutData(0, PackEntry.Kind.PACKED, path.name(), attributes, 0)
                            .at(placer.place(path, attributes)));
            progress.writtenFiles.increment();
            progress.writtenBytes.add(attributes.size());
        } else if (attributes.isSymlink()
                && (attributes.size() == 0
                        || attributes.size() >= PackEntry.MAX_TARGET_BYTES
                        || member.link().indexOf('\0') >= 0)) {
            throw new ArchiveException("the symlink " + path
                    + " has a target that is empty, has a NUL, or is beyond the limit of 4,095 bytes");
        } else {
            tree.add(
                    path,
                    new PackEntry(
                            0,
                            PackEntry.Kind.UNPACKED,
                            path.name(),
                            attributes,
                            attributes.isSymlink() ? target : Fd.SELF,
                            0,
                            0,
                            0,
                            true));
        }
        if (names != null && !path.isRoot() && (linked != null || attributes.isDirectory() || attributes.isSymlink())) {
            names.writeName(path, attributes, target.bytes());
        }
        progress.found.increment();
        progress.done.increment();
    }

    private boolean isExcluded(SourcePath path) {
        return path.parent() != null
                && (options.excluded().matches(path.parent(), path.name()) || isExcluded(path.parent()));
    }

    PackResult build(@Nullable WorkDirectory workDirectory, @Nullable Manifest base, Filling filling)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-pack-");
                ScratchDb table = new ScratchDb(scratch.procPath())) {
            ImportTree tree = new ImportTree(
                    table,
                    attributesOf(
                            new ArchiveMember(
                                    "", Attributes.DIRECTORY | 0755, -1, -1, 0, 0, Instant.now(), "", false, -1),
                            0));
            boolean whole = filling.fill(tree, table);
            tree.finish(progress);
            IndexBuilder indexBuilder = new IndexBuilder(table, shards);
            if (!whole) {
                indexBuilder.markIncomplete();
            }
            List<String> notes = new ArrayList<>(
                    tree.sawAbsolute() ? List.of("A leading / was dropped from members' names.") : List.of());
            if (workDirectory == null) {
                return new PackResult(
                        PackResult.State.PLANNED, indexBuilder.files(), indexBuilder.bytes(), 0, 0, true, null, notes);
            }
            Manifest manifest = indexBuilder.write(
                    workDirectory,
                    shard -> true,
                    new Manifest.Recipe(options.shardBytes(), Long.MAX_VALUE, List.of()),
                    "");
            workDirectory.publish(manifest, base);
            return new PackResult(
                    PackResult.State.PUBLISHED,
                    indexBuilder.files(),
                    indexBuilder.bytes(),
                    manifest.shards().size(),
                    workDirectory.writtenBytes(),
                    whole,
                    workDirectory.permissions.whyPrivate(),
                    notes);
        }
    }
}
