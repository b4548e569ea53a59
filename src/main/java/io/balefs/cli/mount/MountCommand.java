package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.fuse.Mounter;
import io.balefs.index.MetadataIndex;
import io.balefs.mount.Daemon;
import io.balefs.mount.FilesystemStack;
import io.balefs.mount.MountPointChecks;
import io.balefs.mount.NodeCount;
import io.balefs.mount.PathArguments;
import io.balefs.mount.supervisor.Launcher;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.source.PosixSource;
import io.balefs.sys.Host;
import io.balefs.util.Installation;
import io.balefs.util.Threads;
import io.balefs.vfs.PackLocator;
import io.balefs.vfs.VfsSettings;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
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
    MountOptions options;

    @Mixin
    MountConfigFile configuration;

    /** bin/balefs acts on this, by not starting the process in the background. */
    @Option(names = "--foreground", description = "Stay attached and log to standard error.")
    boolean foreground;

    @Spec
    CommandSpec spec;

    @Override
    public Integer call() throws IOException {
        Threads.start("balefs-preload", MetadataIndex::loadLibrary);
        NativeSupervisor.require();
        configuration.apply(options, spec);
        String path = configuration.source(sourceArgument, spec);
        String target = mountPointArgument != null
                ? mountPointArgument
                : Objects.requireNonNullElse(configuration.mountPoint, path);
        options.nodes = NodeCount.of(Host::variable, List.of());
        VfsSettings settings = options.settings(
                PathArguments.resolve("source", path), PathArguments.resolve("mount point", target), spec);
        PathArguments.clearDeadMounts(target);
        try (PosixSource source = PathArguments.openSource(path, false)) {
            String mountPoint = PathArguments.mountPoint(target, source.location());
            Mounter.requireFuse();
            MountPointChecks.refuse(mountPoint);
            PathArguments.requireUncovered("balefs", Installation.launcher(), mountPoint);
            PathArguments.requireUncovered("Java", System.getProperty("java.home"), mountPoint);
            FilesystemStack session = new FilesystemStack(source, mountPoint, options, settings, null);
            try (Daemon daemon = new Daemon(session, options, null)) {
                daemon.mount(mountPoint);
                daemon.announce();
                PackLocator.OpenedPack pack = session.vfs.pack();
                Console.note("Mounted " + source.location() + " on " + mountPoint
                        + (pack == null
                                ? ", without a pack"
                                : source.isGone()
                                        ? ", a pack on its own"
                                        : ", with the pack " + pack.store().location()));
                if (Launcher.isWaiting()) {
                    Launcher.detach(session.logPath());
                    session.warnings.latest().forEach(warning -> Console.note("warning: " + warning.message()));
                }
                daemon.await();
            }
        }
        return 0;
    }
}
