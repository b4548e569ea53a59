package io.balefs.fuse;

import io.balefs.sys.Host;

/**
 * The terms on which the kernel is asked to mount.
 *
 * @param kernelChecks whether the kernel judges permissions; if not, the daemon's own access to the source decides
 */
public record KernelMountOptions(boolean allowOther, boolean kernelChecks, boolean writable) {
    /** The most that the kernel may ask for in one READ. */
    public static final int MAX_READ_BYTES = 1 << 20;

    private static final int READ_ONLY = 1;
    private static final int NOSUID_NODEV = 2 | 4;

    /** For mount(2). */
    public int flags() {
        return NOSUID_NODEV | (writable ? 0 : READ_ONLY);
    }

    /** For mount(2), without the descriptor. */
    public String kernelOptions() {
        return "rootmode=40000,user_id=" + Integer.toUnsignedString(Host.uid()) + ",group_id="
                + Integer.toUnsignedString(Host.gid()) + "," + options();
    }

    String options() {
        return "max_read=" + MAX_READ_BYTES + (allowOther ? ",allow_other" : "")
                + (allowOther || kernelChecks ? ",default_permissions" : "");
    }
}
