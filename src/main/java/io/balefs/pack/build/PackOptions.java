package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.util.TaskRank;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * What the user asked of the packer.
 *
 * @param recipe turns the recipe of the existing pack, or the default recipe, into this run's
 * @param full whether to keep nothing that earlier runs packed
 * @param compact whether to rewrite the shards of which less than half is in use
 * @param rebind whether to refuse a source that is not the pack's own tree or a copy of it
 * @param grace how long a file must have been unreferenced to be pruned; null for no pruning
 * @param task which of a job's tasks this process is
 */
public record PackOptions(
        UnaryOperator<Manifest.Recipe> recipe,
        boolean full,
        boolean compact,
        boolean rebind,
        boolean dryRun,
        @Nullable Duration grace,
        TaskRank task) {
    /** A {@link #recipe} that changes the settings that are not null, and repeats the others. */
    public static UnaryOperator<Manifest.Recipe> overriding(
            @Nullable Long shardBytes,
            @Nullable Long maxFileBytes,
            @Nullable List<String> excludes,
            @Nullable String freshness) {
        return before -> new Manifest.Recipe(
                Objects.requireNonNullElse(shardBytes, before.shardBytes()),
                Objects.requireNonNullElse(maxFileBytes, before.maxFileBytes()),
                Objects.requireNonNullElse(excludes, before.excludes()),
                Objects.requireNonNullElse(freshness, before.freshness()));
    }
}
