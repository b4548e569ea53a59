package io.balefs.writable;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Which handles hold a {@code flock}, and which {@link LockOwner}s have used which handles. It tells {@link Handles}
 * whether each handle holds a lock, for a successor's sake. This object's monitor guards the maps, and is never held
 * during a call to the source: an owner that is removed here is returned for the caller to close.
 */
final class LockTable {
    private final Handles handles;

    @GuardedBy("this")
    private final Map<LockOwner.Key, LockOwner> owners = new HashMap<>();

    @GuardedBy("this")
    private final Map<Long, Set<LockOwner>> ownersByHandleId = new HashMap<>();

    @GuardedBy("this")
    private final Map<LockOwner, Set<Long>> handleIdsByOwner = new HashMap<>();

    @GuardedBy("this")
    private final Set<Long> flockedHandleIds = new HashSet<>();

    LockTable(Handles handles) {
        this.handles = handles;
    }

    /** Finds or adds an owner, and records that it uses a handle. */
    synchronized LockOwner addOwner(LockOwner.Key key, Handle handle) throws ErrnoException {
        if (handle.isClosed()) {
            throw new ErrnoException(Errno.EBADF);
        }
        LockOwner owner = owners.computeIfAbsent(key, LockOwner::new);
        handleIdsByOwner.computeIfAbsent(owner, unused -> new HashSet<>()).add(handle.id());
        ownersByHandleId.computeIfAbsent(handle.id(), unused -> new HashSet<>()).add(owner);
        return owner;
    }

    synchronized boolean hasSeveralOwners(Handle handle) {
        return ownersByHandleId.getOrDefault(handle.id(), Set.of()).size() > 1;
    }

    synchronized void setFlocked(Handle handle, boolean flocked) throws ErrnoException {
        if (flocked && !handle.isClosed()) {
            flockedHandleIds.add(handle.id());
        } else {
            flockedHandleIds.remove(handle.id());
        }
        recordForSuccessor(handle.id());
    }

    /**
     * Closing the owner can wait for the source, so a thread that may not wait is sent back before anything changes.
     */
    @MayRestart
    synchronized @Nullable LockOwner removeOwner(LockOwner.Key key) throws ErrnoException {
        LockOwner owner = owners.get(key);
        if (owner == null) {
            return null;
        }
        BlockingPolicy.UNBOUNDED.require();
        owners.remove(key);
        for (long handleId : Objects.requireNonNull(handleIdsByOwner.remove(owner))) {
            Objects.requireNonNull(ownersByHandleId.get(handleId)).remove(owner);
            recordForSuccessor(handleId);
        }
        return owner;
    }

    /** Forgets a closed handle. Removes and returns the owners that have no other handle. */
    synchronized List<LockOwner> removeHandle(long handleId) {
        flockedHandleIds.remove(handleId);
        List<LockOwner> orphans = new ArrayList<>();
        for (LockOwner owner : Objects.requireNonNullElse(ownersByHandleId.remove(handleId), Set.<LockOwner>of())) {
            Set<Long> handleIds = Objects.requireNonNull(handleIdsByOwner.get(owner));
            handleIds.remove(handleId);
            if (handleIds.isEmpty()) {
                handleIdsByOwner.remove(owner);
                owners.remove(owner.key());
                orphans.add(owner);
            }
        }
        return orphans;
    }

    /** Removes and returns every owner. What has been recorded for a successor stays. */
    synchronized List<LockOwner> removeAll() {
        List<LockOwner> all = List.copyOf(owners.values());
        owners.clear();
        ownersByHandleId.clear();
        handleIdsByOwner.clear();
        flockedHandleIds.clear();
        return all;
    }

    synchronized void recordForSuccessor(long handleId) throws ErrnoException {
        if (flockedHandleIds.contains(handleId)
                || ownersByHandleId.getOrDefault(handleId, Set.of()).stream().anyMatch(LockOwner::mayHoldLocks)) {
            handles.noteLocked(handleId);
        } else {
            handles.noteUnlocked(handleId);
        }
    }
}
