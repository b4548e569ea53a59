package io.balefs.pack.importer;

import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.archive.ArchiveException;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.archive.ArchiveNotes;
import io.balefs.pack.build.EntryTable;
import io.balefs.pack.build.IndexBuilder;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.ShardTable;
import io.balefs.pack.build.ShardWriter;
import io.balefs.pack.build.WorkDirectory;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Turns a sequence of archive members into a published pack. The members come from archives, or from a pack's own
 * shards. The caller adds each member and then calls {@link #plan} or {@link #publish}, all on one thread.
 */
final class ImportRun {
    private final ImportOptions options;
    private final PackProgress progress;
    private final ShardTable shards;
    private final ScratchDb scratch;
    private final ImportTree tree;
    private final ArchiveNotes notes = new ArchiveNotes();

    /** Puts a regular file's bytes into a shard, or finds them in one. */
    interface DataStore {
        DataLocation store(SourcePath path, Attributes attributes) throws IOException;
    }

    ImportRun(ImportOptions options, PackProgress progress, ShardTable shards, ScratchDb scratch) {
        this.options = options;
        this.progress = progress;
        this.shards = shards;
        this.scratch = scratch;
        tree = new ImportTree(
                scratch, ArchiveMember.impliedDirectory(Instant.now()).attributes(0));
    }

    /** The members that have been added so far. */
    ImportTree tree() {
        return tree;
    }

    /**
     * Adds a member to the tree.
     *
     * @param headers gets the tar headers of directories and links, so that the shards hold the whole tree; null if the
     *     member stays in the tar that it came from, or in a dry run
     */
    void add(ArchiveMember member, @Nullable ShardWriter headers, DataStore data) throws IOException {
        SourcePath named = tree.pathOf(member.name());
        SourcePath path = tree.destinationOf(named);
        boolean throughSymlink = !path.equals(named);
        if (isExcluded(named) || (throughSymlink && isExcluded(path))) {
            progress.leaveOut(PackProgress.Reason.EXCLUDED, named);
            return;
        }
        if (throughSymlink) {
            notes.add(
                    ArchiveNotes.Kind.THROUGH_SYMLINK,
                    "The member " + named + " leads through a symlink, so it became " + path);
        }
        SourcePath linkedPath = member.hardLink() ? tree.destinationOf(member.link()) : null;
        if (linkedPath != null && isExcluded(linkedPath)) {
            throw new ArchiveException(
                    "the hard link " + path + " has its data in " + linkedPath + ", which --exclude leaves out",
                    "Exclude both, or neither");
        }
        PackEntry linked = linkedPath != null ? tree.hardLinkTarget(path, linkedPath) : null;
        PackEntry old = tree.prepare(path, member.type() == Attributes.DIRECTORY);
        Attributes attributes = member.attributes(tree.nextInode());
        Name target = new Name(linkedPath != null ? linkedPath.bytes() : ByteStrings.encode(member.link()));
        if (linked != null) {
            tree.addHardLink(path, linked);
        } else if (attributes.isDirectory()) {
            tree.addDirectory(path, attributes, old);
        } else if (attributes.isRegular()) {
            tree.add(
                    path,
                    PackEntry.packed(PackEntry.ROOT_DIRECTORY, path.name(), attributes, data.store(path, attributes)));
            progress.addWrittenFile(attributes.size());
        } else if (attributes.isSymlink()) {
            if (attributes.size() == 0
                    || attributes.size() >= PackEntry.MAX_TARGET_BYTES
                    || member.link().indexOf('\0') >= 0) {
                throw new ArchiveException(
                        "the symlink " + path
                                + " has a target that is empty, has a NUL, or is beyond the limit of 4,095 bytes",
                        ImportTree.EXCLUDE_IT);
            }
            tree.add(
                    path,
                    PackEntry.symlink(PackEntry.ROOT_DIRECTORY, path.name(), attributes, target)
                            .withNoAcl(true));
        } else {
            tree.add(
                    path,
                    PackEntry.unpacked(PackEntry.ROOT_DIRECTORY, path.name(), attributes)
                            .withNoAcl(true));
        }
        if (headers != null
                && !path.isRoot()
                && (linked != null || attributes.isDirectory() || attributes.isSymlink())) {
            headers.writeHeader(path, attributes, target);
        }
        progress.addFound();
        progress.addDone();
    }

    boolean isExcluded(SourcePath path) {
        return path.parent() != null
                && (options.excluded().matches(path.parent(), path.name()) || isExcluded(path.parent()));
    }

    /** Ends a dry run. */
    PackResult plan() throws IOException {
        IndexBuilder index = finishTree();
        return new PackResult(PackResult.State.PLANNED, index.files(), index.bytes(), 0, 0, true, null, notes());
    }

    /** Writes the index and replaces {@code base}. {@code complete} says whether the tree is known to lack nothing. */
    PackResult publish(WorkDirectory work, @Nullable Manifest base, boolean complete) throws IOException {
        IndexBuilder index = finishTree();
        if (!complete) {
            index.markIncomplete();
        }
        Manifest.Recipe recipe = new Manifest.Recipe(options.shardBytes(), Long.MAX_VALUE, List.of());
        Manifest manifest = index.write(work, scratch, shard -> true, recipe, Manifest.NO_AUDIENCE);
        work.publish(manifest, base);
        return new PackResult(
                PackResult.State.PUBLISHED,
                index.files(),
                index.bytes(),
                manifest.shards().size(),
                work.writtenBytes(),
                complete,
                work.permissions().whyPrivate(),
                notes());
    }

    private IndexBuilder finishTree() throws IOException {
        EntryTable entries = new EntryTable(scratch);
        tree.finish(entries, progress);
        return IndexBuilder.scan(entries, shards);
    }

    private List<String> notes() {
        List<String> sentences = new ArrayList<>(notes.sentences());
        if (tree.sawAbsoluteName()) {
            sentences.add("A leading / was dropped from members' names.");
        }
        return sentences;
    }
}
