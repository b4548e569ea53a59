package io.balefs.job;

import io.balefs.control.ControlClient;
import io.balefs.fuse.Mounter;
import io.balefs.mount.Mount;
import io.balefs.mount.MountPointChecks;
import io.balefs.mount.PathArguments;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.UUID;
import java.util.regex.Pattern;

/** The mounts in the temporary directory that {@code balefs run} makes for jobs that have no mount namespace. */
final class PrivateMounts {
    /** native/supervisor/mounts.c knows this prefix too. */
    private static final String PREFIX = "balefs-run-";

    private static final Pattern NAME = Pattern.compile(PREFIX + "[0-9a-f-]{36}");

    /** A dead mount fails every call at once. A mount that keeps a call waiting has a daemon that is restarting. */
    private static final Duration PROBE_TIMEOUT = Duration.ofSeconds(2);

    private PrivateMounts() {}

    /** Mounts on a new directory, which is removed when the mount closes. */
    static void mount(Mount mount) throws IOException {
        String mountPoint = LocalPaths.join(
                PathArguments.directory("temporary directory (TMPDIR)", TemporaryDirectory.defaultParent()),
                PREFIX + UUID.randomUUID());
        MountPointChecks.refuse(mountPoint);
        try {
            Fd.CWD.mkdir(Name.of(mountPoint), 0700);
        } catch (ErrnoException e) {
            throw new UserError("cannot create " + mountPoint + " (TMPDIR chooses another place)", e);
        }
        try {
            mount.mountAt(mountPoint);
        } catch (IOException e) {
            Fd.CWD.unlink(Name.of(mountPoint), true);
            throw e;
        }
        mount.removeMountPointOnClose();
    }

    static boolean isPrivateMountPoint(String path) {
        return NAME.matcher(LocalPaths.name(path)).matches();
    }

    /**
     * Removes the mounts that this user's jobs left behind when all their processes were killed at once. A directory
     * with no mount on it is left alone, because it may be a live mount point in another namespace or on another node.
     */
    static void clearDead() throws IOException {
        for (MountEntry mount : MountEntry.all()) {
            if (mount.isBalefs() && mount.owner() == Host.uid() && isPrivateMountPoint(mount.mountPoint())) {
                clearIfDead(mount);
            }
        }
    }

    private static void clearIfDead(MountEntry mount) {
        String path = mount.mountPoint();
        try {
            // Looking for the control socket first spares a live mount the request that isDead sends.
            if (Threads.within(
                    PROBE_TIMEOUT, path, () -> new ControlClient(mount).pid().isEmpty() && mount.isDead())) {
                Mounter.unmount(path, true);
                Fd.CWD.unlink(Name.of(path), true);
            }
        } catch (IOException e) {
            // The mount is alive, or another run has just cleared it. This job does not depend on it either way.
        }
    }
}
