package io.balefs.sys;

import java.io.UncheckedIOException;
import java.util.HashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Facts about this process and the machine it runs on. */
public final class Host {
    static final boolean ARM = "aarch64".equals(System.getProperty("os.arch"));

    private static final int RLIMIT_NOFILE = 7;

    private Host() {}

    public static int uid() {
        return (int) infallible(Syscall.GETEUID);
    }

    public static int gid() {
        return (int) infallible(Syscall.GETEGID);
    }

    /** The primary group and the secondary ones. */
    public static Set<Integer> groups() {
        Set<Integer> groups = new HashSet<>(Set.of(gid()));
        int most = 65_536;
        try (NativeBuffer list = NativeBuffer.allocate(most * Integer.BYTES)) {
            long count = infallible(Syscall.GETGROUPS, most, list.address(0));
            for (int i = 0; i < count; i++) {
                groups.add(list.bytes().getInt(i * Integer.BYTES));
            }
        }
        return groups;
    }

    /** A daemon must not keep the directory it was started in busy. */
    public static void leaveWorkingDirectory() {
        infallible(Syscall.CHDIR, Scratch.begin().string("/"));
    }

    /** How many descriptors one pool may hold: an eighth of the process's limit. */
    public static int descriptorShare() {
        Scratch scratch = Scratch.begin();
        int limits = scratch.reserve(16);
        infallible(Syscall.PRLIMIT64, 0, RLIMIT_NOFILE, 0, scratch.address(limits));
        return (int) Math.max(8, Math.min(4096, scratch.bytes().getLong(limits) >>> 3));
    }

    /** An environment variable with its exact bytes, or null if it is unset or empty. */
    public static @Nullable String variable(String name) {
        long value = Libc.C.getenv(Scratch.begin().string(name));
        String text = value == 0 ? "" : NativeBuffer.stringAt(value);
        return text.isEmpty() ? null : text;
    }

    private static long infallible(Syscall syscall, long... arguments) {
        try {
            return syscall.call(arguments);
        } catch (ErrnoException e) {
            throw new UncheckedIOException(e);
        }
    }
}
