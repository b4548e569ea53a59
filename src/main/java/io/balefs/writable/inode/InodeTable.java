package io.balefs.writable.inode;

import static io.balefs.writable.inode.SharedSlab.NO_CELL;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.vfs.Vfs;
import io.balefs.writable.inode.Inode.Flag;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The inodes that the kernel holds on a writable mount: one for each inode of the source, so that hard links share
 * their pages. They live in a {@link SharedSlab}, off the heap, where the mount's next daemon finds them.
 *
 * <p><b>Ids.</b> The <i>inodeId</i> is the kernel's name for an inode. It stays the same through writes and renames.
 * Its low half is a cell number and its high half a serial number, so a stale id misses even if its cell is reused. The
 * <i>inode number</i> is the one that programs see ({@link Attributes#visibleInode}), which the source may
 * reuse. The <i>cacheId</i> is an id of the read-only {@link Vfs} ("the cache"), and stands for one version of a file
 * or for one path of a directory.
 *
 * <p><b>Lookup counts.</b> Each {@code register} method counts one lookup, because its result goes to the kernel. The
 * kernel gives lookups back with FORGET, and an inode with none left is freed.
 *
 * <p><b>States.</b> An inode is either bound or direct, and can also be modified, retired or both.
 *
 * <pre>
 * bound file       The cache serves one version, and the kernel keeps its attributes and pages. Another version
 *                  gets another inode. A change or a lock through this mount makes the file direct.
 * bound directory  The cache answers for it. Moving any directory ends all these bindings, which are made again
 *                  by path when they are next needed.
 * direct           It has no cacheId. The source answers, and the kernel keeps no pages from one open to the next.
 * modified         A directory in or below which this mount has written. It stays even with no lookups left,
 *                  because the cache must not answer for its listing when the kernel looks it up again.
 * retired          Its file was removed or replaced. Only its inodeId leads to it, until the kernel forgets it.
 * </pre>
 *
 * <p><b>Links.</b> An inode stores links (a parent's inodeId and a name) and no path, so renaming a directory costs the
 * same whatever is inside. Links are hints: whoever opens one of the {@link #paths} checks the inode number.
 *
 * <p><b>Invariants.</b> An inode number leads to at most one inode, and never to a retired one or to the root, since
 * the source's root can be replaced. The root is never freed. A directory has at most one link, and is never its own
 * ancestor. A file has at most {@link InodeLinks#MAX_LINKS} links. Every link cell belongs to exactly one inode.
 *
 * <p><b>Crashes.</b> The daemon can die between any two stores. A cell is filled before it is published, a link joins
 * or leaves its list with one store, and a cell is freed only after it has left its list, so no pointer dangles. The
 * free list and the index of inode numbers are rebuilt by {@link #open}, which also frees links that no inode points
 * to. What a crash can leave is a lookup count that is too high, which keeps an inode until the unmount, an old link
 * behind the latest one, or a flag that has not reached every ancestor.
 *
 * <p><b>Locking.</b> Any thread may call. This object's monitor guards all the inode and link cells, and is never held
 * while waiting for the source or the kernel. An {@link Inode} is a copy that may be out of date at once, so a decision
 * that must be atomic with its effect is one method here.
 */
public final class InodeTable implements AutoCloseable {
    private static final int MAX_PATH_DEPTH = 4096;

    private final SharedSlab slab;

    @GuardedBy("this")
    private final InodeCells cells;

    @GuardedBy("this")
    private final InodeLinks links;

    @GuardedBy("this")
    private final InodeNumberIndex byNumber;

    @GuardedBy("this")
    private boolean closed;

    /**
     * Questions that are asked under the table's lock, so that a writer cannot come between an answer and the binding.
     */
    public interface BindingChecks {
        /** Whether a change through a writable mount has made this version out of date, or is about to. */
        boolean isOutdated(Attributes version);

        boolean hasHandles(long inodeId);
    }

    /**
     * The result of {@link #registerDirect}.
     *
     * @param previous the inode that had the inode number before the call; it was replaced if it has another id
     */
    public record Registration(long inodeId, @Nullable Inode previous) {}

    private InodeTable(SharedSlab slab) {
        this.slab = slab;
        cells = new InodeCells(slab);
        links = new InodeLinks(slab);
        byNumber = new InodeNumberIndex(slab, cells);
    }

    /** Takes over the inodes that an earlier daemon left. Call it before anything else allocates from the slab. */
    public static InodeTable open(SharedSlab slab) throws ErrnoException {
        InodeTable table = new InodeTable(slab);
        table.recover();
        return table;
    }

    private synchronized void recover() throws ErrnoException {
        BitSet linkCells = new BitSet();
        for (int cell = SharedSlab.FIRST_CELL; cell < slab.end(); cell++) {
            if (slab.is(cell, SharedSlab.Kind.INODE)) {
                links.collectCells(cell, linkCells);
            }
        }
        slab.rebuildFreeList(linkCells);
        if (cellOf(Inode.ROOT_ID) == NO_CELL) {
            // The slab is empty, so this is cell 1, which is the cell that the root's inodeId names.
            cells.publish(slab.allocate(), Inode.ROOT_ID, 0, Attributes.DIRECTORY);
            bindDirectory(Inode.ROOT_ID, Vfs.ROOT, 0, true);
        }
        byNumber.rebuild();
    }

    /** Throws ESTALE if the table has no such inode. */
    public synchronized Inode get(long inodeId) throws ErrnoException {
        int cell = cellOf(inodeId);
        if (cell == NO_CELL) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return cells.read(cell);
    }

    public synchronized @Nullable Inode getIfPresent(long inodeId) {
        int cell = cellOf(inodeId);
        return cell == NO_CELL ? null : cells.read(cell);
    }

    /** The inode that has the same inode number as these attributes. */
    public synchronized @Nullable Inode findByNumber(Attributes file) {
        int cell = closed ? NO_CELL : byNumber.find(file.visibleInode());
        return cell == NO_CELL ? null : cells.read(cell);
    }

    /** Adds a direct inode and returns its inodeId. An inode that had the same inode number is retired. */
    public synchronized long registerNew(Link link, Attributes file) throws ErrnoException {
        if (closed) {
            throw new ErrnoException(Errno.ESTALE);
        }
        Inode previous = findByNumber(file);
        if (previous != null) {
            retire(cellOf(previous.id()));
        }
        int cell = slab.allocate();
        long inodeId = cells.newId(cell);
        links.replaceAll(cell, link);
        cells.publish(cell, inodeId, file.visibleInode(), file.type());
        byNumber.add(cell);
        return inodeId;
    }

    /**
     * Registers what the source has just answered. The inode with that inode number is kept unless it has another type,
     * is bound to another version, or would become its own ancestor.
     *
     * @param numberReused whether the caller has found that the inode with this number stands for another file
     */
    public synchronized Registration registerDirect(Link link, Attributes file, boolean numberReused)
            throws ErrnoException {
        Inode known = findByNumber(file);
        if (known != null
                && known.matches(file)
                && !numberReused
                && (known.isDirectory()
                        ? !isAtOrBelow(link.parentId(), known)
                        : !known.isBound() || known.versionDigest() == file.versionDigest())) {
            return new Registration(countLookup(known, link), known);
        }
        return new Registration(registerNew(link, file), known);
    }

    /**
     * Registers and binds a version of a file that the cache has answered with. Returns {@link Inode#NO_ID}, and
     * changes nothing, if the version is outdated or its inode number belongs to an inode that must not be replaced.
     */
    public synchronized long registerCachedFile(
            Link link, Attributes file, long cacheId, boolean readable, boolean preloadable, BindingChecks checks)
            throws ErrnoException {
        if (checks.isOutdated(file)) {
            return Inode.NO_ID;
        }
        long versionDigest = file.versionDigest();
        Inode known = findByNumber(file);
        long inodeId;
        if (known != null && known.isBoundFile() && known.versionDigest() == versionDigest) {
            inodeId = countLookup(known, link);
        } else if (cacheMayReplace(known, checks)) {
            inodeId = registerNew(link, file);
            cells.set(cellOf(inodeId), Flag.PRELOADABLE, preloadable);
        } else {
            return Inode.NO_ID;
        }
        int cell = cellOf(inodeId);
        cells.bindFile(cell, cacheId, versionDigest, Inode.contentsDigestOf(file));
        cells.set(cell, Flag.READABLE, readable);
        flagUpwards(link.parentId(), Flag.CACHED_FILES_BELOW, Flag.CACHED_FILES_BELOW);
        return inodeId;
    }

    /**
     * Registers and binds a directory that the cache has answered with. Returns {@link Inode#NO_ID}, and changes
     * nothing, if the directory is modified or known under another link, or if its inode number belongs to a file that
     * must not be replaced.
     *
     * @param movesBefore the value of {@link #directoryMoves} before the cache was asked
     */
    public synchronized long registerCachedDirectory(
            Link link, Attributes directory, long cacheId, boolean readable, long movesBefore, BindingChecks checks)
            throws ErrnoException {
        Inode known = findByNumber(directory);
        long inodeId;
        if (known != null && known.matches(directory) && !known.isModified() && isLatestLink(known, link)) {
            inodeId = countLookup(known, link);
        } else if (cacheMayReplace(known, checks)) {
            inodeId = registerNew(link, directory);
        } else {
            return Inode.NO_ID;
        }
        bindDirectory(inodeId, cacheId, movesBefore, readable);
        return inodeId;
    }

    /** The cache may be behind the table, so its answer replaces only a direct file that nobody has open. */
    private static boolean cacheMayReplace(@Nullable Inode known, BindingChecks checks) {
        return known == null || (!known.isDirectory() && !known.isBound() && !checks.hasHandles(known.id()));
    }

    /** Counts a lookup of a directory if the table has it under this link. Otherwise returns {@link Inode#NO_ID}. */
    public synchronized long registerKnownDirectory(Link link, Attributes directory) throws ErrnoException {
        Inode known = findByNumber(directory);
        return known != null && known.isDirectory() && isLatestLink(known, link)
                ? countLookup(known, link)
                : Inode.NO_ID;
    }

    @GuardedBy("this")
    private long countLookup(Inode inode, Link link) throws ErrnoException {
        cells.addLookups(cellOf(inode.id()), 1);
        makeLatestLink(inode, link);
        return inode.id();
    }

    @GuardedBy("this")
    private void makeLatestLink(Inode inode, Link link) throws ErrnoException {
        if (isLatestLink(inode, link)) {
            return;
        }
        if (inode.isDirectory()) {
            links.replaceAll(cellOf(inode.id()), link);
            slab.increment(SharedSlab.Counter.DIRECTORY_MOVES);
        } else {
            links.add(cellOf(inode.id()), link);
        }
    }

    public synchronized void forget(long inodeId, long lookups) {
        int cell = cellOf(inodeId);
        if (cell != NO_CELL && inodeId != Inode.ROOT_ID) {
            cells.addLookups(cell, -lookups);
            freeIfUnused(cell);
        }
    }

    @GuardedBy("this")
    private void retire(int cell) {
        byNumber.remove(cell);
        cells.set(cell, Flag.RETIRED, true);
        freeIfUnused(cell);
    }

    @GuardedBy("this")
    private void freeIfUnused(int cell) {
        Inode inode = cells.read(cell);
        if (cells.lookups(cell) <= 0 && (!inode.isModified() || inode.has(Flag.RETIRED))) {
            byNumber.remove(cell);
            links.clear(cell);
            slab.free(cell);
        }
    }

    /** Records a rename. A move that would put a directory below itself, by the table's links, is ignored. */
    public synchronized void move(Attributes file, Link from, Link to) throws ErrnoException {
        Inode inode = findByNumber(file);
        if (inode != null && !(inode.isDirectory() && isAtOrBelow(to.parentId(), inode))) {
            makeLatestLink(inode, to);
            links.remove(cellOf(inode.id()), from);
        }
    }

    /**
     * Records that a name is gone, given the attributes from before its removal. The last name's removal retires the
     * inode, because the source may then give the inode number to another file.
     */
    public synchronized void unlink(Attributes file, Link link) {
        Inode inode = findByNumber(file);
        if (inode != null) {
            int cell = cellOf(inode.id());
            links.remove(cell, link);
            if (file.isDirectory() || file.links() <= 1) {
                cells.unbind(cell);
                retire(cell);
            }
        }
    }

    /** How often a directory has got another link. Each time, the path of any other directory may have changed. */
    public synchronized long directoryMoves() {
        return closed ? 0 : slab.count(SharedSlab.Counter.DIRECTORY_MOVES);
    }

    /** {@code movesBefore} is the value of {@link #directoryMoves} before the cache was asked for the cacheId. */
    public synchronized void bindDirectory(long inodeId, long cacheId, long movesBefore, boolean readable) {
        int cell = cellOf(inodeId);
        if (cell != NO_CELL) {
            cells.bindDirectory(cell, cacheId, movesBefore);
            cells.set(cell, Flag.READABLE, readable);
        }
    }

    /** Makes an inode direct, and returns whether it was bound. */
    public synchronized boolean unbind(long inodeId) {
        int cell = cellOf(inodeId);
        return cell != NO_CELL && cells.unbind(cell);
    }

    public synchronized boolean hasFlag(long inodeId, Flag flag) {
        int cell = cellOf(inodeId);
        return cell != NO_CELL && cells.has(cell, flag);
    }

    public synchronized void clearFlag(long inodeId, Flag flag) {
        int cell = cellOf(inodeId);
        if (cell != NO_CELL) {
            cells.set(cell, flag, false);
        }
    }

    /** Makes a directory and its ancestors modified. Returns the inodeIds of the directories that gained a flag. */
    public synchronized List<Long> markWritten(long directoryId) {
        return flagUpwards(directoryId, Flag.WRITTEN, Flag.WRITTEN_BELOW);
    }

    /** Stops at the first directory that already has its flag, since its ancestors were flagged with it. */
    @GuardedBy("this")
    private List<Long> flagUpwards(long directoryId, Flag ofDirectory, Flag ofAncestors) {
        List<Long> flagged = new ArrayList<>(0);
        Flag flag = ofDirectory;
        for (int cell = cellOf(directoryId);
                cell != NO_CELL && !cells.has(cell, flag);
                cell = cellOf(links.parentId(cell))) {
            cells.set(cell, flag, true);
            flagged.add(cells.inodeId(cell));
            flag = ofAncestors;
        }
        return flagged;
    }

    public synchronized boolean isLatestLink(Inode inode, Link link) {
        int cell = cellOf(inode.id());
        return cell != NO_CELL && links.isLatest(cell, link);
    }

    @GuardedBy("this")
    private boolean isAtOrBelow(long directoryId, Inode ancestor) {
        int ancestorCell = cellOf(ancestor.id());
        int cell = cellOf(directoryId);
        while (cell != NO_CELL && cell != ancestorCell) {
            cell = cellOf(links.parentId(cell));
        }
        return cell != NO_CELL;
    }

    /** An inode's links, the latest first. */
    public synchronized List<Link> links(long inodeId) {
        int cell = cellOf(inodeId);
        return cell == NO_CELL ? List.of() : links.of(cell);
    }

    /**
     * The paths at which an inode was last seen, the latest first. A link that does not lead up to the root gives none.
     */
    public synchronized List<SourcePath> paths(long inodeId) {
        if (inodeId == Inode.ROOT_ID) {
            return List.of(SourcePath.ROOT);
        }
        List<SourcePath> paths = new ArrayList<>(1);
        for (Link link : links(inodeId)) {
            Deque<Name> names = new ArrayDeque<>(List.of(link.name()));
            long directoryId = link.parentId();
            for (List<Link> up = links(directoryId);
                    !up.isEmpty() && names.size() < MAX_PATH_DEPTH;
                    up = links(directoryId)) {
                names.push(up.get(0).name());
                directoryId = up.get(0).parentId();
            }
            if (directoryId == Inode.ROOT_ID) {
                SourcePath path = SourcePath.ROOT;
                for (Name name : names) {
                    path = path.child(name);
                }
                paths.add(path);
            }
        }
        return paths;
    }

    @GuardedBy("this")
    private int cellOf(long inodeId) {
        return closed ? NO_CELL : cells.cellOf(inodeId);
    }

    /**
     * Stops using the slab, and leaves the inodes in it for a successor. A thread that calls later, such as a lookup
     * that was stuck on the source, finds an empty table to which nothing can be added.
     */
    @Override
    public synchronized void close() {
        closed = true;
        byNumber.close();
    }
}
