package io.balefs.writable;

import io.balefs.source.Faults;
import io.balefs.source.Source;
import io.balefs.source.Traffic.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.vfs.Entry;
import io.balefs.vfs.WriteBarrier;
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
public final class Finder {
    private static final Entry ABSENT = Entry.absent(0);

    private final Parts parts;
    private final NodeTable table;
    private final WriteBarrier barrier;
    private final Admission admission;
    private final @Nullable BoundedLookups bounded;

    /** With {@code bounded} null, every lookup waits for a stalled source. */
    Finder(Parts parts, Admission admission, @Nullable BoundedLookups bounded) {
        this.bounded = bounded;
        this.parts = parts;
        this.table = parts.table();
        this.barrier = parts.barrier();
        this.admission = admission;
    }

    /** The kernel keeps no miss: it could not be told to forget them all when the directory is first written. */
    public Entry lookup(long parent, Name name, Caller caller) throws IOException {
        Place place = place(parent, name);
        long moves = table.moves();
        Node directory = table.get(parent);
        Attributes dataset = bounded != null && directory.isMarked() ? datasetDirectory(directory, place) : null;
        if (bounded != null && dataset != null) {
            Entry entry = bounded.attempt(place, () -> find(directory, place, moves, caller));
            if (entry == null) {
                entry = admission.lastSeen(place, dataset);
            }
            if (entry != null) {
                return entry;
            }
        }
        return find(directory, place, moves, caller);
    }

    /** The last known attributes of the subdirectory at a place, if the cache has served files from below it. */
    private @Nullable Attributes datasetDirectory(Node parent, Place place) throws IOException {
        if (!parent.has(Node.DATASET)) {
            return null;
        }
        Attributes seen = parts.bindings().ask(parent, bound -> barrier.lastSeen(bound, place.name()));
        Node node = seen == null ? null : table.find(seen.number());
        return node != null && node.has(Node.DATASET) && table.isAt(node, place) ? seen : null;
    }

    private Entry find(Node directory, Place place, long moves, Caller caller) throws IOException {
        Entry entry = parts.bindings().ask(directory, bound -> fromCache(directory, bound, place, moves));
        return entry != null ? entry : fromSource(directory, place, caller);
    }

    public void forget(long id, long lookups) {
        table.forget(id, lookups);
    }

    static Place place(long parent, Name name) throws ErrnoException {
        if (!name.isValid()) {
            throw new ErrnoException(name.bytes().length > Name.MAX_BYTES ? Errno.ENAMETOOLONG : Errno.EINVAL);
        }
        return new Place(parent, name);
    }

    private @Nullable Entry fromCache(Node directory, long bound, Place place, long moves) throws IOException {
        if (directory.isMarked() && !staysCached(directory, bound, place.name())) {
            return null;
        }
        long renames = parts.renames().stamp();
        Entry answer = parts.vfs().lookup(bound, place.name());
        if (!answer.exists()) {
            return directory.isMarked() || parts.renames().anySince(renames) || table.moves() != moves ? null : ABSENT;
        }
        if (answer.attributes().isDirectory()
                ? directory.isMarked() && !isDataset(answer.attributes())
                : !answer.lasting()) {
            return null;
        }
        Entry entry = admission.cached(place, answer, moves);
        if (entry == null) {
            barrier.recheck(bound, place.name());
        }
        return entry;
    }

    private boolean staysCached(Node directory, long bound, Name name) throws IOException {
        Attributes subdirectory = barrier.lastSeen(bound, name);
        return subdirectory != null
                ? isDataset(subdirectory)
                : !directory.has(Node.WRITTEN) || barrier.isPacked(bound, name);
    }

    private boolean isDataset(Attributes directory) {
        Node node = table.find(directory.number());
        return node != null && node.has(Node.DATASET) && !node.isMarked();
    }

    private Entry fromSource(Node directory, Place place, Caller caller) throws IOException {
        Source source = parts.source();
        try (Fd parent = parts.reach().byName(directory.id(), caller)) {
            if (parts.reach().isRepeating(caller)) {
                return held(parent, place, caller);
            }
            Attributes file = source.stat(parent, place.name(), caller.user());
            if (file.isDirectory()) {
                tellCache(directory, place.name(), file);
            }
            return admission.direct(place, file);
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOENT)) {
                return ABSENT;
            }
            throw e;
        }
    }

    private Entry held(Fd parent, Place place, Caller caller) throws IOException {
        Source source = parts.source();
        Fd file = source.call(
                Call.STAT,
                new Faults.Child(parent, place.name()),
                caller.user(),
                () -> parent.open(place.name(), Fd.O_PATH | Fd.O_NOFOLLOW, 0));
        try {
            Entry entry = admission.direct(place, source.stat(file, Fd.SELF, caller.user()));
            parts.reach().holdBriefly(entry.id(), file);
            return entry;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    /** A subdirectory that has been seen to change, such as another node's checkpoint, is not left to its TTL. */
    private void tellCache(Node directory, Name name, Attributes subdirectory) throws IOException {
        Node node = table.find(subdirectory.number());
        if (node == null || !node.has(Node.WRITTEN)) {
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
