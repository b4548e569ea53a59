package io.balefs.mount.client;

import io.balefs.control.ControlClient;
import io.balefs.control.ControlRequest;
import io.balefs.control.Status;
import io.balefs.fuse.Mounter;
import io.balefs.mount.PathArguments;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.util.Installation;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.OptionalInt;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** Finds, restarts and unmounts the mounts that other processes are serving. */
public final class RunningMounts {
    private static final long EXIT_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final int BUSY_ATTEMPTS = 10;
    private static final long BUSY_PAUSE_MILLIS = 100;
    private static final long RESTART_TIMEOUT_NANOS = TimeUnit.MINUTES.toNanos(3);

    private RunningMounts() {}

    /** The balefs mounts that this user may control. A mount that is bound to several places is listed once. */
    public static List<MountEntry> controllable() throws IOException {
        Set<String> devices = new HashSet<>();
        List<MountEntry> mounts = new ArrayList<>();
        for (MountEntry mount : MountEntry.all()) {
            if (mount.isBalefs() && (Host.uid() == 0 || mount.owner() == Host.uid()) && devices.add(mount.device())) {
                mounts.add(mount);
            }
        }
        return mounts;
    }

    /** Has a mount's daemon replaced by one of this installation, and returns the status that the new daemon gives. */
    public static Status restart(String mountPoint) throws IOException {
        ControlClient daemon = new ControlClient(PathArguments.mountAt(mountPoint));
        Status before = daemon.status();
        daemon.ask(ControlRequest.of(ControlRequest.RESTART, Installation.launcher()), Boolean.class);
        long deadline = System.nanoTime() + RESTART_TIMEOUT_NANOS;
        while (daemon.pid().orElse(0) == before.pid() && System.nanoTime() - deadline < 0) {
            Threads.sleep(20);
        }
        // If the new daemon failed, the supervisor has gone back to the old one, which counts as a second restart.
        Status after = daemon.status();
        if (after.restarts() != before.restarts() + 1) {
            throw new UserError("this balefs did not start as the daemon; " + after.version() + " is serving. See "
                    + Objects.requireNonNullElse(after.logFile(), "its log") + ".");
        }
        return after;
    }

    /**
     * Unmounts, and waits for the daemon to save its cache and end.
     *
     * @param lazy whether to detach a mount that is in use, and not to wait
     */
    public static void unmount(String mountPoint, boolean lazy) throws IOException {
        MountEntry mount = PathArguments.mountAt(mountPoint);
        OptionalInt pid = new ControlClient(mount).pid();
        List<Long> processes =
                pid.isPresent() && !servesSeveralMounts(pid.getAsInt()) ? withSupervisor(pid.getAsInt()) : List.of();
        if (!unmountUnlessBusy(mount, lazy)) {
            if (pid.isPresent()) {
                throw new UserError(
                        mountPoint + " is busy. Stop what uses it (fuser -vm shows that), or unmount with --lazy.");
            }
            Mounter.unmount(mount.mountPoint(), true); // the daemon is dead, so the mount's users have nothing to lose
        }
        long deadline = System.nanoTime() + EXIT_TIMEOUT_NANOS;
        while (!lazy && processes.stream().anyMatch(Host::isRunning) && System.nanoTime() - deadline < 0) {
            Threads.sleep(5);
        }
    }

    /** Tries for a second, because the helpers that fill the kernel's cache leave the mount a moment after the job. */
    private static boolean unmountUnlessBusy(MountEntry mount, boolean lazy) throws IOException {
        for (int attempt = 0; attempt < BUSY_ATTEMPTS; attempt++) {
            try {
                Mounter.unmount(mount.mountPoint(), lazy);
                return true;
            } catch (UserError e) {
                // Without root the error is fusermount3's text, which is all that tells a busy mount from other
                // failures.
                if (!String.valueOf(e.getMessage()).contains("busy")) {
                    throw e;
                }
                Threads.sleep(BUSY_PAUSE_MILLIS);
            }
        }
        return false;
    }

    /**
     * A daemon with another mount does not end. A daemon has one descriptor of /dev/fuse for each mount, and counting
     * those asks nothing of any mount or daemon, which could be hanging.
     */
    private static boolean servesSeveralMounts(int pid) {
        File[] descriptors = new File("/proc/" + pid + "/fd").listFiles();
        return descriptors != null
                && Arrays.stream(descriptors)
                                .filter(RunningMounts::isFuseDevice)
                                .count()
                        > 1;
    }

    private static boolean isFuseDevice(File descriptor) {
        try {
            return Files.readSymbolicLink(descriptor.toPath()).toString().equals(Mounter.DEVICE);
        } catch (IOException e) {
            return false; // The descriptor has been closed meanwhile.
        }
    }

    /** The ids of a daemon and its supervisor. The supervisor holds the cache's slot until it has ended too. */
    private static List<Long> withSupervisor(long daemonPid) {
        List<Long> processes = new ArrayList<>(List.of(daemonPid));
        ProcessHandle.of(daemonPid)
                .flatMap(ProcessHandle::parent)
                .filter(parent -> parent.info().command().orElse("").contains("balefs-supervisor"))
                .ifPresent(parent -> processes.add(parent.pid()));
        return processes;
    }
}
