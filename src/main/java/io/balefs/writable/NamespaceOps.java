package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.EntryCalls;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.sys.Umask;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Makes, renames and removes names. The kernel locks the directories during each request, and updates its own dentries
 * from the reply. A method that returns an entry has counted one lookup of it.
 */
public final class NamespaceOps {
    private static final int RENAME_EXCHANGE = 2;

    private final PosixSource source;
    private final InodeTable table;
    private final InodeResolver resolver;
    private final InodeRegistrar registrar;
    private final ChangeTracker changes;
    private final PendingRenames renames;

    private interface Creation {
        void createIn(Fd directory) throws ErrnoException;
    }

    NamespaceOps(
            PosixSource source,
            InodeTable table,
            InodeResolver resolver,
            InodeRegistrar registrar,
            ChangeTracker changes,
            PendingRenames renames) {
        this.source = source;
        this.table = table;
        this.resolver = resolver;
        this.registrar = registrar;
        this.changes = changes;
        this.renames = renames;
    }

    @MayRestart
    public Entry mkdir(long parentId, Name name, int mode, int umask, Caller caller) throws IOException {
        Entry entry = create(parentId, name, umask, caller, directory -> EntryCalls.mkdir(directory, name, mode));
        changes.markWritten(entry.id());
        return entry;
    }

    @MayRestart
    public Entry mknod(long parentId, Name name, int mode, int device, int umask, Caller caller) throws IOException {
        return create(parentId, name, umask, caller, directory -> EntryCalls.mknod(directory, name, mode, device));
    }

    @MayRestart
    public Entry symlink(long parentId, Name name, byte[] target, Caller caller) throws IOException {
        return create(parentId, name, 0, caller, directory -> EntryCalls.symlink(directory, name, target));
    }

    private Entry create(long parentId, Name name, int umask, Caller caller, Creation creation) throws IOException {
        Link link = Link.checked(parentId, name);
        return changes.changeEntry(link, caller, directory -> {
            callSource(
                    directory,
                    name,
                    caller,
                    () -> Umask.during(umask, () -> {
                        creation.createIn(directory);
                        return true;
                    }));
            return registrar.registerCreated(link, source.stat(directory, name, caller.user()));
        });
    }

    @MayRestart
    public Entry link(long inodeId, long parentId, Name name, Caller caller) throws IOException {
        Link link = Link.checked(parentId, name);
        try (Fd file = resolver.byPath(inodeId, caller)) {
            return changes.changeEntry(link, caller, directory -> {
                IoAction addLink =
                        () -> callSource(directory, name, caller, () -> InodeCalls.link(file, directory, name));
                changes.changeInode(inodeId, file, caller, addLink);
                return registrar.registerDirect(link, source.stat(directory, name, caller.user()));
            });
        }
    }

    @MayRestart
    public void remove(long parentId, Name name, boolean isDirectory, Caller caller) throws IOException {
        Link link = Link.checked(parentId, name);
        changes.changeEntry(link, caller, directory -> {
            Attributes file = source.stat(directory, name, caller.user());
            IoAction unlink = () -> callSource(directory, name, caller, () -> directory.unlink(name, isDirectory));
            changes.changeName(file, true, caller, unlink);
            table.unlink(file, link);
            return true;
        });
    }

    /** {@code flags} are those of {@code renameat2}. */
    @MayRestart
    public void rename(long parentId, Name name, long newParentId, Name newName, int flags, Caller caller)
            throws IOException {
        Link from = Link.checked(parentId, name);
        Link to = Link.checked(newParentId, newName);
        changes.changeEntry(from, caller, parent -> {
            Handle.Use<Attributes> renameInto = newParent -> rename(parent, from, newParent, to, flags, caller);
            if (parentId != newParentId) {
                return changes.changeEntry(to, caller, renameInto);
            }
            Attributes moved = renameInto.apply(parent);
            changes.announce(to);
            return moved;
        });
    }

    private Attributes rename(Fd parent, Link from, Fd newParent, Link to, int flags, Caller caller)
            throws IOException {
        Attributes moved = source.stat(parent, from.name(), caller.user());
        Attributes target = statIfPresent(newParent, to.name(), caller);
        boolean exchanges = (flags & RENAME_EXCHANGE) != 0;
        IoAction rename = () -> renames.run(() -> {
            callSource(
                    parent,
                    from.name(),
                    caller,
                    () -> EntryCalls.rename(parent, from.name(), newParent, to.name(), flags));
            // A rename between two hard links of one file changes nothing.
            if (target != null && target.visibleInode() == moved.visibleInode()) {
                return;
            }
            table.move(moved, from, to);
            if (target != null && exchanges) {
                table.move(target, to, from);
            } else if (target != null) {
                table.unlink(target, to);
            }
        });
        changes.changeName(
                moved,
                false,
                caller,
                target == null ? rename : () -> changes.changeName(target, !exchanges, caller, rename));
        return moved;
    }

    private void callSource(Fd directory, Name name, Caller caller, IoAction change) throws IOException {
        source.run(Call.CHANGE, new SourceErrors.Child(directory, name), caller.user(), change);
    }

    private @Nullable Attributes statIfPresent(Fd directory, Name name, Caller caller) throws IOException {
        try {
            return source.stat(directory, name, caller.user());
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOENT)) {
                return null;
            }
            throw e;
        }
    }
}
