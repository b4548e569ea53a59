package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.RangeLock;
import io.balefs.sys.WriteCalls;
import io.balefs.util.BlockingPolicy;
import io.balefs.writable.inode.Handle;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Takes {@code flock} and {@code fcntl} locks on the source, where they exclude other nodes. Nothing here waits for a
 * lock: a caller that wants to is asked again.
 *
 * <p>A {@code flock} is taken on the handle's own descriptor. Range locks belong to an owner, usually a process, across
 * its handles; each owner of each file gets a descriptor to stand for it. Lock order: an owner, then this.
 */
public final class LockOps {
    private static final RangeLock NOTHING = new RangeLock(RangeLock.UNLOCKED, 0, 0, 0);

    private final Parts parts;
    private final PosixSource source;
    private final ChangeTracker changes;

    // Guarded by this.
    private final Map<Key, Owner> owners = new HashMap<>();
    private final Map<Long, Set<Owner>> ownersOfHandle = new HashMap<>();
    private final Set<Long> flocked = new HashSet<>();

    private record Key(long node, long owner) {}

    /** Its lock orders the calls on its descriptor. */
    private static final class Owner {
        final Key key;
        final Set<Long> handles = new HashSet<>();
        volatile boolean holds;

        @Nullable
        Fd descriptor;

        boolean ended;

        Owner(Key key) {
            this.key = key;
        }
    }

    /** A request's file, handle and owner. {@code patient} says that it will be made again if it is refused. */
    public record Claim(long node, long handle, long owner, boolean patient, Caller caller) {}

    LockOps(Parts parts, ChangeTracker changes) {
        this.parts = parts;
        this.source = parts.source();
        this.changes = changes;
    }

    /** Returns false if another lock is in the way. */
    public boolean flock(Claim claim, int type) throws IOException {
        Handle handle = parts.handles().get(claim.node, claim.handle, claim.caller);
        boolean granted = attempt(
                claim,
                type,
                () -> parts.resolver()
                        .use(
                                handle,
                                claim.caller,
                                open -> source.call(Call.LOCK, open, handle.user, () -> open.tryLock(type))));
        boolean holds = granted && type != RangeLock.UNLOCKED;
        synchronized (this) {
            if (holds && !handle.isClosed()) {
                flocked.add(handle.id);
            } else {
                flocked.remove(handle.id);
            }
            record(handle.id);
        }
        if (holds) {
            refresh(claim);
        }
        return granted;
    }

    /** Returns false if another lock is in the way. */
    public boolean lock(Claim claim, RangeLock wanted) throws IOException {
        boolean granted = attempt(
                claim,
                wanted.type(),
                () -> asOwner(claim, (owner, open) -> {
                    boolean done = wanted.tryOn(open);
                    if (done
                            && (wanted.type() != RangeLock.UNLOCKED || (wanted.start() == 0 && wanted.length() == 0))) {
                        owner.holds = wanted.type() != RangeLock.UNLOCKED;
                    }
                    return done;
                }));
        synchronized (this) {
            record(claim.handle);
        }
        if (granted && wanted.type() != RangeLock.UNLOCKED) {
            refresh(claim);
        }
        return granted;
    }

    /** A lock that is in the way; of type UNLOCKED if there is none. */
    public RangeLock test(Claim claim, RangeLock wanted) throws IOException {
        return asOwner(claim, (owner, open) -> wanted.obstacleOn(open));
    }

    private boolean attempt(Claim claim, int type, IoSupplier<Boolean> taking) throws IOException {
        // What was stored through a mapping must reach the source before the next holder reads.
        if (type != RangeLock.EXCLUSIVE
                && parts.handles().on(claim.node).stream().anyMatch(Handle::writes)) {
            parts.pageCache().drop(claim.node, 0, 0);
        }
        if (taking.run()) {
            return true;
        }
        if (claim.patient) {
            return false;
        }
        parts.handles().awaitClosing(claim.node, claim.handle);
        return taking.run();
    }

    /** As on NFS, a lock's holder reads what the last holder wrote, on whichever node. */
    private void refresh(Claim claim) throws IOException {
        changes.detach(claim.node, claim.caller);
        parts.pageCache().drop(claim.node, 0, 0);
    }

