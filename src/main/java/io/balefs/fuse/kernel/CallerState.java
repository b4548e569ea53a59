package io.balefs.fuse.kernel;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Syscall;
import java.io.IOException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What a caller is doing at the moment, according to /proc. A caller is the application's thread that made a request.
 */
enum CallerState {
    /** The thread has a SIGKILL pending. */
    BEING_KILLED,
    /**
     * The thread certainly is not waiting for a reply: it has ended, or it sleeps uninterruptibly with no signal
     * pending. A thread that waits for a reply sleeps interruptibly until a signal arrives (request_wait_answer),
     * whereas a thread that waits for a page sleeps uninterruptibly.
     */
    NOT_AWAITING_A_REPLY,
    /** Anything else, including a thread that this process cannot see. */
    UNKNOWN;

    private static final int ESRCH = 3;
    private static final long SIGKILL_BIT = 1 << 8;
    private static final Pattern STATUS =
            Pattern.compile("(?s)\nState:\\s*(\\w).*?\nSigPnd:\\s*([0-9a-f]{1,16})\nShdPnd:\\s*([0-9a-f]{1,16})");

    /** A request carries the thread id 0 if its caller is outside the mount's PID namespace. */
    static CallerState of(int thread) {
        if (thread == 0) {
            return UNKNOWN;
        }
        try {
            return parse(FdStreams.readText("/proc/" + thread + "/status"));
        } catch (IOException e) {
            return hasEnded(thread) ? NOT_AWAITING_A_REPLY : UNKNOWN;
        }
    }

    /** Reads the text of {@code /proc/ID/status}. */
    static CallerState parse(String status) {
        Matcher fields = STATUS.matcher(status);
        if (!fields.find()) {
            return UNKNOWN;
        }
        String state = fields.group(1);
        long ownSignals = Long.parseUnsignedLong(fields.group(2), 16);
        long sharedSignals = Long.parseUnsignedLong(fields.group(3), 16);
        if (state.equals("Z") || (state.equals("D") && (ownSignals | sharedSignals) == 0)) {
            return NOT_AWAITING_A_REPLY;
        }
        return (ownSignals & SIGKILL_BIT) != 0 ? BEING_KILLED : UNKNOWN;
    }

    /** /proc can hide other users' threads. A prlimit call that neither sets nor gets a limit finds any thread. */
    private static boolean hasEnded(int thread) {
        try {
            Syscall.PRLIMIT64.call(thread, 0, 0, 0);
            return false;
        } catch (ErrnoException e) {
            return e.is(ESRCH);
        }
    }
}
