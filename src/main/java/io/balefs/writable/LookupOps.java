package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Entry;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Looks up names. The cache answers for a directory until this mount writes in it or below it. From then on the source
 * answers its misses and its subdirectories, except those that the cache has served files from. Where the write was in
 * the directory itself, the source also answers for the files that are not packed.
 *
 * <p>The path to a cached dataset can lead through such directories. While the source stalls, the names on that path are
 * answered as they were last seen, so that the cached files stay readable.
 */
public final class LookupOps {
    private static final Entry ABSENT = Entry.absent(0);

    private final Parts parts;
    private final InodeTable table;
    private final CacheCoherence barrier;
    private final InodeRegistrar registrar;
    private final @Nullable BoundedLookups bounded;

    /** With {@code bounded} null, every lookup waits for a stalled source. */
    LookupOps(Parts parts, InodeRegistrar registrar, @Nullable BoundedLookups bounded) {
        this.bounded = bounded;
        this.parts = parts;
        this.table = parts.table();
        this.barrier = parts.barrier();
        this.registrar = registrar;
    }

    /** The kernel keeps no miss: it could not be told to forget them all when the directory is first written. */
    public Entry lookup(long parent, Name name, Caller caller) throws IOException {
        Link link = place(parent, name);
        long moves = table.moves();
        Inode directory = table.get(parent);
        Attributes dataset = bounded != null && directory.isMarked() ? datasetDirectory(directory, link) : null;
        if (bounded != null && dataset != null) {
            Entry entry = bounded.attempt(link, () -> find(directory, link, moves, caller));
            if (entry == null) {
                entry = registrar.lastSeen(link, dataset);
            }
            if (entry != null) {
                return entry;
            }
        }
        return find(directory, link, moves, caller);
    }

    /** The last known attributes of the subdirectory at a place, if the cache has served files from below it. */
    private @Nullable Attributes datasetDirectory(Inode parent, Link link) throws IOException {
        if (!parent.has(Inode.DATASET)) {
            return null;
        }
        Attributes seen = parts.bindings().ask(parent, bound -> barrier.lastSeen(bound, link.name()));
        Inode inode = seen == null ? null : table.find(seen.visibleInode());
        return inode != null && inode.has(Inode.DATASET) && table.isAt(inode, link) ? seen : null;
    }

    private Entry find(Inode directory, Link link, long moves, Caller caller) throws IOException {
        Entry entry = parts.bindings().ask(directory, bound -> fromCache(directory, bound, link, moves));
        return entry != null ? entry : fromSource(directory, link, caller);
    }

    public void forget(long id, long lookups) {
        table.forget(id, lookups);
    }

    static Link place(long parent, Name name) throws ErrnoException {
        if (!name.isValid()) {
            throw new ErrnoException(name.bytes().length > Name.MAX_BYTES ? Errno.ENAMETOOLONG : Errno.EINVAL);
        }
        return new Link(parent, name);
    }

    private @Nullable Entry fromCache(Inode directory, long bound, Link link, long moves) throws IOException {
        if (directory.isMarked() && !staysCached(directory, bound, link.name())) {
            return null;
        }
        long renames = parts.renames().stamp();
        Entry answer = parts.vfs().lookup(bound, link.name());
        if (!answer.exists()) {
            return directory.isMarked() || parts.renames().anySince(renames) || table.moves() != moves ? null : ABSENT;
        }
        if (answer.attributes().isDirectory()
                ? directory.isMarked() && !isDataset(answer.attributes())
                : !answer.lasting()) {
            return null;
        }
        Entry entry = registrar.cached(link, answer, moves);
        if (entry == null) {
            barrier.recheck(bound, link.name());
        }
        return entry;
    }

    private boolean staysCached(Inode directory, long bound, Name name) throws IOException {
        Attributes subdirectory = barrier.lastSeen(bound, name);
        return subdirectory != null
                ? isDataset(subdirectory)
                : !directory.has(Inode.WRITTEN) || barrier.isPacked(bound, name);
    }

    private boolean isDataset(Attributes directory) {
        Inode inode = table.find(directory.visibleInode());
        return inode != null && inode.has(Inode.DATASET) && !inode.isMarked();
    }

    private Entry fromSource(Inode directory, Link link, Caller caller) throws IOException {
        PosixSource source = parts.source();
        try (Fd parent = parts.resolver().byName(directory.id(), caller)) {
            if (parts.resolver().isRepeating(caller)) {
                return held(parent, link, caller);
            }
            Attributes file = source.stat(parent, link.name(), caller.user());
            if (file.isDirectory()) {
                tellCache(directory, link.name(), file);
            }
            return registrar.direct(link, file);
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOENT)) {
                return ABSENT;
            }
            throw e;
        }
    }

    private Entry held(Fd parent, Link link, Caller caller) throws IOException {
        PosixSource source = parts.source();
        Fd file = source.call(
                Call.STAT,
                new SourceErrors.Child(parent, link.name()),
                caller.user(),
                () -> parent.open(link.name(), Fd.O_PATH | Fd.O_NOFOLLOW, 0));
        try {
            Entry entry = registrar.direct(link, source.stat(file, Fd.SELF, caller.user()));
            parts.resolver().holdBriefly(entry.id(), file);
            return entry;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    /** A subdirectory that has been seen to change, such as another node's checkpoint, is not left to its TTL. */
    private void tellCache(Inode directory, Name name, Attributes subdirectory) throws IOException {
        Inode inode = table.find(subdirectory.visibleInode());
        if (inode == null || !inode.has(Inode.WRITTEN)) {
            parts.bindings().ask(directory, bound -> {
                Attributes known = barrier.lastSeen(bound, name);
                if (known != null && !known.sameVersion(subdirectory)) {
                    barrier.recheck(bound, name);
                }
                return known;
            });
        }
    }
}
