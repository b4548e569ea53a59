package io.balefs.pack.importer;

import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.archive.ArchiveNotes;
import io.balefs.pack.archive.ArchiveReader;
import io.balefs.pack.archive.ArchiveSource;
import io.balefs.pack.archive.MemberVisitor;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.source.SourcePath;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Reads the archives of one import, and hands on each member under the name that it gets in the pack. It remembers what
 * the user should be told about them. One thread uses it.
 */
final class MemberFeed {
    private final ImportOptions options;
    private final PackProgress progress;
    private final ImportTree tree;
    private final ArchiveReader reader;
    private final ArchiveDirectories directories;
    private final InnerArchives innerArchives;
    private @Nullable SourcePath firstHidden;

    MemberFeed(List<ArchiveSource> archives, ImportOptions options, PackProgress progress, ImportRun run) {
        this.options = options;
        this.progress = progress;
        tree = run.tree();
        reader = new ArchiveReader(archives, options.allowanceBytes());
        directories = new ArchiveDirectories(tree);
        innerArchives = new InnerArchives(reader, run, options.nested());
    }

    void read(ArchiveSource archive, MemberVisitor visitor) throws IOException {
        long readBefore = progress.archiveBytesRead();
        if (options.separate()) {
            directories.beginArchive(archive.name());
        }
        reader.read(
                archive,
                position -> progress.setArchiveBytesRead(readBefore + position),
                innerArchives.before(
                        (member, data) -> visitor.visit(place(member), data),
                        options.separate() ? directories::pathOf : tree::destinationOf));
    }

    private ArchiveMember place(ArchiveMember member) throws IOException {
        if (member.losesSetId()) {
            reader.notes()
                    .add(
                            ArchiveNotes.Kind.SPECIAL_MODE,
                            "The setuid or setgid bit of " + member.name()
                                    + " was dropped, because only root keeps those");
        }
        if (options.separate()) {
            return directories.relocate(member);
        }
        if (tree.wouldHide(member)) {
            progress.addHiddenMember();
            firstHidden = firstHidden != null ? firstHidden : tree.pathOf(member.name());
        }
        return member;
    }

    /** Adds what was skipped, changed or hidden to the import's result. */
    PackResult withNotes(PackResult result) {
        List<String> notes = new ArrayList<>(reader.notes().sentences());
        if (firstHidden != null) {
            notes.add(HumanFormat.count(progress.hiddenMembers(), "member is", "members are")
                    + " hidden by a later one with the same path, such as " + firstHidden
                    + ". To keep them all, add --separate, which gives each archive a directory of its own.");
        }
        innerArchives.suggestion().ifPresent(notes::add);
        PackResult noted = result;
        for (String note : notes) {
            noted = noted.withNote(note);
        }
        return noted;
    }
}
