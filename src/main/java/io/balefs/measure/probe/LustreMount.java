package io.balefs.measure.probe;

import io.balefs.sys.MountEntry;

/** Reads what the mount table says about a Lustre mount. */
public final class LustreMount {
    private LustreMount() {}

    /**
     * Returns the filesystem's name, with which the names of its counters and settings begin. A mount's source has the
     * form {@code SERVERS:/NAME}, or {@code SERVERS:/NAME/SUBDIRECTORY} if only a part of the filesystem is mounted.
     */
    public static String nameOf(MountEntry mount) {
        return mount.source().replaceFirst("(?s)^.*?:/+([^/]*).*", "$1");
    }
}
