package io.balefs.cli;

import io.balefs.control.ControlServer;
import io.balefs.fuse.JnrFuseTransport;
import io.balefs.fuse.KernelTransport;
import io.balefs.fuse.Mounts;
import io.balefs.fuse.Transport;
import io.balefs.index.Index;
import io.balefs.source.Source;
import io.balefs.sys.Cleanup;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Threads;
import io.balefs.vfs.Settings;
import java.io.IOException;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        description = "Mount a dataset read-only. Returns once it is being served.",
        sortOptions = false,
        abbreviateSynopsis = true)
final class MountCommand implements Callable<Integer> {
    @Parameters(index = "0", paramLabel = "SOURCE", description = "The dataset's directory.")
    String sourceArgument;

    @Parameters(
            index = "1",
            arity = "0..1",
            paramLabel = "MOUNTPOINT",
            description = "An empty directory (default: over SOURCE).")
    @Nullable
    String mountPointArgument;

    @Mixin
    MountOptions options;

    /** bin/balefs acts on this, by not starting the process in the background. */
    @Option(names = "--foreground", description = "Stay attached and log to standard error.")
    boolean foreground;

    @Spec
    CommandSpec spec;

    @Override
    public Integer call() throws IOException {
        Threads.start("balefs-preload", Index::loadLibrary);
        String target = mountPointArgument != null ? mountPointArgument : sourceArgument;
        Settings settings;
        try {
            settings =
                    options.settings(Places.resolve("source", sourceArgument), Places.resolve("mount point", target));
        } catch (IllegalArgumentException e) {
            throw new ParameterException(spec.commandLine(), e.getMessage(), e);
        }
        Places.clearDeadMounts(target);
        try (Source source = Places.openSource(sourceArgument)) {
            String mountPoint = Places.mountPoint(target, source.location());
            Mounts.requireFuse();
            serve(new Session(source, mountPoint, options, settings), mountPoint);
        }
        return 0;
    }

    /** Serves until the mount is unmounted. A signal unmounts it. */
    private void serve(Session session, String mountPoint) throws IOException {
        AtomicReference<MountEntry> ours = new AtomicReference<>();
        Cleanup shutdown = new Cleanup(() -> {
            try (session) {
                if (MountEntry.at(mountPoint)
                        .filter(mount -> mount.equals(ours.get()))
                        .isPresent()) {
                    Mounts.unmount(mountPoint, true);
                }
            }
        });
        try (shutdown) {
            String source = session.source.location();
            Transport transport = options.transport == MountOptions.TransportKind.KERNEL
                    ? KernelTransport.mount(session.vfs, source, mountPoint, session.warnings)
                    : JnrFuseTransport.mount(session.vfs, source, mountPoint, session.warnings);
            MountEntry mount = Places.mountAt(mountPoint);
            ours.set(mount);
            ControlServer control = ControlServer.start(mount, new Controls(session, options, mountPoint, transport));
            Host.leaveWorkingDirectory();
            Console.note("Mounted " + source + " on " + mountPoint
                    + (session.pack == null
                            ? ", without a pack"
                            : ", with the pack " + session.pack.store().location()));
            if (Launcher.isWaiting()) {
                Launcher.detach(session.logPath);
                session.warnings.latest().forEach(warning -> Console.note("warning: " + warning.message()));
            }
            transport.awaitUnmount();
            ours.set(null); // its device number may already belong to a new mount
            control.close();
        }
    }
}
