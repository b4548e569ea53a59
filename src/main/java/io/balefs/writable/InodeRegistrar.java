package io.balefs.writable;

import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.vfs.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Decides which node an answer stands for, and counts the lookup. A file that the cache answered for is bound to that
 * version: the kernel keeps its attributes and pages, and another version gets another node. Any other file is direct:
 * the kernel keeps nothing of it past an open.
 */
final class InodeRegistrar {
    /** Lustre gives this error for a descriptor whose filesystem has been unmounted by force. */
    private static final int ESHUTDOWN = 108;

    private final Parts parts;
    private final InodeTable table;

    InodeRegistrar(Parts parts) {
        this.parts = parts;
        this.table = parts.table();
    }

    /** Null if the answer is at odds with a node, or must not be kept. {@code moves} is from before the question. */
    @Nullable
    Entry cached(Link link, Entry answer, long moves) throws IOException {
        Attributes file = answer.attributes();
        long stamp = file.isDirectory() ? moves : file.versionDigest();
        long id;
        synchronized (table) {
            Inode inode = table.find(file.visibleInode());
            boolean same;
            if (file.isDirectory()) {
                same = inode != null && inode.is(file) && !inode.isMarked() && table.isAt(inode, link);
            } else if (!answer.lasting() || parts.barrier().isOutdated(file)) {
                return null;
            } else {
                same = inode != null && inode.isBoundFile() && inode.stamp() == stamp;
            }
            if (inode != null
                    && !same
                    && (inode.isDirectory()
                            || inode.bound() != 0
                            || !parts.handles().on(inode.id()).isEmpty())) {
                return null;
            }
            id = inode != null && same ? table.see(inode, link) : table.add(link, file);
            table.bind(
                    id,
                    answer.id(),
                    stamp,
                    Inode.contentsDigest(file),
                    parts.vfs().isReadable(file));
            if (parts.pageCache().canStore()
                    && !same
                    && file.isRegular()
                    && file.size() > 0
                    && file.size() <= PageCache.MAX_BYTES) {
                table.set(id, Inode.UNREAD, true);
            }
            if (!file.isDirectory()) {
                table.flag(link.parent(), Inode.DATASET, Inode.DATASET);
            }
        }
        return renumbered(id, answer);
    }

    /** For what the source has just said. */
    Entry direct(Link link, Attributes file) throws IOException {
        Inode before = table.find(file.visibleInode());
        boolean reused = before != null && hasHandleOnAnotherFile(before, file);
        Inode inode;
        long id;
        synchronized (table) {
            inode = table.find(file.visibleInode());
            boolean same = inode != null
                    && inode.is(file)
                    && !reused
                    && (inode.isDirectory()
                            ? !table.isWithin(link.parent(), inode)
                            : inode.bound() == 0 || inode.stamp() == file.versionDigest());
            id = inode != null && same ? table.see(inode, link) : table.add(link, file);
        }
        if (inode != null && inode.id() != id && inode.isBoundFile()) {
            // Its other names would go on showing the old version, even after a write through this mount.
            for (Link other : table.places(inode.id())) {
                if (!other.equals(link)) {
                    parts.kernel().dropName(other.parent(), other.name(), false);
                }
            }
        }
        long ttlNanos = inode != null && inode.id() == id ? ttlNanos(inode) : 0;
        return new Entry(id, shown(file), file.size(), ttlNanos, ttlNanos, false);
    }

    /**
     * For a directory that the source cannot be asked about. The kernel may keep the name for a moment, but not the
     * attributes, which may be out of date. Returns null if the table no longer has the directory at this place.
     */
    @Nullable
    Entry lastSeen(Link link, Attributes directory) throws ErrnoException {
        synchronized (table) {
            Inode inode = table.find(directory.visibleInode());
            return inode == null || !inode.isDirectory() || !table.isAt(inode, link)
                    ? null
                    : new Entry(
                            table.see(inode, link), shown(directory), directory.size(), parts.briefNanos(), 0, false);
        }
    }

    /** For a file that has just been made, whichever had its inode number before. */
    Entry created(Link link, Attributes file) throws IOException {
        return uncached(table.add(link, file), file, 0);
    }

    /** For how long the kernel may keep what the source said of a node. Every read of a dataset passes its directories. */
    long ttlNanos(Inode inode) {
        return inode.has(Inode.DATASET) ? parts.briefNanos() : 0;
    }

    Entry uncached(long id, Attributes file, long attributesTtlNanos) {
        return new Entry(id, shown(file), file.size(), 0, attributesTtlNanos, false);
    }

    Entry renumbered(long id, Entry answer) {
        return new Entry(
                id,
                shown(answer.attributes()),
                answer.size(),
                answer.nameTtlNanos(),
                answer.attributesTtlNanos(),
                answer.lasting());
    }

    /** The kernel refuses to change a file whose owner or group has no id in the mount's user namespace. */
    private Attributes shown(Attributes file) {
        return parts.inUserNamespace() ? file.withOwner(Credentials.OWN.uid(), Credentials.OWN.gid()) : file;
    }

    /**
     * Whether a node's open descriptors belong to something other than the file that now has its inode number. A server
     * can remove a file that is open here and give its number to another. And after the source has been mounted again,
     * old descriptors lead into the old mount. In both cases the file needs a node of its own.
     */
    private boolean hasHandleOnAnotherFile(Inode inode, Attributes file) throws IOException {
        for (Handle handle : parts.handles().on(inode.id())) {
            try {
                Boolean other = handle.use(open -> {
                    Attributes held = parts.source().version(open, Fd.DONT_SYNC, handle.user);
                    return held.visibleInode() != file.visibleInode()
                            || (!held.sameVersionIgnoringInode(file)
                                    && parts.source()
                                                    .version(open, Fd.FORCE_SYNC, handle.user)
                                                    .links()
                                            == 0);
                });
                if (other != null) {
                    return other;
                }
            } catch (ErrnoException e) {
                return e.is(Errno.ESTALE) || e.is(Errno.ENOTCONN) || e.is(ESHUTDOWN) || e.isAbsent();
            }
        }
        return false;
    }
}
