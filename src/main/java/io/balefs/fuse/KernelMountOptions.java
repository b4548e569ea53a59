package io.balefs.fuse;

import io.balefs.sys.Host;

/**
 * The options that the kernel is given for a mount.
 *
 * @param allowOther whether other users may use the mount, in which case the kernel always checks permissions
 * @param defaultPermissions whether the kernel checks permissions; if not, the daemon's own access to the source
 *     decides
 */
public record KernelMountOptions(boolean allowOther, boolean defaultPermissions, boolean writable) {
    /** The most that the kernel may ask for in one READ. */
    public static final int MAX_READ_BYTES = 1 << 20;

    private static final int MS_RDONLY = 1;
    private static final int MS_NOSUID = 2;
    private static final int MS_NODEV = 4;

    /** The flags argument of mount(2). */
    public int flags() {
        return MS_NOSUID | MS_NODEV | (writable ? 0 : MS_RDONLY);
    }

    /** The data argument of mount(2), except for its "fd=" option. */
    public String kernelOptions() {
        return "rootmode=40000,user_id=" + Integer.toUnsignedString(Host.uid()) + ",group_id="
                + Integer.toUnsignedString(Host.gid()) + "," + commonOptions();
    }

    /** The options that both mount(2) and fusermount3 take. */
    String commonOptions() {
        return "max_read=" + MAX_READ_BYTES + (allowOther ? ",allow_other" : "")
                + (allowOther || defaultPermissions ? ",default_permissions" : "");
    }
}
