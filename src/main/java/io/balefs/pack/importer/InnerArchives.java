package io.balefs.pack.importer;

import io.balefs.pack.archive.ArchiveException;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.archive.ArchiveNames;
import io.balefs.pack.archive.ArchiveNotes;
import io.balefs.pack.archive.ArchiveReader;
import io.balefs.pack.archive.MemberVisitor;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.io.InputStream;
import java.io.PushbackInputStream;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Finds the members that are archives themselves. With {@code --nested}, each becomes a folder in its place, so the
 * members of {@code train/n01.tar} go into {@code train/n01}. Without it, they are counted so that the option can be
 * suggested. A member must have both an archive's name and its content: .npz and .pt files are zips too, but programs
 * expect them whole.
 */
final class InnerArchives {
    /** An archive can be made to contain itself. */
    private static final int MAX_DEPTH = 8;

    private final ArchiveReader reader;
    private final ImportRun run;
    private final boolean opensThem;
    private long unopened;
    private @Nullable SourcePath firstUnopened;

    /** Says where in the pack a name of the archive that is being read would be. */
    interface Placement {
        SourcePath pathOf(String name) throws IOException;
    }

    InnerArchives(ArchiveReader reader, ImportRun run, boolean opensThem) {
        this.reader = reader;
        this.run = run;
        this.opensThem = opensThem;
    }

    /** A visitor that passes members on to {@code next}, with the members of inner archives in place of those archives. */
    MemberVisitor before(MemberVisitor next, Placement placement) {
        return (member, data) -> visit(member, data, next, placement, 0);
    }

    private void visit(ArchiveMember member, InputStream data, MemberVisitor next, Placement placement, int depth)
            throws IOException {
        if (!isNamedAsArchive(member) || run.isExcluded(placement.pathOf(member.name()))) {
            next.visit(member, data);
            return;
        }
        SourcePath path = placement.pathOf(member.name());
        PushbackInputStream content = new PushbackInputStream(data, ArchiveReader.PEEK_BYTES);
        if (member.hardLink()) {
            if (opensThem && wasOpened(member.link(), placement)) {
                throw new ArchiveException(
                        path + " is a hard link to the inner archive " + member.link() + ", which became a folder",
                        "Leave the link out with --exclude");
            }
        } else if (!ArchiveReader.startsAsArchive(content)) {
            if (opensThem) {
                reader.notes()
                        .add(
                                ArchiveNotes.Kind.NOT_AN_ARCHIVE,
                                path + " stays a file, because it does not start as an archive does");
            }
        } else if (opensThem) {
            open(member, content, next, placement, depth + 1);
            return;
        } else if (unopened++ == 0) {
            firstUnopened = path;
        }
        next.visit(member, content);
    }

    /** macOS adds a file ._NAME with the attributes of each file NAME. */
    private boolean isNamedAsArchive(ArchiveMember member) throws ArchiveException {
        return member.type() == Attributes.REGULAR
                && ArchiveNames.hasExtension(member.name())
                && !run.tree().pathOf(member.name()).name().toString().startsWith("._");
    }

    private boolean wasOpened(String name, Placement placement) throws IOException {
        return ArchiveNames.hasExtension(name)
                && run.tree().typeOf(placement.pathOf(name)) == 0
                && run.tree().typeOf(placement.pathOf(ArchiveNames.withoutExtension(name))) == Attributes.DIRECTORY;
    }

    private void open(ArchiveMember archive, InputStream data, MemberVisitor next, Placement placement, int depth)
            throws IOException {
        if (depth > MAX_DEPTH) {
            throw new ArchiveException("archives are nested beyond the limit of " + MAX_DEPTH + " levels", "");
        }
        String folder = folderOf(archive, placement);
        if (run.tree().typeOf(placement.pathOf(folder)) == 0) {
            next.visit(
                    ArchiveMember.impliedDirectory(archive.mtime()).renamed(folder, ""), InputStream.nullInputStream());
        }
        reader.readInner(archive, data, (member, content) -> {
            // Each name is checked by itself first, so that none can lead out of the folder.
            SourcePath path = run.tree().pathOf(member.name());
            ImportTree.requireName(path, member.type() == Attributes.DIRECTORY);
            String link = member.hardLink() ? folder + "/" + run.tree().pathOf(member.link()) : member.link();
            visit(member.renamed(folder + "/" + path, link), content, next, placement, depth);
        });
    }

    /** The archive's name without its extension, and with a number if a file or a symlink has that name already. */
    private String folderOf(ArchiveMember archive, Placement placement) throws IOException {
        String stem = ArchiveNames.withoutExtension(archive.name());
        String folder = stem;
        for (int number = 2; isTaken(placement.pathOf(folder)); number++) {
            folder = stem + "-" + number;
        }
        if (!folder.equals(stem)) {
            reader.notes()
                    .add(
                            ArchiveNotes.Kind.FOLDER_RENAMED,
                            archive.name() + " became the folder " + folder + ", because a file is named " + stem);
        }
        return folder;
    }

    private boolean isTaken(SourcePath path) throws IOException {
        int type = run.tree().typeOf(path);
        return type != 0 && type != Attributes.DIRECTORY;
    }

    /** The note that suggests {@code --nested}, if the import left archives unopened. */
    Optional<String> suggestion() {
        return Optional.ofNullable(firstUnopened)
                .map(first -> (unopened == 1
                                ? "The member " + first + " is itself an archive"
                                : HumanFormat.count(unopened) + " members are themselves archives, such as " + first)
                        + ". To turn each inner archive into a folder, add --nested.");
    }
}
