package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.index.MetadataIndex;
import io.balefs.measure.experiment.Recorder;
import io.balefs.mount.Daemon;
import io.balefs.mount.FilesystemStack;
import io.balefs.mount.NodeCount;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Threads;
import io.balefs.vfs.VfsSettings;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/**
 * What the supervisor runs after a daemon has ended. An older daemon names its successor's arguments, so they have to
 * keep working.
 */
@Command(hidden = true)
public final class ResumeCommand implements Callable<Integer> {
    @Option(names = "--source")
    String sourcePath = "";

    @Option(names = "--mountpoint")
    String mountPoint = "";

    @Option(names = "--device")
    String device = "";

    /** The predecessor's slot in the cache directory, which has its index. Empty if it had none. */
    @Option(names = "--slot")
    String slot = "";

    /** Whether the source is itself a pack. The first releases did not pass this on. */
    @Option(names = "--alone", arity = "1")
    @Nullable
    Boolean alone;

    /** On how many nodes the job runs, which only the first daemon may have been able to see. */
    @Option(names = "--nodes")
    @Nullable
    Integer nodes;

    /** The file of a job that is part of an experiment. */
    @Option(names = "--result")
    @Nullable
    String result;

    @Mixin
    MountOptions options;

    @Spec
    CommandSpec spec;

    public static List<String> arguments(
            FilesystemStack session, MountOptions options, String mountPoint, String device, @Nullable Recorder recorder)
            throws IOException {
        List<String> arguments = new ArrayList<>(List.of(
                "resume", "--source=" + session.source.location(), "--mountpoint=" + mountPoint, "--device=" + device));
        arguments.add("--alone=" + session.source.isGone());
        arguments.add("--nodes=" + options.nodes);
        if (session.slot != null) {
            arguments.add("--slot=" + LocalPaths.name(session.slot.path()));
        }
        if (recorder != null) {
            arguments.add("--result=" + recorder.path());
        }
        arguments.addAll(options.toArguments(session.cachePath));
        return arguments;
    }

    @Override
    public Integer call() throws IOException {
        Threads.start("balefs-preload", MetadataIndex::loadLibrary);
        NativeSupervisor.require();
        options.nodes = nodes != null ? nodes : NodeCount.of(Host::variable, List.of());
        VfsSettings settings = options.settings(sourcePath, mountPoint, spec);
        try (PosixSource source =
                        PosixSource.inherit(sourcePath, NativeSupervisor.Kept.SOURCE.inherited(), new SourceMetrics());
                Daemon daemon = new Daemon(
                        new FilesystemStack(source, mountPoint, options, settings, new FilesystemStack.Predecessor(slot, alone)),
                        options,
                        recorder())) {
            try {
                daemon.resume(mountPoint, device);
                daemon.announce();
                // An earlier release passed on less. Until the announcement, the supervisor could still go back to it.
                if (alone == null) {
                    daemon.nameSuccessor();
                }
            } catch (IOException | RuntimeException | Error e) {
                // Closing would unmount, and fail the requests in hand. The supervisor tries again.
                Console.error("cannot resume: " + e);
                Host.exit(ExitStatus.FAILED);
            }
            daemon.await();
        }
        return 0;
    }

    private @Nullable Recorder recorder() {
        try {
            return result == null ? null : Recorder.resume(result, sourcePath);
        } catch (IOException e) {
            ExperimentOptions.warn("this job's result cannot be recorded: " + e.getMessage());
            return null;
        }
    }
}
