package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Clock;
import io.balefs.util.TaskRank;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * Packs a source, keeping whatever earlier runs have packed that is still current. Each attempt is a {@link PackRun};
 * another attempt follows when another packer publishes first. One thread packs, and any may watch the progress.
 */
public final class Packer {
    private static final int MAX_ATTEMPTS = 5;

    private final PosixSource source;
    private final PackOptions options;
    private final Clock clock;
    private final @Nullable BackgroundHost host;
    private volatile PackProgress progress = new PackProgress();

    public Packer(PosixSource source, PackOptions options, Clock clock) {
        this(source, options, clock, null);
    }

    /** With a host, the packer works in the background of a job. */
    public Packer(PosixSource source, PackOptions options, Clock clock, @Nullable BackgroundHost host) {
        this.host = host;
        this.source = source;
        this.options = options;
        this.clock = clock;
    }

    /** The progress of the current attempt. */
    public PackProgress progress() {
        return progress;
    }

    /**
     * If packing fails, or the process is stopped, the existing pack stays, and finished shards wait for the next run.
     */
    public PackResult pack(String packPath) throws IOException {
        PackPermissions permissions = PackPermissions.of(source, packPath);
        try {
            if (!options.full()) {
                SourceCheck.requireOwnTree(source, packPath, options.rebind());
            }
            if (options.dryRun()) {
                try (PackDirectory existing = PackDirectory.openIfExists(packPath, source.metrics())) {
                    return attempt(existing, null, permissions, TaskRank.SINGLE_TASK)
                            .result();
                }
            }
            for (int attempt = 1; ; attempt++) {
                try {
                    return writeAndPrune(packPath, permissions, attempt == 1 ? options.task() : TaskRank.SINGLE_TASK);
                } catch (PublishConflictException e) {
                    if (attempt == MAX_ATTEMPTS) {
                        throw e;
                    }
                    progress = new PackProgress();
                }
            }
        } catch (ErrnoException e) {
            throw new UserError("cannot write the pack in " + packPath + " (--packs chooses another place)", e);
        }
    }

    private PackResult writeAndPrune(String packPath, PackPermissions permissions, TaskRank task) throws IOException {
        Attempt attempt;
        int sourceOwner = source.stat(SourcePath.ROOT, false).uid();
        try (WorkDirectory work = WorkDirectory.open(packPath, sourceOwner, permissions, source.metrics())) {
            attempt = attempt(work.directory(), work, work.permissions(), task);
        }
        // Pruning comes after the work directory is closed, because it does nothing while any packer is at work.
        Duration grace = attempt.exposesRestrictedFiles ? Duration.ZERO : options.grace();
        return grace == null || attempt.result.state() == PackResult.State.SHARE_DONE
                ? attempt.result
                : attempt.result.withNote(Pruner.prune(packPath, grace, source.metrics()));
    }

    /** How an attempt ended, and whether older shards hold files that the pack's audience may no longer read. */
    private record Attempt(PackResult result, boolean exposesRestrictedFiles) {}

    private Attempt attempt(
            @Nullable PackDirectory directory, @Nullable WorkDirectory work, PackPermissions permissions, TaskRank task)
            throws IOException {
        try (ScratchDb scratch = ScratchDb.open(
                        host == null ? TemporaryDirectory.defaultParent() : host.scratchPath(), "balefs-pack-");
                OpenFileCache openFiles = new OpenFileCache()) {
            Manifest base = directory == null ? null : directory.current();
            PackRun run = new PackRun(options, directory, work, base, permissions, progress, scratch, openFiles);
            PackResult result = run.run(source, clock, task, host);
            return new Attempt(result, run.exposesRestrictedFiles());
        }
    }
}
