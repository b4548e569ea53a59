package io.balefs.writable;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoAction;
import io.balefs.sys.IoSupplier;
import io.balefs.vfs.CacheCoherence;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import java.util.List;

/** Surrounds each change with what keeps the cache and the kernel from hiding it, here and in later mounts. */
final class ChangeTracker {
    private static final long SETTLING_MILLIS = 1000;

    private final Parts parts;
    private final InodeTable table;
    private final CacheCoherence barrier;
    private final PageCachePreloader preloader;

    ChangeTracker(Parts parts, PageCachePreloader preloader) {
        this.preloader = preloader;
        this.parts = parts;
        this.table = parts.table();
        this.barrier = parts.barrier();
    }

    /** Changes a directory's entries. */
    <T> T inDirectory(long id, Caller caller, Handle.Use<T> change) throws IOException {
        try (Fd directory = parts.resolver().byName(id, caller)) {
            return ofDirectory(id, () -> change.apply(directory));
        }
    }

    /** The cache is told before, in case of a crash, and after, in case it has looked meanwhile. */
    private <T> T ofDirectory(long id, IoSupplier<T> change) throws IOException {
        noteWritten(id);
        touch(id);
        try {
            return change.run();
        } finally {
            touch(id);
        }
    }

    /** This also makes the cache meet the directory. A frozen one would otherwise go on taking the pack's word for it. */
    private void noteWritten(long directory) throws IOException {
        if (mark(directory)) {
            parts.bindings().ask(table.get(directory), bound -> {
                parts.barrier().forEachUnpacked(bound, name -> parts.kernel().dropName(directory, name, false));
                return bound;
            });
        }
    }

    /** Returns whether the directory had not been written before. */
    boolean mark(long directory) {
        List<Long> marked = table.flag(directory, Inode.WRITTEN, Inode.ABOVE_WRITTEN);
        marked.forEach(parts.kernel()::dropAttributes);
        return !marked.isEmpty();
    }

    private void touch(long directory) throws IOException {
        for (SourcePath path : table.paths(directory)) {
            barrier.invalidateDirectory(path);
        }
    }

    /** Changes a file's contents or attributes, or a directory's attributes. */
    void inPlace(long id, Fd file, Caller caller, IoAction change) throws IOException {
        if (table.get(id).isDirectory()) {
            ofDirectory(id, () -> {
                change.run();
                return id;
            });
            return;
        }
        Attributes before = begin(id, file, caller);
        try {
            change.run();
        } finally {
            end(before, file, caller.user());
        }
    }

    /** From now on the source answers for a file, under all its names. Returns its attributes. */
    Attributes begin(long id, Fd file, Caller caller) throws IOException {
        Attributes before = parts.source().version(file, Fd.DONT_SYNC, caller.user());
        barrier.beginEdit(before, table.get(id).bound() != 0);
        for (Link link : table.places(id)) {
            noteWritten(link.parent());
        }
        detach(id, caller);
        Inode current = table.find(before.visibleInode());
        if (current != null && current.id() != id) {
            detach(current.id(), caller);
        }
        return before;
    }

    /** Lets the cache keep the file's next version, unless it is still being written. */
    void end(Attributes before, Fd file, Credentials user) throws IOException {
        if (barrier.isEdited(before) && !isBeingWritten(before)) {
            try {
                barrier.endEdit(parts.source().version(file, 0, user));
            } catch (ErrnoException e) {
                // The change itself has had its answer. The file stays uncached.
            }
        }
    }

    /** A file that was new when it was opened can have been packed since, during a pause. */
    void endWriting(Handle handle, Fd file) throws IOException {
        Attributes now = parts.source().version(file, Fd.DONT_SYNC, handle.user);
        if (now.links() > 0 && System.currentTimeMillis() - handle.openedAtEpochMillis >= SETTLING_MILLIS) {
            barrier.beginEdit(now, true);
        }
        end(now, file, handle.user);
    }

    private boolean isBeingWritten(Attributes file) {
        Inode inode = table.find(file.visibleInode());
        return inode != null
                && parts.handles().on(inode.id()).stream().anyMatch(handle -> handle.writes() && !handle.isClosed());
    }

    /** Renames a file, or with {@code removes} takes a name from it. Its other names show that as a change. */
    void ofName(Attributes file, boolean removes, Caller caller, IoAction change) throws IOException {
        Inode inode = table.find(file.visibleInode());
        boolean linked = !file.isDirectory() && file.links() > 1;
        if (linked) {
            barrier.beginEdit(file, inode != null && inode.bound() != 0);
        }
        if (inode != null && removes) {
            parts.resolver().unpin(inode.id());
            parts.handles().awaitClosing(inode.id(), 0);
        }
        if (inode != null && (removes || !file.isDirectory())) {
            detach(inode.id(), caller);
        }
        Attributes least = file;
        try {
            change.run();
            least = file.withCtimeNanos(file.ctimeNanos() + 1);
        } finally {
            if (linked && !isBeingWritten(file)) {
                barrier.endEdit(least);
            }
        }
    }

    /** Takes a node from the cache. Those who have it open get descriptors while it can still be found. */
    void detach(long id, Caller caller) throws IOException {
        boolean wasBound = table.unbind(id);
        preloader.pass(id);
        if (wasBound) {
            parts.kernel().dropAttributes(id);
        }
        for (Handle handle : parts.handles().on(id)) {
            try {
                parts.resolver().ensureOpen(handle, caller);
            } catch (ErrnoException e) {
                // That handle gets the error if it is used again; it is no reason to refuse the change.
            }
        }
    }
}
