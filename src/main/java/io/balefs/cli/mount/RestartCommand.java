package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.control.Status;
import io.balefs.mount.client.RunningMounts;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(description = "Replace a mount's daemon with this balefs, without unmounting. Readers pause meanwhile.")
public final class RestartCommand implements Callable<Integer> {
    @Parameters(paramLabel = "MOUNTPOINT", description = "Where the dataset is mounted.")
    String mountPoint;

    @Override
    public Integer call() throws IOException {
        Status after = RunningMounts.restart(mountPoint);
        Console.note("Restarted " + mountPoint + " with balefs " + after.version());
        return 0;
    }
}
