package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** Packs a source, keeping whatever earlier runs have packed that is still current. */
public final class Packer {

    private static final int ATTEMPTS = 5;

    private final PosixSource source;
    private final Options options;
    private final Clock clock;
    private volatile PackProgress progress = new PackProgress();

    /**
     * What the user asked for.
     *
     * @param recipe turns that of the pack before, or the default, into this run's
     * @param full whether to keep nothing
     * @param rebind whether to refuse a source that is not the pack's own tree or a copy of it
     * @param grace how long a file must have been unreferenced to be pruned; null for no pruning
     */
    public record Options(
            UnaryOperator<Manifest.Recipe> recipe,
            boolean full,
            boolean compact,
            boolean rebind,
            boolean dryRun,
            @Nullable Duration grace,
            TaskRank task) {}

    public Packer(PosixSource source, Options options, Clock clock) {
        this.source = source;
        this.options = options;
        this.clock = clock;
    }

    public PackProgress progress() {
        return progress;
    }

    /** If it fails, or the process is stopped, the pack before stays, and finished shards wait for the next run. */
    public PackResult pack(String packPath) throws IOException {
        PackPermissions permissions = PackPermissions.of(source, packPath);
        try {
            if (!options.full) {
                SourceCheck.requireOwnTree(source, packPath, options.rebind);
            }
            if (options.dryRun) {
                try (PackDirectory existing =
                                LocalPaths.exists(packPath) ? new PackDirectory(packPath, source.metrics()) : null;
                        PackRun run = new PackRun(
                                source, options, existing, null, permissions, progress, clock, new AtomicBoolean())) {
                    return run.run(TaskRank.ALONE);
                }
            }
            for (int attempt = 1; ; attempt++) {
                try {
                    return write(packPath, permissions, attempt == 1 ? options.task : TaskRank.ALONE);
                } catch (PackDirectory.Overtaken e) {
                    if (attempt == ATTEMPTS) {
                        throw e;
                    }
                    progress = new PackProgress();
                }
            }
        } catch (ErrnoException e) {
            throw new UserError("cannot write the pack in " + packPath + " (--packs chooses another place)", e);
        }
    }

    private PackResult write(String packPath, PackPermissions permissions, TaskRank task) throws IOException {
        PackResult result;
        AtomicBoolean exposed = new AtomicBoolean();
        try (WorkDirectory workDirectory = new WorkDirectory(
                        packPath, source.stat(SourcePath.ROOT, false).uid(), permissions, source.metrics());
                PackRun run = new PackRun(
                        source,
                        options,
                        workDirectory.directory,
                        workDirectory,
                        workDirectory.permissions,
                        progress,
                        clock,
                        exposed)) {
            result = run.run(task);
        }
        if (result.state() != PackResult.State.SHARE_DONE && (options.grace != null || exposed.get())) {
            result.notes()
                    .add(prune(
                            packPath, exposed.get() ? Duration.ZERO : requireNonNull(options.grace), source.metrics()));
        }
        return result;
    }

    /** Deletes the files that no manifest has named for the grace period, and says what came of it. */
    public static String prune(String packPath, Duration grace, SourceMetrics metrics) throws IOException {
        try (PackDirectory directory = new PackDirectory(packPath, metrics)) {
            List<Manifest.Part> pruned = directory.prune(grace);
            if (pruned == null) {
                return "Nothing was pruned, because another packer is at work. Run with --prune again later.";
            }
            int waiting = directory
                    .unreferenced(directory.names(PackNames.PART), Duration.ZERO)
                    .size();
            return "Pruned " + describe(pruned)
                    + (waiting == 0
                            ? "."
                            : "; " + HumanFormat.count(waiting) + " more are within the grace period (--grace).");
        }
    }

    static String describe(List<Manifest.Part> parts) {
        return HumanFormat.count(parts.size(), "unreferenced file", "unreferenced files") + " ("
                + HumanFormat.size(
                        parts.stream().mapToLong(Manifest.Part::sizeBytes).sum()) + ")";
    }
}
