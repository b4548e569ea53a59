package io.balefs.cli.mount;

import io.balefs.mount.client.RunningMounts;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Unmount, and wait for the daemon to save its cache and end.")
public final class UnmountCommand implements Callable<Integer> {
    @Parameters(paramLabel = "MOUNTPOINT", description = "Where the dataset is mounted.")
    String mountPoint;

    @Option(
            names = "--lazy",
            description = "Detach it even if it is in use. The daemon ends when its last reader does.")
    boolean lazy;

    @Override
    public Integer call() throws IOException {
        RunningMounts.unmount(mountPoint, lazy);
        return 0;
    }
}
