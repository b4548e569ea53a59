package io.balefs.sys;

import java.io.IOException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The user and groups that a system call is made for. Linux keeps credentials for each thread, and only the C library's
 * wrappers change them for the whole process. So by making the raw system calls, one thread of a root daemon can act as
 * one caller.
 */
public final class Credentials {
    /** The credentials of this process. */
    public static final Credentials OWN = new Credentials(Host.uid(), Host.gid(), 0);

    private static final Pattern GROUPS = Pattern.compile("^Groups:(.*)$", Pattern.MULTILINE);
    private static final int[] OWN_GROUPS = groupsOf("self");
    private static final int UNCHANGED = -1;

    private final int uid;
    private final int gid;
    private final int threadId;
    private volatile int @Nullable [] groups;

    /**
     * The secondary groups are read from /proc at the first {@link #run}, so the caller's thread must still exist then.
     */
    public Credentials(int uid, int gid, int threadId) {
        this.uid = uid;
        this.gid = gid;
        this.threadId = threadId;
    }

    public int uid() {
        return uid;
    }

    public int gid() {
        return gid;
    }

    /**
     * Does the work with these credentials. The work must only make system calls, because a thread or a cache file that
     * it created would belong to the caller.
     */
    public <T> T run(IoSupplier<T> work) throws IOException {
        if (equals(OWN)) {
            return work.run();
        }
        int[] secondary = groups;
        if (secondary == null) {
            secondary = groupsOf(Integer.toString(threadId));
            groups = secondary;
        }
        try {
            setGroups(gid, secondary);
            // Unlike setfsuid, this also drops the capability to exceed quotas.
            Syscall.SETRESUID.call(UNCHANGED, uid, UNCHANGED);
            return work.run();
        } finally {
            Syscall.SETRESUID.call(UNCHANGED, OWN.uid, UNCHANGED);
            setGroups(OWN.gid, OWN_GROUPS);
        }
    }

    private static void setGroups(int primary, int[] secondary) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int list = scratch.reserve(secondary.length * Integer.BYTES);
        for (int i = 0; i < secondary.length; i++) {
            scratch.bytes().putInt(list + i * Integer.BYTES, secondary[i]);
        }
        Syscall.SETGROUPS.call(secondary.length, scratch.address(list));
        Syscall.SETRESGID.call(UNCHANGED, primary, UNCHANGED);
    }

    /** The secondary groups of a process. The result is empty if the process cannot be seen from this PID namespace. */
    private static int[] groupsOf(String process) {
        try {
            Matcher line = GROUPS.matcher(FdStreams.readText("/proc/" + process + "/status"));
            return ByteStrings.split(line.find() ? line.group(1).strip() : "", ' ').stream()
                    .mapToInt(Integer::parseUnsignedInt)
                    .toArray();
        } catch (IOException e) {
            return new int[0];
        }
    }
}
