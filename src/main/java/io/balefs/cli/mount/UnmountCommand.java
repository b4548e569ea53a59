package io.balefs.cli.mount;

import io.balefs.control.ControlClient;
import io.balefs.fuse.Mounter;
import io.balefs.mount.PathArguments;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Unmount, and wait for the daemon to save its cache and end.")
public final class UnmountCommand implements Callable<Integer> {
    private static final long EXIT_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(10);

    @Parameters(paramLabel = "MOUNTPOINT", description = "Where the dataset is mounted.")
    String mountPoint;

    @Option(
            names = "--lazy",
            description = "Detach it even if it is in use. The daemon ends when its last reader does.")
    boolean lazy;

    @Override
    public Integer call() throws IOException {
        MountEntry mount = PathArguments.mountAt(mountPoint);
        OptionalInt pid = new ControlClient(mount).pid();
        // The supervisor holds the cache's slot until it has ended too.
        List<Long> processes = new ArrayList<>();
        pid.stream().mapToObj(ProcessHandle::of).flatMap(Optional::stream).forEach(daemon -> {
            processes.add(daemon.pid());
            daemon.parent()
                    .filter(parent -> parent.info().command().orElse("").contains("balefs-supervisor"))
                    .ifPresent(parent -> processes.add(parent.pid()));
        });
        try {
            Mounter.unmount(mount.mountPoint(), lazy);
        } catch (UserError e) {
            if (!String.valueOf(e.getMessage()).contains("busy")) {
                throw e;
            }
            if (pid.isPresent()) {
                throw new UserError(
                        mountPoint + " is busy. Stop what uses it (fuser -vm shows that), or unmount with --lazy.");
            }
            Mounter.unmount(mount.mountPoint(), true); // its daemon is dead, so its users have nothing to lose
        }
        long deadline = System.nanoTime() + EXIT_TIMEOUT_NANOS;
        while (!lazy && processes.stream().anyMatch(Host::isRunning) && System.nanoTime() - deadline < 0) {
            Threads.sleep(5);
        }
        return 0;
    }
}
