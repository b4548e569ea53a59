package io.balefs.pack.importer;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.PackEntry;
import io.balefs.pack.archive.ArchiveException;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.build.EntryTable;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * The tree that extracting archives would leave: a later member replaces an earlier one, and missing directories
 * appear. Inode numbers are made up, and count up from the root's. Directories get their numbers only in
 * {@link #finish}, so until then every entry claims to be in the root. One thread uses it.
 */
final class ImportTree {
    /** The remedy for a member that cannot be part of the tree. */
    static final String EXCLUDE_IT = "Leave that member out with --exclude";

    /** The remedy for a member whose name cannot even be matched against a pattern. */
    private static final String EXTRACT_THE_REST = "Extract the archive with tar or unzip, and pack what comes out";

    private static final int MAX_SYMLINKS = 40;
    private static final int MAX_NAME_BYTES = 255;
    private static final int MAX_PATH_BYTES = 4096;
    private static final int MAX_DEPTH = 256;
    private static final long ROOT_INODE = 1;

    /** The link count of a directory without subdirectories. */
    private static final int DIRECTORY_LINKS = 2;

    private final EntriesByPath nodes;

    /** For each inode, how many links it has beyond those in its attributes. */
    private final ScratchDb.Table extraLinks;

    private final Attributes implied;
    private Attributes root;

    /** The directory of the last member, which is known to exist. */
    private SourcePath lastParent = SourcePath.ROOT;

    private long lastInode = ROOT_INODE;
    private boolean sawAbsoluteName;

    /** {@code implied} is the attributes of a directory that has no member of its own. */
    ImportTree(ScratchDb scratch, Attributes implied) {
        this.nodes = new EntriesByPath(scratch);
        this.extraLinks = scratch.newTable();
        this.implied = implied;
        root = implied.withIdentity(ROOT_INODE, DIRECTORY_LINKS);
    }

    /** Whether any member's name began with a slash. */
    boolean sawAbsoluteName() {
        return sawAbsoluteName;
    }

    long nextInode() {
        return ++lastInode;
    }

    /**
     * The path that a member's name leads to. A name that could lead out of the tree, or is beyond the limits, is
     * refused.
     */
    SourcePath pathOf(String name) throws ArchiveException {
        String shown = name.length() > 200 ? name.substring(0, 200) + "..." : name;
        if (name.length() > MAX_PATH_BYTES || ByteStrings.encode(name).length > MAX_PATH_BYTES) {
            throw new ArchiveException(
                    "the path " + shown + " is beyond the limit of " + MAX_PATH_BYTES + " bytes", EXTRACT_THE_REST);
        }
        List<String> parts = ByteStrings.split(name, '/').stream()
                .filter(part -> !part.equals("."))
                .toList();
        if (parts.contains("..")) {
            throw new ArchiveException(
                    "the member " + shown + " climbs out of the tree with a .. in its name",
                    "Extract it with bsdtar -xf FILE -s '|[.][.]/||g', which drops those, and pack the result");
        }
        if (name.indexOf(0) >= 0) {
            throw new ArchiveException("the member " + shown + " has a NUL in its name", EXTRACT_THE_REST);
        }
        if (parts.size() > MAX_DEPTH
                || parts.stream().anyMatch(part -> ByteStrings.encode(part).length > MAX_NAME_BYTES)) {
            throw new ArchiveException(
                    "the member " + shown + " is beyond the limit of " + MAX_DEPTH + " levels, or " + MAX_NAME_BYTES
                            + " bytes in a name",
                    EXTRACT_THE_REST);
        }
        sawAbsoluteName |= name.startsWith("/");
        return SourcePath.of(String.join("/", parts));
    }

    /**
     * The path where extracting a member would put it. Like tar, this follows the symlinks among the member's parents
     * that only lead downwards, because they are relative and have no "..". Any other is left for {@link #prepare} to
     * refuse.
     */
    SourcePath destinationOf(String name) throws IOException {
        return destinationOf(pathOf(name));
    }

    SourcePath destinationOf(SourcePath named) throws IOException {
        SourcePath path = named;
        for (int followed = 0; followed < MAX_SYMLINKS; followed++) {
            SourcePath parent = path.parent();
            PackEntry nearest = null;
            while (parent != null
                    && !parent.isRoot()
                    && !parent.equals(lastParent)
                    && (nearest = nodes.get(parent)) == null) {
                parent = parent.parent();
            }
            if (parent == null || nearest == null || !nearest.attributes().isSymlink()) {
                break;
            }
            String target = nearest.target().toString();
            if (target.startsWith("/") || ByteStrings.split(target, '/').contains("..")) {
                break;
            }
            path = pathOf("./" + parent.parent() + "/" + target
                    + path.toString().substring(parent.toString().length()));
        }
        return path;
    }

    /** The type bits of what is at a path, or 0 if nothing is. */
    int typeOf(SourcePath path) throws IOException {
        PackEntry entry = nodes.get(path);
        return entry == null ? 0 : entry.attributes().mode() & Attributes.TYPE_MASK;
    }

    /** Refuses a member that would take the place of its archive's root, unless it is a directory. */
    static void requireName(SourcePath path, boolean directory) throws ArchiveException {
        if (path.isRoot() && !directory) {
            throw new ArchiveException("a member that is not a directory has no name", EXTRACT_THE_REST);
        }
    }

    /**
     * Whether a member would replace an earlier one. A directory may be listed twice without harm, and so may a file
     * that comes the second time as a hard link to itself, which is what tar writes for a path that it is given twice.
     */
    boolean wouldHide(ArchiveMember member) throws IOException {
        PackEntry old = nodes.get(destinationOf(member.name()));
        if (old == null || (old.attributes().isDirectory() && member.type() == Attributes.DIRECTORY)) {
            return false;
        }
        PackEntry linked = member.hardLink() ? nodes.get(destinationOf(member.link())) : null;
        return linked == null || linked.attributes().inode() != old.attributes().inode();
    }

    /**
     * Makes way for a member before its data is read: adds its missing parents, and unlinks what it replaces. If the
     * member is a directory that is already there, that directory's entry is returned.
     */
    @Nullable
    PackEntry prepare(SourcePath path, boolean directory) throws IOException {
        requireName(path, directory);
        if (path.parent() == null) {
            return null;
        }
        ensureDirectory(path.parent(), path);
        lastParent = path.parent();
        PackEntry old = nodes.get(path);
        if (old == null || (directory && old.attributes().isDirectory())) {
            return old;
        }
        if (old.attributes().isDirectory() && nodes.hasChildren(path)) {
            throw new ArchiveException(
                    "the member " + path + " would replace a directory that is not empty", EXCLUDE_IT);
        }
        changeLinkCount(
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
        PackEntry known = nodes.get(directory);
        if (known == null) {
            ensureDirectory(directory.parent(), member);
            addDirectory(directory, implied, null);
        } else if (!known.attributes().isDirectory()) {
            throw new ArchiveException(
                    "the member " + member + " leads through " + directory + ", which is "
                            + (known.attributes().isSymlink()
                                    ? "a symlink that loops or could lead out of the tree"
                                    : "not a directory"),
                    EXCLUDE_IT);
        }
    }

    private long inodeOf(SourcePath directory) throws IOException {
        return directory.isRoot()
                ? ROOT_INODE
                : requireNonNull(nodes.get(directory)).attributes().inode();
    }

    void addDirectory(SourcePath path, Attributes attributes, @Nullable PackEntry old) throws IOException {
        if (path.parent() == null) {
            root = attributes.withIdentity(ROOT_INODE, DIRECTORY_LINKS);
            return;
        }
        if (old == null) {
            changeLinkCount(inodeOf(path.parent()), 1);
        }
        nodes.put(
                path,
                PackEntry.unpacked(
                        PackEntry.ROOT_DIRECTORY,
                        path.name(),
                        attributes.withIdentity(
                                old == null ? nextInode() : old.attributes().inode(), DIRECTORY_LINKS)));
    }

    void add(SourcePath path, PackEntry entry) throws IOException {
        nodes.put(path, entry);
    }

    /** What a hard link leads to. */
    PackEntry hardLinkTarget(SourcePath link, SourcePath path) throws IOException {
        PackEntry target = path.isRoot() ? null : nodes.get(path);
        if (target == null || target.attributes().isDirectory()) {
            throw new ArchiveException(
                    "the hard link " + link + " leads to " + path + ", which is not a file before it", EXCLUDE_IT);
        }
        return target;
    }

    void addHardLink(SourcePath path, PackEntry target) throws IOException {
        changeLinkCount(target.attributes().inode(), 1);
        nodes.put(path, target.withName(PackEntry.ROOT_DIRECTORY, path.name(), target.attributes()));
    }

    /** Numbers the directories, parents first, and makes the index's entries. */
    void finish(EntryTable entries, PackProgress progress) throws IOException {
        entries.add(
                PackEntry.self(PackEntry.ROOT_DIRECTORY, Name.EMPTY, withLinkCount(root), PackEntry.ROOT_DIRECTORY));
        progress.addDirectory();
        AtomicInteger lastNumber = new AtomicInteger(PackEntry.ROOT_DIRECTORY);
        nodes.forEach((path, node) -> {
            SourcePath parentPath = requireNonNull(path.parent());
            int parent = parentPath.isRoot()
                    ? PackEntry.ROOT_DIRECTORY
                    : requireNonNull(nodes.get(parentPath)).subdirectory();
            Attributes attributes = withLinkCount(node.attributes());
            if (attributes.isDirectory()) {
                int number = lastNumber.incrementAndGet();
                PackEntry subdirectory = PackEntry.subdirectory(parent, path.name(), attributes, number);
                nodes.put(path, subdirectory); // its children find its number here
                entries.add(subdirectory);
                entries.add(PackEntry.self(number, path.name(), attributes, parent));
                progress.addDirectory();
            } else {
                entries.add(node.withName(parent, path.name(), attributes));
            }
        });
    }

    private Attributes withLinkCount(Attributes file) throws IOException {
        return file.withIdentity(file.inode(), file.links() + extraLinksOf(file.inode()));
    }

    private int extraLinksOf(long inode) throws IOException {
        byte[] value = extraLinks.get(keyOf(inode));
        return value == null ? 0 : ByteBuffer.wrap(value).getInt();
    }

    private void changeLinkCount(long inode, int change) throws IOException {
        extraLinks.put(
                keyOf(inode),
                ByteBuffer.allocate(Integer.BYTES)
                        .putInt(extraLinksOf(inode) + change)
                        .array());
    }

    private static byte[] keyOf(long inode) {
        return ByteBuffer.allocate(Long.BYTES).putLong(inode).array();
    }
}
