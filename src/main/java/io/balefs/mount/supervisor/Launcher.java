package io.balefs.mount.supervisor;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Reports this process's outcome to the launcher script, bin/balefs, and to the supervisor. For {@code balefs mount} the
 * script starts the JVM in the background, and waits to read an exit status from a pipe. So the command can return while
 * the JVM that parsed its arguments stays on as the daemon.
 */
public final class Launcher {
    private static final int PIPE = 3;
    private static final AtomicBoolean WAITING = new AtomicBoolean(System.getenv("BALEFS_DETACHED") != null);

    private Launcher() {}

    public static boolean isWaiting() {
        return WAITING.get();
    }

    /** Sends all further output to a log file, and lets the script exit. Throws if the user has interrupted the script. */
    public static void detach(@Nullable String logPath, NativeSupervisor supervisor) throws IOException {
        try (Fd log = openLog(logPath)) {
            log.duplicateTo(1);
            log.duplicateTo(2);
            supervisor.logTo(log);
        }
        report(0);
    }

    private static Fd openLog(@Nullable String path) throws ErrnoException {
        try {
            return Fd.open(path == null ? "/dev/null" : path, Fd.O_WRONLY | Fd.O_CREAT | Fd.O_APPEND | Fd.O_TRUNC);
        } catch (ErrnoException e) {
            return Fd.open("/dev/null", Fd.O_WRONLY); // the cache disk is full, which has had its warning
        }
    }

    /**
     * Reports the exit status. Unless the outcome has been {@code explained} to the user, the supervisor concludes that
     * the JVM could not start and reports the status itself, and a job falls back to the raw path if it asked to.
     */
    public static void exiting(int status, boolean explained) {
        try {
            if (explained && System.getenv("BALEFS_SUPERVISED") != null) {
                SupervisorSocket.SUPERVISOR.send('Q', List.of(), null);
                report(status);
            }
        } catch (IOException e) {
            // Nobody is waiting any more.
        }
    }

    private static void report(int status) throws IOException {
        if (WAITING.getAndSet(false)) {
            try (Fd pipe = new Fd(PIPE)) {
                FdStreams.output(pipe).write('0' + status);
            }
        }
    }
}
