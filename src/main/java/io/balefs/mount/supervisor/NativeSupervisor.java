package io.balefs.mount.supervisor;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;

/** This daemon's parent, native/supervisor, which keeps what a successor needs and starts one after a crash. */
public final class NativeSupervisor {
    /** A file in memory that each successor inherits. */
    public static final Fd MEMORY = new Fd(5);

    private static final int FIRST_KEPT = 7;
    private static final int RESTART_STATUS = 75;
    private static final long HEARTBEAT_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final int MISSED_BEATS_BEFORE_WARNING = 3;

    /** The threads that a mount starts before it serves, RocksDB's among them, and a few to spare. */
    private static final int ESSENTIAL_THREADS = 32;

    /** What it keeps. */
    public enum Kept {
        CONNECTION(0),
        SOURCE(1),
        SLOT_LOCK(2),
        NAMESPACE(3);

        private final int index;

        Kept(int index) {
            this.index = index;
        }

        public void keep(Fd descriptor) throws ErrnoException {
            SupervisorSocket.SUPERVISOR.send('K', List.of(Integer.toString(index)), descriptor);
        }

        /** What a predecessor left. */
        public Fd inherited() {
            return new Fd(FIRST_KEPT + index);
        }
    }

    private NativeSupervisor() {}

    /** Checks that this process can be a daemon. RocksDB would abort the process if it were refused a thread. */
    public static void require() throws IOException {
        if (Host.variable("BALEFS_SUPERVISED") == null) {
            throw new UserError("a daemon needs its supervisor; start it with the balefs command");
        }
        if (restarts() == 0) {
            Threads.requireRoomFor(ESSENTIAL_THREADS);
        }
    }

    /** Whether the mount belongs to a job of {@code balefs run}. */
    public static boolean servesAJob() {
        return "run".equals(Host.variable("BALEFS_SUPERVISED"));
    }

    public static int restarts() {
        return Integer.parseInt(Objects.requireNonNullElse(Host.variable("BALEFS_RESTARTS"), "0"));
    }

    public static void nameSuccessor(String mountPoint, List<String> arguments) throws ErrnoException {
        SupervisorSocket.SUPERVISOR.send(
                'A', Stream.concat(Stream.of(mountPoint), arguments.stream()).toList(), null);
    }

    public static void logTo(Fd file) throws ErrnoException {
        SupervisorSocket.SUPERVISOR.send('O', List.of(), file);
    }

    /** Says that the mount is being served, now and for as long as {@code healthy} says so. */
    public static void serving(BooleanSupplier healthy, Warnings warnings) throws ErrnoException {
        Threads.start("balefs-heartbeat", () -> beat(healthy, warnings));
        SupervisorSocket.SUPERVISOR.send('S', List.of(), null);
    }

    /** The supervisor replaces a daemon that it has not heard from for two minutes. */
    private static void beat(BooleanSupplier healthy, Warnings warnings) {
        try {
            for (int missed = 0; ; ) {
                LockSupport.parkNanos(HEARTBEAT_NANOS);
                if (healthy.getAsBoolean()) {
                    missed = 0;
                    SupervisorSocket.SUPERVISOR.send('S', List.of(), null);
                } else if (++missed >= MISSED_BEATS_BEFORE_WARNING) {
                    warnings.warn(
                            "requests_stuck",
                            "requests are not being answered, and the source is not to blame; the daemon will be replaced unless it recovers");
                }
            }
        } catch (ErrnoException e) {
            warnings.warn(
                    "supervisor_gone",
                    "the supervisor has gone, so this mount would not survive a crash; mount it again when you can");
        }
    }

    /** Has the next daemon started by another launcher. */
    public static void upgradeTo(String launcher) throws UserError {
        try {
            SupervisorSocket.SUPERVISOR.send('U', List.of(launcher), null);
        } catch (ErrnoException e) {
            throw new UserError("the supervisor has gone, so the daemon cannot be restarted; unmount and mount again");
        }
    }

    /** Ends as a crash would. Closing anything first would fail the requests that are using it. */
    public static void restartNow() {
        Host.exit(RESTART_STATUS);
    }
}
