package io.balefs.pack;

import io.balefs.archive.ArchiveMember;
import io.balefs.archive.Refusal;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.TemporaryDirectory;
import io.balefs.sys.Text;
import io.balefs.sys.Words;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Turns a sequence of archive members into a published pack. The members come from archives, or from a pack's own shards. */
final class ImportRun {
    private final Importer.Options options;
    private final Tally tally;
    private final Shards shards;
    private long allowedBytes;

    /** Says where a regular file's bytes are, once they are somewhere. */
    interface Placer {
        ShardWriter.Placed place(SourcePath path, Attributes attributes) throws IOException;
    }

    interface Filling {
        /** Returns whether the tree is known to be whole. */
        boolean fill(ImportTree tree, Worktable table) throws IOException;
    }

    /** {@code allowedBytes} limits the total size of the members. */
    ImportRun(Importer.Options options, Tally tally, Shards shards, long allowedBytes) {
        this.options = options;
        this.tally = tally;
        this.shards = shards;
        this.allowedBytes = allowedBytes;
    }

    /** A member's attributes as extracting would leave them: only root keeps other owners. */
    static Attributes attributesOf(ArchiveMember member, long inode) {
        boolean owners = Host.uid() == 0 && member.uid() != -1;
        long size = member.type() == Attributes.SYMLINK ? Text.encode(member.link()).length : member.size();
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
            throw new Refusal(
                    "with " + path + " the archives expand beyond 2,000 times their size plus --max-expansion ("
                            + Words.size(options.allowanceBytes()) + ")");
        }
        if (isExcluded(path)) {
            tally.leaveOut(Tally.Reason.EXCLUDED, path);
            return;
        }
        PackEntry linked = member.hardLink() ? tree.target(path, member.link()) : null;
        PackEntry old = tree.prepare(path, member.type() == Attributes.DIRECTORY);
        Attributes attributes = attributesOf(member, tree.nextInode());
        Name target = new Name(linked != null ? tree.pathOf(member.link()).bytes() : Text.encode(member.link()));
        if (linked != null) {
            tree.addLink(path, linked);
        } else if (attributes.isDirectory()) {
            tree.addDirectory(path, attributes, old);
        } else if (attributes.isRegular()) {
            tree.add(
                    path,
                    PackEntry.withoutData(0, PackEntry.Kind.PACKED, path.name(), attributes, 0)
                            .at(placer.place(path, attributes)));
            tally.writtenFiles.increment();
            tally.writtenBytes.add(attributes.size());
        } else if (attributes.isSymlink()
                && (attributes.size() == 0
                        || attributes.size() >= PackEntry.MOST_TARGET_BYTES
                        || member.link().indexOf('\0') >= 0)) {
            throw new Refusal("the symlink " + path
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
        tally.found.increment();
        tally.done.increment();
    }

    private boolean isExcluded(SourcePath path) {
        return path.parent() != null
                && (options.excluded().matches(path.parent(), path.name()) || isExcluded(path.parent()));
    }

    Outcome build(@Nullable Workshop workshop, @Nullable Manifest base, Filling filling) throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-pack-");
                Worktable table = new Worktable(scratch.procPath())) {
            ImportTree tree = new ImportTree(
                    table,
                    attributesOf(
                            new ArchiveMember(
                                    "", Attributes.DIRECTORY | 0755, -1, -1, 0, 0, Instant.now(), "", false, -1),
                            0));
            boolean whole = filling.fill(tree, table);
            tree.finish(tally);
            Census census = new Census(table, shards);
            if (!whole) {
                census.markIncomplete();
            }
            List<String> notes = new ArrayList<>(
                    tree.sawAbsolute() ? List.of("A leading / was dropped from members' names.") : List.of());
            if (workshop == null) {
                return new Outcome(Outcome.State.PLANNED, census.files(), census.bytes(), 0, 0, true, null, notes);
            }
            Manifest manifest = census.write(
                    workshop, shard -> true, new Manifest.Recipe(options.shardBytes(), Long.MAX_VALUE, List.of()), "");
            workshop.publish(manifest, base);
            return new Outcome(
                    Outcome.State.PUBLISHED,
                    census.files(),
                    census.bytes(),
                    manifest.shards().size(),
                    workshop.writtenBytes(),
                    whole,
                    workshop.audience.whyPrivate(),
                    notes);
        }
    }
}
