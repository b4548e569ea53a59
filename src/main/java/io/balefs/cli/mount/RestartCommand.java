package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.control.ControlClient;
import io.balefs.control.ControlRequest;
import io.balefs.control.Status;
import io.balefs.mount.PathArguments;
import io.balefs.util.Installation;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(description = "Replace a mount's daemon with this balefs, without unmounting. Readers pause meanwhile.")
public final class RestartCommand implements Callable<Integer> {
    private static final long TIMEOUT_NANOS = TimeUnit.MINUTES.toNanos(3);

    @Parameters(paramLabel = "MOUNTPOINT", description = "Where the dataset is mounted.")
    String mountPoint;

    @Override
    public Integer call() throws IOException {
        ControlClient daemon = new ControlClient(PathArguments.mountAt(mountPoint));
        Status before = daemon.status();
        daemon.ask(ControlRequest.of(ControlRequest.RESTART, Installation.launcher()), Boolean.class);
        for (long start = System.nanoTime();
                daemon.pid().orElse(0) == before.pid() && System.nanoTime() - start < TIMEOUT_NANOS; ) {
            Threads.sleep(20);
        }
        Status after = daemon.status();
        if (after.restarts() != before.restarts() + 1) {
            throw new UserError("this balefs did not start as the daemon; " + after.version() + " is serving. See "
                    + Objects.requireNonNullElse(after.logFile(), "its log") + ".");
        }
        Console.note("Restarted " + mountPoint + " with balefs " + after.version());
        return 0;
    }
}
