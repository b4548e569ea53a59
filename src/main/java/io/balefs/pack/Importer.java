package io.balefs.pack;

import io.balefs.archive.Archive;
import io.balefs.archive.ArchiveMember;
import io.balefs.archive.Refusal;
import io.balefs.source.Globs;
import io.balefs.source.OpenFiles;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.source.Traffic;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.TemporaryDirectory;
import io.balefs.sys.Text;
import io.balefs.sys.Words;
import java.io.IOException;
import java.io.OutputStream;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes a pack that stands alone from archives, without creating any of their files. */
public final class Importer {
    private static final int MOST_RATIO = 2000;

    private final Options options;
    private final Tally tally = new Tally();
    private final Traffic traffic = new Traffic();
    private final Shards shards = new Shards();
    private long allowedBytes;

    /** {@code allowanceBytes} is how much the archives may expand to, beyond 2,000 times their size. */
    public record Options(
            boolean indexOnly, long shardBytes, Globs excluded, long allowanceBytes, boolean full, boolean dryRun) {}

    /** Says where a regular file's bytes are, once they are somewhere. */
    private interface Placer {
        ShardWriter.Placed place(SourcePath path, Attributes attributes) throws IOException;
    }

    private interface Filling {
        /** Returns whether the tree is known to be whole. */
        boolean fill(ImportTree tree, Worktable table) throws IOException;
    }

    public Importer(Options options) {
        this.options = options;
    }

    public Tally tally() {
        return tally;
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

    /** Replaces whatever pack of archives is at the path. If it fails, that one stays. */
    public Outcome importAll(List<String> archives, String packPath) throws IOException {
        allowedBytes = options.allowanceBytes;
        for (String archive : archives) {
            if (options.indexOnly && LocalPaths.isWithin(archive, packPath)) {
                throw new Failure(archive
                        + " is inside the pack directory, where pruning could take it; to recover a pack, run balefs pack "
                        + packPath);
            }
            allowedBytes +=
                    MOST_RATIO * Fd.CWD.stat(Name.of(archive), Fd.FOLLOW, 0).size();
        }
        if (options.dryRun) {
            try (PackDirectory existing = LocalPaths.exists(packPath) ? new PackDirectory(packPath, traffic) : null) {
                requireReplaceable(existing == null ? null : existing.current(), packPath);
            }
            return build(null, null, (tree, table) -> {
                for (String archive : archives) {
                    Archive.read(
                            archive,
                            options.indexOnly,
                            (member, data) ->
                                    add(tree, member, null, (path, attributes) -> ShardWriter.Placed.NOWHERE));
                }
                return true;
            });
        }
        try (Workshop workshop = new Workshop(packPath, Host.uid(), Audience.ofArchives(archives, packPath), traffic)) {
            Manifest base = workshop.directory.current();
            requireReplaceable(base, packPath);
            ShardWriter writer = new ShardWriter(workshop, shards, options.shardBytes, shard -> {});
            return build(workshop, base, (tree, table) -> {
                for (int i = 0; i < archives.size(); i++) {
                    read(archives.get(i), workshop.name("external", "-" + i), workshop, writer, tree);
                }
                writer.finish();
                return true;
            });
        } catch (ErrnoException e) {
            throw new Failure("cannot write the pack in " + packPath, e);
        }
    }

    private void requireReplaceable(@Nullable Manifest base, String packPath) throws Failure {
        if (base != null && !base.audience().isEmpty() && !options.full) {
            throw new Failure(
                    packPath + " holds the pack of a directory; replace it with --full, or choose another place");
        }
    }

    private void read(String archive, String name, Workshop workshop, ShardWriter writer, ImportTree tree)
            throws IOException {
        Attributes before = Fd.CWD.stat(Name.of(archive), Fd.FOLLOW, 0);
        Summer summer = new Summer(() -> workshop.create(name + ".sums"));
        int number = options.indexOnly ? shards.numberOf(name) : 0;
        Archive.read(
                archive,
                options.indexOnly,
                (member, data) -> add(
                        tree,
                        member,
                        options.indexOnly ? null : writer,
                        (path, attributes) -> options.indexOnly && member.offset() >= 0
                                ? new ShardWriter.Placed(
                                        number,
                                        member.offset(),
                                        summer.copy(data, member.size(), OutputStream.nullOutputStream()))
                                : writer.writeFile(path, attributes, data)));
        if (before.isRegular()
                && !Fd.CWD.stat(Name.of(archive), Fd.FORCE_SYNC, 0).sameData(before)) {
            throw new Failure(archive + " changed while it was being read");
        }
        if (options.indexOnly) {
            Manifest.Shard shard = summer.finish(name, before.size(), LocalPaths.real(archive), before.mtimeNanos());
            workshop.install(shard.parts());
            shards.add(shard);
        }
    }

    /** Gives a pack whose source is gone a new index from its shards alone, unless its index is sound. */
    public Outcome rebuild(Source pack) throws IOException {
        allowedBytes = Long.MAX_VALUE;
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
            Outcome outcome = build(workshop, base, (tree, table) -> {
                if (base != null) {
                    keepWhatIsLeft(new PackReader(pack, base, open, PackReader.Use.ONCE), table);
                }
                for (Manifest.Shard shard : Salvage.shardsOf(workshop.directory, base)) {
                    salvage(workshop.directory, shard, tree, table);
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
                add(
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

    /** {@code names} also gets directories and links, so that the shards hold the whole tree. */
    private void add(ImportTree tree, ArchiveMember member, @Nullable ShardWriter names, Placer placer)
            throws IOException {
        SourcePath path = tree.pathOf(member.name());
        allowedBytes -= member.size();
        if (member.size() < 0 || allowedBytes < 0) {
            throw new Refusal(
                    "with " + path + " the archives expand beyond 2,000 times their size plus --max-expansion ("
                            + Words.size(options.allowanceBytes) + ")");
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
                && (options.excluded.matches(path.parent(), path.name()) || isExcluded(path.parent()));
    }

    private Outcome build(@Nullable Workshop workshop, @Nullable Manifest base, Filling filling) throws IOException {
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
                    workshop, shard -> true, new Manifest.Recipe(options.shardBytes, Long.MAX_VALUE, List.of()), "");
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
