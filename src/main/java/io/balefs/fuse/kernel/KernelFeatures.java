package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Wire;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The features of the kernel's FUSE driver that this process may use.
 *
 * <p>Tests imitate an old kernel by setting the system property {@code balefs.test.initFlags} to the INIT flags that
 * the old kernel offers, in hexadecimal. The property also turns off the features that no INIT flag announces.
 */
final class KernelFeatures {
    private static final @Nullable String IMITATED_FLAGS = System.getProperty("balefs.test.initFlags");

    /** The INIT flags that may be agreed, if the kernel offers them. */
    static final int INIT_FLAGS = IMITATED_FLAGS == null ? -1 : Integer.parseUnsignedInt(IMITATED_FLAGS, 16);

    /**
     * The flags that may be sent in the reply to an open. A real old kernel ignores the flags that it does not know.
     */
    static final int OPEN_FLAGS = IMITATED_FLAGS == null ? -1 : ~(Wire.FOPEN_CACHE_DIR | Wire.FOPEN_NOFLUSH);

    /**
     * FUSE_EXPIRE_ONLY, with which an invalidated name keeps its inode and so its pages. Before Linux 6.2 the field that
     * carries the flag is padding, and the kernel drops the name.
     */
    static final int EXPIRE_ONLY = IMITATED_FLAGS == null ? 1 : 0;

    /**
     * Whether NOTIFY_STORE clears the rest of a file's last page. Before Linux 6.11 fuse_notify_store leaves old memory
     * there, which a mapping can read (CVE-2024-44947).
     */
    static final boolean NOTIFY_STORE_IS_SAFE =
            IMITATED_FLAGS == null && isAtLeast(System.getProperty("os.version"), 6, 11);

    private KernelFeatures() {}

    private static boolean isAtLeast(String release, int major, int minor) {
        Matcher version = Pattern.compile("(\\d{1,4})\\.(\\d{1,3})").matcher(release);
        return version.lookingAt()
                && Integer.parseInt(version.group(1)) * 1000 + Integer.parseInt(version.group(2))
                        >= major * 1000 + minor;
    }
}
