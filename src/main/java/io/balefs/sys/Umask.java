package io.balefs.sys;

import java.io.IOException;

/** Creates files under another process's umask. Masking the mode instead would defeat a directory's default ACL. */
public final class Umask {
    private static final int CLONE_FS = 0x200;
    private static final ThreadLocal<Boolean> PRIVATE = ThreadLocal.withInitial(Umask::makePrivate);

    private Umask() {}

    public static <T> T during(int mask, IoSupplier<T> work) throws IOException {
        if (PRIVATE.get()) {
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

    /** Gives this thread a umask of its own, unless a seccomp filter forbids that. */
    private static boolean makePrivate() {
        try {
            Syscall.UNSHARE.call(CLONE_FS);
            Host.leaveWorkingDirectory();
            return true;
        } catch (ErrnoException e) {
            return false;
        }
    }
}
