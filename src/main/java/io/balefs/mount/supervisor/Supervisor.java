package io.balefs.mount.supervisor;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;

/**
 * What outlives a daemon: it keeps each mount's descriptors and the daemon's saved state, and starts a successor with
 * them after a crash. {@link NativeSupervisor} is the real one.
 */
public interface Supervisor {
    /** For a daemon inside another program. Nothing is kept, so the mounts end with the process. */
    Supervisor NONE = new Supervisor() {};

    /** What a kept descriptor is for. The numbers are part of the protocol in native/supervisor/mounts.h. */
    enum Role {
        /** The mount's /dev/fuse descriptor. While it is open, readers wait instead of failing. */
        CONNECTION(0),
        /** The source's root directory, whose path the mount may cover. */
        SOURCE(1),
        /** The lock on the cache slot that holds the mount's index. */
        SLOT_LOCK(2),
        /** The file in memory that holds the mount's request journal and its table of inodes. */
        MEMORY(4);

        final int number;

        Role(int number) {
            this.number = number;
        }
    }

    /** How many daemons have served before this one. */
    default int restarts() {
        return 0;
    }

    /** The files without which no successor could start, by what users call them. No mount may cover one. */
    default Map<String, String> filesNeededToRestart() {
        return Map.of();
    }

    /** Starts a record of a new mount. If no daemon can serve the mount any more, the supervisor unmounts this path. */
    default void addMount(int mountId, String mountPoint) throws IOException {}

    /** Has a copy of a descriptor kept, in place of any earlier one with that role. */
    default void keep(int mountId, Role role, Fd descriptor) throws ErrnoException {}

    /** A descriptor that was kept for a predecessor. The caller takes it over. */
    default Fd inherited(int mountId, Role role) throws UserError {
        throw new UserError("no descriptor was kept for mount " + mountId);
    }

    /** The mounts whose descriptors were kept for a predecessor. */
    default Set<Integer> inheritedMounts() {
        return Set.of();
    }

    /** Has the descriptors of an inherited mount closed, here and in the supervisor, without the mount being served. */
    default void abandonInherited(int mountId) throws ErrnoException {}

    /** Has the descriptors of a mount that has ended closed. */
    default void removeMount(int mountId) throws ErrnoException {}

    /**
     * Sets the arguments of {@code balefs resume} for the successor.
     *
     * @param firstMountPoint is for the supervisors of the first releases, which know of one mount only
     */
    default void saveState(String firstMountPoint, List<String> words) throws ErrnoException {}

    /** Says that the mounts are being served, and keeps saying so for as long as {@code healthy} is true. */
    default void reportServing(BooleanSupplier healthy, BiConsumer<String, String> warnings) throws ErrnoException {}

    /** Ends this daemon shortly, as a crash would, and has the successor started by this launcher. */
    default void restartWith(String launcher) throws UserError {
        throw new UserError("this daemon has no supervisor, so it cannot be restarted; unmount and mount again");
    }
}
