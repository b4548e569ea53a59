package io.balefs.cli;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * The link to bin/balefs when that has started this process in the background. The script waits to read an exit status
 * from a pipe, which lets the process that parses {@code mount} stay on as the daemon.
 */
final class Launcher {
    private static final int PIPE = 3;
    private static final AtomicBoolean WAITING = new AtomicBoolean(System.getenv("BALEFS_DETACHED") != null);

    private Launcher() {}

    static boolean isWaiting() {
        return WAITING.get();
    }

    /** Leaves the terminal for a log file and lets the script exit. Throws if the user has interrupted it. */
    static void detach(@Nullable String logPath) throws IOException {
        try (Fd log = openLog(logPath)) {
            log.duplicateTo(1);
            log.duplicateTo(2);
            Supervisor.logTo(log);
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

    static void exiting(int status) {
        try {
            report(status);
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
