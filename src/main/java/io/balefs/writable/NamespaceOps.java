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
import io.balefs.vfs.Entry;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Makes, renames and removes names. The kernel locks the directories meanwhile, and adjusts its own entries. */
public final class NamespaceOps {
    /** A flag of {@code renameat2}. */
    private static final int EXCHANGE = 2;

    private final Parts parts;
    private final PosixSource source;
    private final InodeTable table;
    private final InodeRegistrar registrar;
    private final ChangeTracker changes;

    private interface Maker {
        void make(Fd directory) throws ErrnoException;
    }

    NamespaceOps(Parts parts, InodeRegistrar registrar, ChangeTracker changes) {
        this.parts = parts;
        this.source = parts.source();
        this.table = parts.table();
        this.registrar = registrar;
        this.changes = changes;
    }

    public Entry mkdir(long parent, Name name, int mode, int umask, Caller caller) throws IOException {
        Entry entry = make(parent, name, umask, caller, directory -> EntryCalls.mkdir(directory, name, mode));
        changes.mark(entry.id());
        return entry;
    }

    public Entry mknod(long parent, Name name, int mode, int device, int umask, Caller caller) throws IOException {
        return make(parent, name, umask, caller, directory -> EntryCalls.mknod(directory, name, mode, device));
    }

    public Entry symlink(long parent, Name name, byte[] target, Caller caller) throws IOException {
        return make(parent, name, 0, caller, directory -> EntryCalls.symlink(directory, name, target));
    }

    private Entry make(long parent, Name name, int umask, Caller caller, Maker maker) throws IOException {
        Link link = LookupOps.place(parent, name);
        return changes.inDirectory(parent, caller, directory -> {
            source.call(
                    Call.CHANGE,
                    new SourceErrors.Child(directory, name),
                    caller.user(),
                    () -> Umask.during(umask, () -> {
                        maker.make(directory);
                        return name;
                    }));
            return registrar.created(link, source.stat(directory, name, caller.user()));
        });
    }

    public Entry link(long id, long parent, Name name, Caller caller) throws IOException {
        Link link = LookupOps.place(parent, name);
        try (Fd file = parts.resolver().byName(id, caller)) {
            return changes.inDirectory(parent, caller, directory -> {
                changes.inPlace(
                        id,
                        file,
                        caller,
                        () -> source.run(
                                Call.CHANGE,
                                new SourceErrors.Child(directory, name),
                                caller.user(),
                                () -> InodeCalls.link(file, directory, name)));
                return registrar.direct(link, source.stat(directory, name, caller.user()));
            });
        }
    }

    public void remove(long parent, Name name, boolean isDirectory, Caller caller) throws IOException {
        Link link = LookupOps.place(parent, name);
        changes.inDirectory(parent, caller, directory -> {
            Attributes file = source.stat(directory, name, caller.user());
            changes.ofName(
                    file,
                    true,
                    caller,
                    () -> source.run(
                            Call.CHANGE,
                            new SourceErrors.Child(directory, name),
                            caller.user(),
                            () -> directory.unlink(name, isDirectory)));
            table.unlink(file, link);
            return file;
        });
    }

    /** Nodes know their parents and not their paths, so what is inside a directory adds nothing to the cost. */
    public void rename(long parent, Name name, long newParent, Name newName, int flags, Caller caller)
            throws IOException {
        Link from = LookupOps.place(parent, name);
        Link to = LookupOps.place(newParent, newName);
        changes.inDirectory(
                parent,
                caller,
                origin -> parent == newParent
                        ? rename(origin, from, origin, to, flags, caller)
                        : changes.inDirectory(
                                newParent, caller, goal -> rename(origin, from, goal, to, flags, caller)));
    }

    private Attributes rename(Fd origin, Link from, Fd goal, Link to, int flags, Caller caller) throws IOException {
        Attributes moved = source.stat(origin, from.name(), caller.user());
        Attributes other = occupant(goal, to.name(), caller);
        boolean exchanges = (flags & EXCHANGE) != 0;
        IoAction rename = () -> parts.renames().during(() -> {
            source.run(
                    Call.CHANGE,
                    new SourceErrors.Child(origin, from.name()),
                    caller.user(),
                    () -> EntryCalls.rename(origin, from.name(), goal, to.name(), flags));
            if (other != null && other.visibleInode() == moved.visibleInode()) {
                return;
            }
            table.move(moved, from, to);
            if (other != null && exchanges) {
                table.move(other, to, from);
            } else if (other != null) {
                table.unlink(other, to);
            }
        });
        changes.ofName(
                moved, false, caller, other == null ? rename : () -> changes.ofName(other, !exchanges, caller, rename));
        return moved;
    }

    private @Nullable Attributes occupant(Fd directory, Name name, Caller caller) throws IOException {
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
