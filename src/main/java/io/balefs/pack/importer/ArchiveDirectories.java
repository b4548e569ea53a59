package io.balefs.pack.importer;

import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.archive.ArchiveNames;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/**
 * Moves the members of each archive into a directory named after the archive, so that no member hides another. The
 * members of {@code shard-7.tar.gz} go into {@code shard-7}. When that name is taken, or when a path repeats within one
 * archive, the members from there on go into {@code shard-7-2}, then {@code shard-7-3}, and so on. Members that follow
 * each other therefore stay together, as the files of a WebDataset sample must.
 */
final class ArchiveDirectories {
    private final ImportTree tree;
    private final Set<String> taken = new HashSet<>();
    private final Map<String, Integer> lastNumbers = new HashMap<>();

    /** The directories of the archive that is being read, the newest first. */
    private final Deque<String> directories = new ArrayDeque<>();

    private String stem = "";

    ArchiveDirectories(ImportTree tree) {
        this.tree = tree;
    }

    /** Starts on the archive with this file name. */
    void beginArchive(String fileName) {
        stem = ArchiveNames.withoutExtension(fileName);
        directories.clear();
        beginDirectory();
    }

    private void beginDirectory() {
        String name = stem;
        while (!taken.add(name)) {
            name = stem + "-" + lastNumbers.merge(stem, 2, (last, first) -> last + 1);
        }
        directories.addFirst(name);
    }

    /** Where a member of the current archive would go now. */
    SourcePath pathOf(String name) throws IOException {
        return tree.pathOf(directories.getFirst() + "/" + tree.pathOf(name));
    }

    /** The next member of the current archive, with its name and the target of a hard link as they are in the pack. */
    ArchiveMember relocate(ArchiveMember member) throws IOException {
        SourcePath path = tree.pathOf(member.name());
        ImportTree.requireName(path, member.type() == Attributes.DIRECTORY);
        String link = member.hardLink() ? newestName(tree.pathOf(member.link())) : member.link();
        ArchiveMember moved = member.renamed(directories.getFirst() + "/" + path, link);
        if (!tree.wouldHide(moved)) {
            return moved;
        }
        beginDirectory();
        return member.renamed(directories.getFirst() + "/" + path, link);
    }

    /** Where the latest member of this archive that had the path has gone. */
    private String newestName(SourcePath path) throws IOException {
        for (String directory : directories) {
            if (tree.typeOf(tree.pathOf(directory + "/" + path)) != 0) {
                return directory + "/" + path;
            }
        }
        return directories.getFirst() + "/" + path;
    }
}
