package io.balefs.pack.importer;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.PackEntry;
import io.balefs.pack.archive.ArchiveException;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * The tree that extracting archives would leave: a later member replaces an earlier one, and missing directories appear.
 * Inode numbers count up from the root's 1.
 */
final class ImportTree {
    static final int MAX_NAME_BYTES = 255;
    static final int MAX_PATH_BYTES = 4096;
    static final int MAX_DEPTH = 256;

    private final ScratchDb table;
    private final Attributes implied;
    private Attributes root;
    private SourcePath lastParent = SourcePath.ROOT;
    private long inodes = 1;
    private boolean sawAbsolute;

    /** {@code implied} is what a directory gets that has no member of its own. */
    ImportTree(ScratchDb table, Attributes implied) {
        this.table = table;
        this.implied = implied;
        root = implied.withIdentity(1, 2);
    }

    boolean sawAbsolute() {
        return sawAbsolute;
    }

    long nextInode() {
        return ++inodes;
    }

    /** Where a member's name leads. */
    SourcePath pathOf(String name) throws ArchiveException {
        String shown = name.length() > 200 ? name.substring(0, 200) + "..." : name;
        if (name.length() > MAX_PATH_BYTES || ByteStrings.encode(name).length > MAX_PATH_BYTES) {
            throw new ArchiveException("the path " + shown + " is beyond the limit of " + MAX_PATH_BYTES + " bytes");
        }
        List<String> parts = ByteStrings.split(name, '/').stream()
                .filter(part -> !part.equals("."))
                .toList();
        if (parts.contains("..") || name.indexOf('\0') >= 0) {
            throw new ArchiveException(
                    "the member " + shown + (parts.contains("..") ? " climbs out with .." : " has a NUL in its name"));
        }
        if (parts.size() > MAX_DEPTH
                || parts.stream().anyMatch(part -> ByteStrings.encode(part).length > MAX_NAME_BYTES)) {
            throw new ArchiveException("the member " + shown + " is beyond the limit of " + MAX_DEPTH + " levels, or "
                    + MAX_NAME_BYTES + " bytes in a name");
        }
        sawAbsolute |= name.startsWith("/");
        return SourcePath.of(String.join("/", parts));
    }

    boolean contains(String name) throws IOException {
        return table.node(pathOf(name)) != null;
    }

    /**
     * Whether a member would replace an earlier one. A directory may be listed twice without harm, and so may a file
     * that comes the second time as a hard link to itself, which is what tar writes for a path that it is given twice.
     */
    boolean wouldHide(ArchiveMember member) throws IOException {
        PackEntry old = table.node(pathOf(member.name()));
        if (old == null || (old.attributes().isDirectory() && member.type() == Attributes.DIRECTORY)) {
            return false;
        }
        PackEntry linked = member.hardLink() ? table.node(pathOf(member.link())) : null;
        return linked == null || linked.attributes().inode() != old.attributes().inode();
    }

    /** Makes way for a member, before its data is read. Returns the directory that is already there, if it is one too. */
    @Nullable
    PackEntry prepare(SourcePath path, boolean directory) throws IOException {
        if (path.parent() == null) {
            if (!directory) {
                throw new ArchiveException("a member that is not a directory has no name");
            }
            return null;
        }
        ensureDirectory(path.parent(), path);
        lastParent = path.parent();
        PackEntry old = table.node(path);
        if (old == null || (directory && old.attributes().isDirectory())) {
            return old;
        }
        if (old.attributes().isDirectory() && table.hasNodesIn(path)) {
            throw new ArchiveException("the member " + path + " would replace a directory that is not empty");
        }
        table.count(
                old.attributes().isDirectory()
                        ? inodeOf(path.parent())
                        : old.attributes().inode(),
                -1);
        return null;
    }

    private void ensureDirectory(SourcePath directory, SourcePath member) throws IOException {
        if (directory.parent() == null || directory.equals(lastParent)) {
            return;
        }
        PackEntry known = table.node(directory);
        if (known == null) {
            ensureDirectory(directory.parent(), member);
            addDirectory(directory, implied, null);
        } else if (!known.attributes().isDirectory()) {
            throw new ArchiveException("the member " + member + " leads through " + directory + ", which is "
                    + (known.attributes().isSymlink() ? "a symlink" : "not a directory"));
        }
    }

    private long inodeOf(SourcePath directory) throws IOException {
        return directory.isRoot()
                ? 1
                : requireNonNull(table.node(directory)).attributes().inode();
    }

    void addDirectory(SourcePath path, Attributes attributes, @Nullable PackEntry old) throws IOException {
        if (path.parent() == null) {
            root = attributes.withIdentity(1, 2);
            return;
        }
        if (old == null) {
            table.count(inodeOf(path.parent()), 1);
        }
        table.putNode(
                path,
                PackEntry.withoutData(
                        0,
                        PackEntry.Kind.UNPACKED,
                        path.name(),
                        attributes.withIdentity(
                                old == null ? nextInode() : old.attributes().inode(), 2),
                        0));
    }

    void add(SourcePath path, PackEntry entry) throws IOException {
        table.putNode(path, entry);
    }

    /** What a hard link leads to. */
    PackEntry target(SourcePath link, String name) throws IOException {
        SourcePath path = pathOf(name);
        PackEntry target = path.isRoot() ? null : table.node(path);
        if (target == null || target.attributes().isDirectory()) {
            throw new ArchiveException(
                    "the hard link " + link + " leads to " + path + ", which is not a file before it");
        }
        return target;
    }

    void addLink(SourcePath path, PackEntry target) throws IOException {
        table.count(target.attributes().inode(), 1);
        table.putNode(path, target.named(0, path.name(), target.attributes()));
    }

    /** Numbers the directories, parents first, and makes the index's entries. */
    void finish(PackProgress progress) throws IOException {
        table.addEntry(PackEntry.withoutData(0, PackEntry.Kind.SELF, Fd.SELF, counted(root), 0));
        progress.directories.increment();
        AtomicInteger numbers = new AtomicInteger();
        table.forEachNode((path, node) -> {
            SourcePath above = requireNonNull(path.parent());
            int parent = above.isRoot() ? 0 : requireNonNull(table.node(above)).link();
            Attributes attributes = counted(node.attributes());
            if (attributes.isDirectory()) {
                int number = numbers.incrementAndGet();
                table.putNode(path, node.inShard(number));
                table.addEntry(PackEntry.withoutData(number, PackEntry.Kind.SELF, path.name(), attributes, parent));
                table.addEntry(
                        PackEntry.withoutData(parent, PackEntry.Kind.SUBDIRECTORY, path.name(), attributes, number));
                progress.directories.increment();
            } else {
                table.addEntry(node.named(parent, path.name(), attributes));
            }
        });
    }

    private Attributes counted(Attributes file) throws IOException {
        return file.withIdentity(file.inode(), file.links() + table.count(file.inode(), 0));
    }
}
