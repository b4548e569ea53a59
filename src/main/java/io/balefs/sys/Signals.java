package io.balefs.sys;

/** Changes to the JVM's handling of signals that Java has no API for. */
public final class Signals {
    /** SIGSTKFLT. bin/balefs tells a daemon's JVM to suspend its threads with this signal. */
    private static final int JVM_SUSPEND = 16;

    private static final int SIGQUIT = 3;
    private static final long SIG_IGN = 1;
    private static final int SIG_UNBLOCK = 1;
    private static final int SIGSET_BYTES = 8;
    private static final int SIGACTION_BYTES = 32;

    private Signals() {}

    /**
     * The JVM's handler for this signal crashes on a thread that the JVM did not start, and that is where a signal from
     * another process lands. Only the flight recorder's sampler needs the handler.
     */
    public static void ignoreJvmSuspendSignal() {
        CallBuffer scratch = CallBuffer.begin();
        int action = scratch.reserve(SIGACTION_BYTES);
        scratch.bytes().putLong(action, SIG_IGN); // the handler is the first field, and the others stay zero
        Host.infallible(Syscall.RT_SIGACTION, JVM_SUSPEND, scratch.address(action), 0, SIGSET_BYTES);
    }

    /**
     * The JVM blocks SIGQUIT in every Java thread, and a program started from one would inherit that. The JVM's handler
     * works on any thread, so the calling thread can stay unblocked.
     */
    public static void unblockQuit() {
        CallBuffer scratch = CallBuffer.begin();
        int set = scratch.reserve(SIGSET_BYTES);
        scratch.bytes().putLong(set, 1L << (SIGQUIT - 1));
        Host.infallible(Syscall.RT_SIGPROCMASK, SIG_UNBLOCK, scratch.address(set), 0, SIGSET_BYTES);
    }
}
