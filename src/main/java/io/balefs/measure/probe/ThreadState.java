package io.balefs.measure.probe;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * What /proc says a thread is doing. The call that it waits in shows on any filesystem, even one without counters.
 * Pressure stall information and iowait are no substitute, because they miss waits for FUSE and for metadata servers.
 *
 * @param file the path of the file that it waits for, where that is known
 * @param isRealPath whether that path is known to have no symlinks
 */
record ThreadState(ThreadActivity activity, @Nullable String file, boolean isRealPath) {
    private static final ThreadState RUNNING = new ThreadState(ThreadActivity.RUNNING);
    private static final ThreadState RESTING = new ThreadState(ThreadActivity.RESTING);

    private static final int OPENAT = Host.ARM ? 56 : 257;
    private static final int CLOSE = Host.ARM ? 57 : 3;
    /** The calls of the open, stat, access, readlink and getxattr families whose first argument is a path. */
    private static final Set<Integer> LOOKUPS = Host.ARM ? Set.of(8, 9) : Set.of(2, 4, 6, 21, 89, 191, 192);
    /** The calls of those families whose arguments start with a directory's descriptor and a path. */
    private static final Set<Integer> LOOKUPS_AT =
            Host.ARM ? Set.of(48, 56, 78, 79, 291, 437, 439) : Set.of(257, 262, 267, 269, 332, 437, 439);
    /** msync, and the rename, mkdir and unlink families. */
    private static final Set<Integer> CHANGES =
            Host.ARM ? Set.of(34, 35, 38, 227, 276) : Set.of(26, 82, 83, 87, 258, 263, 264, 316);
    /**
     * fstat, lseek, ioctl and getdents64. These calls, the reads and the writes take a descriptor as their first
     * argument.
     */
    private static final Set<Integer> QUERIES = Host.ARM ? Set.of(29, 61, 62, 80) : Set.of(5, 8, 16, 217);
    /** The read family, and readahead. */
    private static final Set<Integer> READS =
            Host.ARM ? Set.of(63, 65, 67, 69, 213, 286) : Set.of(0, 17, 19, 187, 295, 327);
    /** The write and sync families, ftruncate and fallocate. */
    private static final Set<Integer> WRITES =
            Host.ARM ? Set.of(46, 47, 64, 66, 68, 70, 82, 83, 287) : Set.of(1, 18, 20, 74, 75, 77, 285, 296, 328);

    private static final Pattern NO_FILE = Pattern.compile("[^/].*|/(dev/|proc/|sys/|memfd:).*", Pattern.DOTALL);
    private static final Pattern PIPE_WAIT = Pattern.compile("pipe|fifo|wait_for_partner");
    private static final Pattern REMOTE_WAIT =
            Pattern.compile("request_wait_answer|fuse_|rpc_wait|ptlrpc|ldlm_|cl_sync_io");

    private ThreadState(ThreadActivity activity) {
        this(activity, null, false);
    }

    /**
     * Reads the state of the thread whose directory in /proc is {@code task}. {@code before} is the thread's last wait
     * for storage: a slow close after a write is flushing data, so it counts as writing.
     */
    static ThreadState of(String task, ThreadActivity before) throws IOException {
        List<String> call;
        try {
            call = currentCall(task);
        } catch (ErrnoException e) {
            if (e.isDenied()) {
                return withoutCall(task);
            }
            throw e;
        }
        if (call.size() < 2) {
            return RUNNING;
        }
        int number = Integer.parseInt(call.get(0));
        if (number < 0) {
            return state(task) == 'D' ? new ThreadState(ThreadActivity.READING) : RESTING; // a page fault
        }
        ThreadActivity activity = activityOf(number, call, before);
        if (!activity.isStorage()) {
            return RESTING;
        }
        boolean hasDescriptor = QUERIES.contains(number) || READS.contains(number) || WRITES.contains(number);
        String file = hasDescriptor
                ? ByteStrings.decode(Fd.CWD.readlink(Name.of(task + "/fd/" + (int) argument(call, 0))))
                : null;
        if ((file != null && NO_FILE.matcher(file).matches()) || waitsIn(task, PIPE_WAIT)) {
            return RESTING;
        }
        if (hasDescriptor) {
            return new ThreadState(activity, file, true);
        }
        String path = pathArgument(task, number, call);
        return path != null && NO_FILE.matcher(path).matches() ? RESTING : new ThreadState(activity, path, false);
    }

    /** Returns the call's number, its six arguments and two registers, or one word for a thread that is running. */
    private static List<String> currentCall(String task) throws IOException {
        return ByteStrings.split(FdStreams.readText(task + "/syscall").strip(), ' ');
    }

    /** Returns null if the call takes no path, or if the path cannot be read. */
    private static @Nullable String pathArgument(String task, int number, List<String> call) throws IOException {
        String path = null;
        if (LOOKUPS.contains(number)) {
            path = PathArgument.read(task, Fd.CWD.number(), argument(call, 0));
        } else if (LOOKUPS_AT.contains(number)) {
            path = PathArgument.read(task, (int) argument(call, 0), argument(call, 1));
        }
        // If the call has returned meanwhile, the memory may hold something else.
        return path != null && currentCall(task).equals(call) ? path : null;
    }

    private static ThreadActivity activityOf(int number, List<String> call, ThreadActivity before) {
        if (WRITES.contains(number)
                || CHANGES.contains(number)
                || (number == CLOSE && before == ThreadActivity.WRITING)
                || (number == OPENAT && (argument(call, 2) & Fd.O_CREAT) != 0)) {
            return ThreadActivity.WRITING;
        }
        if (READS.contains(number)) {
            return ThreadActivity.READING;
        }
        return LOOKUPS.contains(number) || LOOKUPS_AT.contains(number) || QUERIES.contains(number) || number == CLOSE
                ? ThreadActivity.METADATA
                : ThreadActivity.RESTING;
    }

    private static long argument(List<String> call, int index) {
        return Long.parseUnsignedLong(call.get(1 + index).substring("0x".length()), 16);
    }

    /**
     * Falls back on the scheduler's state. Reading /proc/PID/syscall needs the right to attach to the process, which
     * the Yama security module gives only to its ancestors.
     */
    private static ThreadState withoutCall(String task) throws IOException {
        char state = state(task);
        return state == 'R'
                ? RUNNING
                : state == 'D' || waitsIn(task, REMOTE_WAIT) ? new ThreadState(ThreadActivity.BLOCKED) : RESTING;
    }

    private static char state(String task) throws IOException {
        return HostCounters.stat(task).get(0).charAt(0);
    }

    private static boolean waitsIn(String task, Pattern functions) {
        try {
            return functions.matcher(FdStreams.readText(task + "/wchan")).find();
        } catch (IOException e) {
            return false;
        }
    }
}
