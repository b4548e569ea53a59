package io.balefs.sys;

import java.io.IOException;

/**
 * Creates files under a caller's umask. Masking the mode instead would be wrong in a directory with a default ACL,
 * where the kernel ignores the umask.
 */
public final class Umask {
    private static final int CLONE_FS = 0x200;
    private static final ThreadLocal<Boolean> HAS_OWN_UMASK = ThreadLocal.withInitial(Umask::unshareUmask);

    private Umask() {}

    public static <T> T during(int mask, IoSupplier<T> work) throws IOException {
        if (HAS_OWN_UMASK.get()) {
            return apply(mask, work);
        }
        synchronized (Umask.class) {
            return apply(mask, work);
        }
    }

    private static <T> T apply(int mask, IoSupplier<T> work) throws IOException {
        long before = Syscall.UMASK.call(mask);
        try {
            return work.run();
        } finally {
            Syscall.UMASK.call(before);
        }
    }

    /**
     * Gives this thread a umask of its own. Returns false if a seccomp filter forbids that; threads then take turns
     * with the umask of the process.
     */
    private static boolean unshareUmask() {
        try {
            Syscall.UNSHARE.call(CLONE_FS);
            Host.leaveWorkingDirectory();
            return true;
        } catch (ErrnoException e) {
            return false;
        }
    }
}
