package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.measure.gpu.NodeGpus;
import io.balefs.mount.Daemon;
import io.balefs.mount.FilesystemStack;
import io.balefs.mount.Mount;
import io.balefs.mount.MountPointChecks;
import io.balefs.mount.MountSpec;
import io.balefs.mount.NodeCount;
import io.balefs.mount.supervisor.Launcher;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.sys.Host;
import io.balefs.vfs.packs.PackLocator;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        description = "Mount a dataset. Returns once it is being served.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class MountCommand implements Callable<Integer> {
    @Parameters(index = "0", arity = "0..1", paramLabel = "SOURCE", description = "The dataset's directory.")
    @Nullable
    String sourceArgument;

    @Parameters(
            index = "1",
            arity = "0..1",
            paramLabel = "MOUNTPOINT",
            description = "An empty directory (default: over SOURCE).")
    @Nullable
    String mountPointArgument;

    @Mixin
    CommandSpec mountFlags = MountFlags.create();

    @Mixin
    MountConfigFile configuration;

    /** bin/balefs acts on this, by not starting the process in the background. */
    @Option(
            names = "--foreground",
            order = MountFlags.AFTER_MOUNT_OPTIONS + 1,
            description = "Stay attached and log to standard error.")
    boolean foreground;

    @Spec
    CommandSpec command;

    @Override
    public Integer call() throws IOException {
        Daemon.loadLibrariesInBackground();
        NativeSupervisor supervisor = NativeSupervisor.connect();
        Map<String, List<String>> options = configuration.read(command);
        String source = configuration.source(sourceArgument, command);
        MountSpec spec = new MountSpec(
                source,
                configuration.mountPoint(mountPointArgument, source),
                options,
                NodeCount.of(Host::variable, List.of()));
        spec.check();
        MountPointChecks.clearDeadMounts(spec.mountPoint(), path -> Console.note("Cleared a dead mount at " + path));
        try (Daemon daemon = Daemon.start(supervisor, NodeGpus::new)) {
            Mount mount = daemon.mount(spec);
            FilesystemStack stack = mount.stack();
            PackLocator.OpenedPack pack = stack.vfs().pack();
            Console.note("Mounted " + mount.spec().source() + " on " + mount.mountPoint()
                    + (pack == null
                            ? ", without a pack"
                            : stack.isStandalone()
                                    ? ", a pack on its own"
                                    : ", with the pack " + pack.files().location()));
            if (Launcher.isWaiting()) {
                Launcher.detach(stack.logPath(), supervisor);
                stack.warnings().latest().forEach(warning -> Console.note("warning: " + warning.message()));
            }
            mount.logAdvice();
            Host.leaveWorkingDirectory();
            daemon.awaitNoMounts();
        }
        return 0;
    }
}
