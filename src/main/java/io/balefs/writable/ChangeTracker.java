package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoAction;
import io.balefs.sys.IoSupplier;
import io.balefs.util.MayRestart;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.api.Invalidations;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import java.util.List;

/**
 * Wraps each change to the source in the steps that keep the cache and the kernel from hiding it, in this mount and in
 * later ones. Any thread may call.
 *
 * <p>A change to a directory makes it modified and invalidates it in the cache. A change to a file is an <i>edit</i>:
 * before it, the change log records that no version of the file may be cached, and the inode is made direct. After it,
 * the log records the version from which caching is allowed again.
 */
final class ChangeTracker {
    /** A version that is younger than this has not settled, so no cache or pack has taken it. */
    private static final long SETTLING_MILLIS = 1000;

    private final PosixSource source;
    private final CacheCoherence coherence;
    private final CacheBindings bindings;
    private final InodeTable table;
    private final Handles handles;
    private final InodeResolver resolver;
    private final PageCachePreloader preloader;
    private final Invalidations invalidations;

    ChangeTracker(
            PosixSource source,
            CacheCoherence coherence,
            CacheBindings bindings,
            InodeTable table,
            Handles handles,
            InodeResolver resolver,
            PageCachePreloader preloader,
            Invalidations invalidations) {
        this.source = source;
        this.coherence = coherence;
        this.bindings = bindings;
        this.table = table;
        this.handles = handles;
        this.resolver = resolver;
        this.preloader = preloader;
        this.invalidations = invalidations;
    }

    /** Changes a name in a directory. The change is given an O_PATH descriptor of the directory. */
    @MayRestart
    <T> T changeEntry(Link entry, Caller caller, Handle.Use<T> change) throws IOException {
        try (Fd directory = resolver.byPath(entry.parentId(), caller)) {
            T result = changeDirectory(entry.parentId(), () -> change.apply(directory));
            announce(entry);
            return result;
        }
    }

    /** Tells the mount's group that a name has been made, removed or given to another file. */
    void announce(Link entry) {
        table.paths(entry.parentId()).forEach(path -> coherence.announceName(path.child(entry.name())));
    }

    /**
     * The cache is told before the change, in case of a crash, and after it, in case the cache has looked meanwhile.
     */
    private <T> T changeDirectory(long directoryId, IoSupplier<T> change) throws IOException {
        noteWriteIn(directoryId);
        invalidateInCache(directoryId);
        try {
            return change.run();
        } finally {
            invalidateInCache(directoryId);
        }
    }

    /**
     * At the first write in a directory, makes the kernel look up its unpacked files again. This also gives the cache a
     * record of the directory, without which a frozen mount would go on believing the pack about it.
     */
    private void noteWriteIn(long directoryId) throws IOException {
        if (markWritten(directoryId)) {
            bindings.forEachUnpackedFile(
                    table.get(directoryId), name -> invalidations.dropName(directoryId, name, false));
        }
    }

    /** Returns whether the directory had not been written before. */
    boolean markWritten(long directoryId) {
        List<Long> flagged = table.markWritten(directoryId);
        flagged.forEach(invalidations::dropAttributes);
        return !flagged.isEmpty();
    }

    private void invalidateInCache(long directoryId) throws IOException {
        for (SourcePath path : table.paths(directoryId)) {
            coherence.invalidateDirectory(path);
        }
    }

    /** Changes a file's contents or attributes, or a directory's attributes. */
    @MayRestart
    void changeInode(long inodeId, Fd file, Caller caller, IoAction change) throws IOException {
        if (table.get(inodeId).isDirectory()) {
            changeDirectory(inodeId, () -> {
                change.run();
                return true;
            });
        } else {
            Attributes before = beginEdit(inodeId, file, caller);
            try {
                change.run();
            } finally {
                endEdit(before, file, caller.user());
            }
        }
        table.paths(inodeId).forEach(coherence::announceEdit);
    }

    /** Makes the source answer for a file from now on, under all its names. Returns the file's attributes. */
    @MayRestart
    Attributes beginEdit(long inodeId, Fd file, Caller caller) throws IOException {
        Attributes before = source.version(file, Fd.DONT_SYNC, caller.user());
        coherence.beginEdit(before, table.get(inodeId).isBound());
        for (Link link : table.links(inodeId)) {
            noteWriteIn(link.parentId());
        }
        makeDirect(inodeId, caller);
        // If this inode has been retired, the one that replaced it shows the same file.
        Inode current = table.findByNumber(before);
        if (current != null && current.id() != inodeId) {
            makeDirect(current.id(), caller);
        }
        return before;
    }

    /** Lets the cache keep the file's next version, unless the file is still open for writing. */
    @MayRestart
    void endEdit(Attributes before, Fd file, Credentials user) throws IOException {
        if (coherence.isEdited(before) && !isOpenForWriting(before)) {
            try {
                coherence.endEdit(source.version(file, 0, user));
            } catch (ErrnoException e) {
                // This error says nothing about the change itself. The file stays uncached.
            }
        }
    }

    /**
     * Ends the edit of a handle that wrote. The change log leaves out a file that was new when it was opened, but such
     * a file can have been packed since, during a pause in the writing. So its edit is logged here.
     */
    @MayRestart
    void endWriting(Handle handle, Fd file) throws IOException {
        Attributes written = source.version(file, Fd.DONT_SYNC, handle.user());
        if (written.links() > 0 && System.currentTimeMillis() - handle.openedAtEpochMillis() >= SETTLING_MILLIS) {
            coherence.beginEdit(written, true);
        }
        endEdit(written, file, handle.user());
        table.paths(handle.inodeId()).forEach(coherence::announceEdit);
    }

    private boolean isOpenForWriting(Attributes file) {
        Inode inode = table.findByNumber(file);
        return inode != null
                && handles.ofInode(inode.id()).stream().anyMatch(handle -> handle.writes() && !handle.isClosed());
    }

    /**
     * Renames a file, or with {@code removesName} takes a name from it. Either changes the file's ctime, so for a file
     * with other hard links it is an edit.
     */
    @MayRestart
    void changeName(Attributes file, boolean removesName, Caller caller, IoAction change) throws IOException {
        Inode inode = table.findByNumber(file);
        boolean hasOtherLinks = !file.isDirectory() && file.links() > 1;
        if (hasOtherLinks) {
            coherence.beginEdit(file, inode != null && inode.isBound());
        }
        if (inode != null && removesName) {
            // NFS keeps a file that is removed while it is open under a hidden name.
            resolver.unpin(inode.id());
            handles.awaitReleases(inode.id(), Handle.NO_ID);
        }
        if (inode != null && (removesName || !file.isDirectory())) {
            makeDirect(inode.id(), caller);
        }
        Attributes oldestValid = file;
        try {
            change.run();
            oldestValid = file.withCtimeNanos(file.ctimeNanos() + 1);
        } finally {
            if (hasOtherLinks && !isOpenForWriting(file)) {
                coherence.endEdit(oldestValid);
            }
        }
    }

    /** Unbinds an inode from the cache. Its handles get descriptors now, while the file can still be found by path. */
    @MayRestart
    void makeDirect(long inodeId, Caller caller) throws IOException {
        boolean wasBound = table.unbind(inodeId);
        preloader.cancel(inodeId);
        if (wasBound) {
            invalidations.dropAttributes(inodeId);
        }
        for (Handle handle : handles.ofInode(inodeId)) {
            try {
                resolver.ensureOpen(handle, caller);
            } catch (ErrnoException e) {
                // That handle gets the error if it is used again. The error is no reason to refuse the change.
            }
        }
    }
}
