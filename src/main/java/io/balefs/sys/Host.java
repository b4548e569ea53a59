package io.balefs.sys;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Facts about this process and the machine it runs on. */
public final class Host {
    public static final boolean ARM = "aarch64".equals(System.getProperty("os.arch"));

    private static final int RUSAGE_THREAD = 1;
    private static final int RUSAGE_BYTES = 144;

    private static final int RLIMIT_FSIZE = 1;
    private static final int RLIMIT_NOFILE = 7;

    /**
     * Descriptors outside the caches of open files: the jars, and the files that threads have open during one request.
     */
    private static final int RESERVED_DESCRIPTORS = 192;

    /**
     * bin/balefs moves each variable that it hides from the JVM to a name with this prefix. The saved value is empty if
     * the variable was unset, and otherwise "=" and the value.
     */
    private static final String SAVED_PREFIX = "BALEFS_SAVED_";

    private Host() {}

    /** How often the calling thread has left its processor, willingly or not. */
    public static long threadSwitches() throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        // struct rusage: i64 voluntary switches @128, i64 involuntary switches @136
        int usage = scratch.reserve(RUSAGE_BYTES);
        Syscall.GETRUSAGE.call(RUSAGE_THREAD, scratch.address(usage));
        return scratch.bytes().getLong(usage + 128) + scratch.bytes().getLong(usage + 136);
    }

    public static int uid() {
        return (int) infallible(Syscall.GETEUID);
    }

    public static int gid() {
        return (int) infallible(Syscall.GETEGID);
    }

    /** The primary group and the secondary ones. */
    public static Set<Integer> groups() {
        Set<Integer> groups = new HashSet<>(Set.of(gid()));
        int maxGroups = 65_536;
        try (NativeBuffer list = NativeBuffer.allocate(maxGroups * Integer.BYTES)) {
            long count = infallible(Syscall.GETGROUPS, maxGroups, list.address(0));
            for (int i = 0; i < count; i++) {
                groups.add(list.bytes().getInt(i * Integer.BYTES));
            }
        }
        return groups;
    }

    /** Changes to the root directory, so that a daemon does not keep the filesystem that it was started in busy. */
    public static void leaveWorkingDirectory() {
        infallible(Syscall.CHDIR, CallBuffer.begin().string("/"));
    }

    /**
     * Tests /proc/PID/exe, which a zombie does not have. A process of another user cannot be examined, and counts as
     * running.
     */
    public static boolean isRunning(long pid) {
        try {
            Fd.CWD.readlink(Name.of("/proc/" + pid + "/exe"));
            return true;
        } catch (ErrnoException e) {
            return e.isDenied();
        }
    }

    /** Ends the process at once. System.exit would wait 0.3 s for threads that are in native calls. */
    public static void exit(int status) {
        infallible(Syscall.EXIT_GROUP, status);
    }

    /**
     * How many descriptors one cache of open files may hold: an eighth of what {@code ulimit -n} leaves for such
     * caches.
     */
    public static int descriptorShare() {
        return (int) Math.max(8, Math.min(4096, (limit(RLIMIT_NOFILE) - RESERVED_DESCRIPTORS) / 8));
    }

    /** The size beyond which this process cannot grow a file ({@code ulimit -f}). */
    public static long fileSizeLimitBytes() {
        return limit(RLIMIT_FSIZE);
    }

    private static long limit(int resource) {
        CallBuffer scratch = CallBuffer.begin();
        int limits = scratch.reserve(16);
        infallible(Syscall.PRLIMIT64, 0, resource, 0, scratch.address(limits));
        long soft = scratch.bytes().getLong(limits);
        return soft < 0 ? Long.MAX_VALUE : soft; // "unlimited" has every bit set
    }

    /** An environment variable with its exact bytes, or null if it is unset or empty. */
    public static @Nullable String variable(String name) {
        return variableOrEmpty(name).filter(text -> !text.isEmpty()).orElse(null);
    }

    /** As {@link #variable}, but tells an empty variable from an unset one. */
    public static Optional<String> variableOrEmpty(String name) {
        long value = Libc.C.getenv(CallBuffer.begin().string(name));
        return value == 0 ? Optional.empty() : Optional.of(NativeBuffer.stringAt(value));
    }

    /** The environment that the user started balefs with, as NAME=VALUE with exact bytes, and with some variables set. */
    public static List<String> environment(Map<String, String> changes) throws IOException {
        List<String> own = ByteStrings.split(FdStreams.readText("/proc/self/environ"), '\0');
        List<String> all = new ArrayList<>(own);
        for (String saved : own) {
            int equals = saved.indexOf('=');
            if (saved.startsWith(SAVED_PREFIX) && equals > 0) {
                String name = saved.substring(SAVED_PREFIX.length(), equals);
                all.removeIf(pair -> pair.equals(saved) || pair.startsWith(name + "="));
                if (equals + 1 < saved.length()) {
                    all.add(name + saved.substring(equals + 1));
                }
            }
        }
        changes.forEach((name, value) -> {
            all.removeIf(pair -> pair.startsWith(name + "="));
            all.add(name + "=" + value);
        });
        return all;
    }

    public static String name() throws IOException {
        return FdStreams.readText("/proc/sys/kernel/hostname").strip();
    }

    public static long memoryBytes() throws IOException {
        return 1024
                * Long.parseLong(ByteStrings.split(FdStreams.readText("/proc/meminfo"), ' ')
                        .get(1));
    }

    /** Makes a call that can fail only through a mistake in its arguments. */
    static long infallible(Syscall syscall, long... arguments) {
        try {
            return syscall.call(arguments);
        } catch (ErrnoException e) {
            throw new UncheckedIOException(e);
        }
    }
}
