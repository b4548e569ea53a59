package io.balefs.vfs;

import io.balefs.sys.Attributes;
import io.balefs.sys.Host;
import java.util.Set;

/** The user that the daemon runs as, with the groups that the process had when the mount was opened. */
final class DaemonUser {
    private final int uid = Host.uid();
    private final Set<Integer> groups = Host.groups();

    /** Whether a file's mode alone gives this user the access, in the bits of {@code access(2)}. */
    boolean isGrantedByMode(Attributes file, int mask) {
        int mode = file.mode();
        int granted;
        if (uid == 0) {
            // Root may read and write anything, but may execute only a file that someone may execute.
            granted = file.isDirectory() || (mode & 0111) != 0 ? 07 : 06;
        } else {
            granted = file.uid() == uid ? mode >> 6 : groups.contains(file.gid()) ? mode >> 3 : mode;
        }
        return (granted & mask) == mask;
    }
}