    private interface Work<T> {
        T apply(Owner owner, Fd descriptor) throws IOException;
    }

    private <T> T asOwner(Claim claim, Work<T> work) throws IOException {
        Handle handle = parts.handles().get(claim.node, claim.handle, claim.caller);
        parts.resolver().ensureOpen(handle, claim.caller);
        while (true) {
            Owner owner = enrol(new Key(claim.node, claim.owner), handle);
            synchronized (owner) {
                if (!owner.ended) {
                    Fd open = owner.descriptor != null
                            ? owner.descriptor
                            : parts.resolver().use(handle, claim.caller, own -> another(own, handle));
                    owner.descriptor = open;
                    return source.call(Call.LOCK, open, handle.user, () -> work.apply(owner, open));
                }
            }
        }
    }

    private synchronized Owner enrol(Key key, Handle handle) throws ErrnoException {
        if (handle.isClosed()) {
            throw new ErrnoException(Errno.EBADF);
        }
        Owner owner = owners.computeIfAbsent(key, Owner::new);
        owner.handles.add(handle.id);
        ownersOfHandle.computeIfAbsent(handle.id, id -> new HashSet<>()).add(owner);
        return owner;
    }

    /** The owner may go on to take either kind of lock through other handles. The file's mode may have changed too. */
    private Fd another(Fd own, Handle handle) throws IOException {
        for (int mode : new int[] {Fd.O_RDWR, handle.writes() ? Fd.O_WRONLY : Fd.O_RDONLY}) {
            try {
                return source.call(Call.OPEN, own, handle.user, () -> InodeCalls.reopen(own, mode));
            } catch (ErrnoException e) {
                // The next asks for less.
            }
        }
        synchronized (this) {
            // Two owners of one open file would not exclude each other.
            if (ownersOfHandle.getOrDefault(handle.id, Set.of()).size() > 1) {
                throw new ErrnoException(Errno.ENOLCK);
            }
        }
        return WriteCalls.duplicate(own);
    }

    /** A process loses its range locks on a file when it closes any descriptor of it. */
    void dropOwner(long node, long ownerId) throws IOException {
        Owner owner;
        synchronized (this) {
            owner = owners.get(new Key(node, ownerId));
            if (owner == null) {
                return;
            }
            BlockingPolicy.UNBOUNDED.require();
            owners.remove(owner.key);
            for (long handle : owner.handles) {
                ownersOfHandle.getOrDefault(handle, new HashSet<>()).remove(owner);
                record(handle);
            }
        }
        end(owner);
    }

    /** For a handle that has been closed. The kernel says nothing else about locks that belong to an open file. */
    void drop(Handle handle) throws IOException {
        List<Owner> orphans = new ArrayList<>();
        synchronized (this) {
            flocked.remove(handle.id);
            for (Owner owner : Objects.requireNonNullElse(ownersOfHandle.remove(handle.id), Set.<Owner>of())) {
                if (owner.handles.remove(handle.id) && owner.handles.isEmpty()) {
                    owners.remove(owner.key);
                    orphans.add(owner);
                }
            }
        }
        for (Owner owner : orphans) {
            end(owner);
        }
    }

    private void end(Owner owner) throws IOException {
        synchronized (owner) {
            owner.ended = true;
            try (Fd open = owner.descriptor) {
                if (open != null && owner.holds) {
                    source.call(Call.LOCK, open, Credentials.OWN, () -> NOTHING.tryOn(open));
                }
            } catch (ErrnoException e) {
                // Closing has released it, unless the descriptor is a duplicate; then closing the handle does.
            }
        }
    }

    /** Leaves word for a successor of whether a handle holds a lock. */
    private void record(long handle) throws ErrnoException {
        if (flocked.contains(handle)
                || ownersOfHandle.getOrDefault(handle, Set.of()).stream().anyMatch(owner -> owner.holds)) {
            parts.handles().noteLocked(handle);
        } else {
            parts.handles().noteUnlocked(handle);
        }
    }
}
