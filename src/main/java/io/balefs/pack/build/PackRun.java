package io.balefs.pack.build;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackNames;
import io.balefs.source.Globs;
import io.balefs.source.PosixSource;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.TaskRank;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One attempt at packing a source.
 *
 * <p>Each task of a launch crawls the whole tree, packs the samples that hash to it, and leaves a mark. The task that
 * finds all the marks then runs as a lone packer would, finding nearly everything in the others' ledgers.
 */
final class PackRun implements AutoCloseable {
    /** A complete pack that would lose nine tenths of its files may be all that is left of them. */
    private static final int SUSPICIOUS_LOSS = 10;

    private final Packer.Options options;
    private final @Nullable PackDirectory directory;
    private final @Nullable WorkDirectory workDirectory;
    private final @Nullable Manifest base;
    private final Manifest.Recipe recipe;
    private final TemporaryDirectory scratch = new TemporaryDirectory("balefs-pack-");
    private final ScratchDb table = new ScratchDb(scratch.procPath());
    private final ShardTable shards = new ShardTable();
    private final PreviousPack previous;
    private final PackContext context;
    private final List<String> notes = new ArrayList<>();
    private boolean namesRewritten;

    /** A dry run has no workshop, and perhaps no directory. */
    PackRun(
            PosixSource source,
            Packer.Options options,
            @Nullable PackDirectory directory,
            @Nullable WorkDirectory workDirectory,
            PackPermissions permissions,
            PackProgress progress,
            Clock clock,
            AtomicBoolean exposed)
            throws IOException {
        this.options = options;
        this.namesRewritten = options.full();
        this.directory = directory;
        this.workDirectory = workDirectory;
        base = directory == null ? null : directory.current();
        recipe = options.recipe().apply(base == null ? Manifest.Recipe.DEFAULT : base.recipe());
        previous = new PreviousPack(table, shards, directory);
        context = new PackContext(source, permissions, excluded(recipe), previous, progress, clock, exposed);
    }

    /** The patterns may come from the manifest, which a mount reads without ever compiling them. */
    private static Globs excluded(Manifest.Recipe recipe) throws UserError {
        try {
            return new Globs(recipe.excludes());
        } catch (IllegalArgumentException e) {
            throw new UserError("the pack's manifest has a pattern that --exclude must replace", e);
        }
    }

    PackResult run(TaskRank task) throws IOException {
        String audience = context.permissions().digest();
        if (base != null && base.audience().isEmpty() && !options.full()) {
            throw new UserError(requireNonNull(directory).path
                    + " was made from archives, and may be the only copy of them; replace it with --full");
        }
        if (directory != null) {
            if (!previous.load(base, base != null && !base.audience().equals(audience))) {
                notes.add("The index was lost, and has been rebuilt from the shards and the source.");
            }
            ResumeLog.readAll(directory, previous, audience, "");
        }
        ResumeLog resumeLog = workDirectory == null ? null : new ResumeLog(workDirectory, shards, task.job());
        ShardWriter writer = workDirectory == null
                ? null
                : new ShardWriter(workDirectory, shards, recipe.shardBytes(), requireNonNull(resumeLog)::complete);
        MemberCopier copier = new MemberCopier(
                context, new MemberLoader(context, options, recipe.mostFileBytes()), table, writer, resumeLog);
        new Crawler(context, table).crawl();

        boolean shared = resumeLog != null && task.size() > 1;
        if (shared) {
            copier.copy(member -> taskOf(member, task) == task.rank(), options.full(), true);
            requireNonNull(resumeLog).complete();
            if (!isLastToFinish(task)) {
                return outcome(
                        PackResult.State.SHARE_DONE,
                        context.progress().writtenFiles(),
                        context.progress().writtenBytes(),
                        0,
                        false);
            }
            ResumeLog.readAll(requireNonNull(directory), previous, audience, task.job());
        }
        copier.copy(
                member -> !shared || (taskOf(member, task) != task.rank() && member.ofDirectory() == null),
                options.full() && !shared,
                false);
        return conclude(rewriteSpoiled(copier), audience);
    }

    /** The members of one sample go to one task. */
    private static int taskOf(ScratchDb.Member member, TaskRank task) {
        return (int) (new Name(ShardWriter.sampleKey(member.path()).getBytes(ISO_8859_1)).hash() % task.size());
    }

    private boolean isLastToFinish(TaskRank task) throws IOException {
        PackDirectory pack = requireNonNull(directory);
        Name meeting = Name.of("tasks-" + PackNames.id(base) + "-of-" + task.size());
        pack.fd.mkdir(meeting, 0700);
        try (Fd marks = pack.fd.openDirectory(meeting)) {
            marks.open(Name.of(Integer.toString(task.rank())), Fd.O_WRONLY | Fd.O_CREAT, 0600)
                    .close();
            Set<Name> done = new HashSet<>(marks.names());
            List<String> missing = IntStream.range(0, task.size())
                    .mapToObj(Integer::toString)
                    .filter(rank -> !done.contains(Name.of(rank)))
                    .toList();
            if (!missing.isEmpty()) {
                notes.add("The last task to finish publishes the pack. Not yet done: "
                        + String.join(", ", missing.subList(0, Math.min(20, missing.size())))
                        + ". If one has died, run it alone with --task N/" + task.size() + ".");
            }
            return missing.isEmpty();
        }
    }

    /** Packs again the files of shards that are mostly dead, or that hold what their readers may no longer see. */
    private IndexBuilder rewriteSpoiled(MemberCopier copier) throws IOException {
        IndexBuilder indexBuilder = new IndexBuilder(table, shards);
        Set<Integer> spoiled = new HashSet<>(
                context.exposed().get()
                        ? indexBuilder.used()
                        : options.compact() ? indexBuilder.usedBelow(0.5) : Set.of());
        if (base != null && !base.audience().equals(context.permissions().digest())) {
            spoiled.addAll(indexBuilder.usedBelow(1)); // new readers never could see what is dead in them
        }
        spoiled.removeIf(number -> !shards.isWhole(number) || isOwn(shards.nameOf(number)));
        if (context.exposed().get()) {
            notes.add(
                    "Some packed files have become more restricted than the pack, so its older shards are replaced and deleted at once.");
        } else if (options.compact()) {
            notes.add(HumanFormat.count(spoiled.size(), "shard is", "shards are") + " mostly dead"
                    + (spoiled.isEmpty() || options.dryRun() ? "." : ", and rewritten."));
        }
        if (spoiled.isEmpty()) {
            return indexBuilder;
        }
        namesRewritten = true;
        copier.copy(
                member -> {
                    PackEntry entry = member.ofDirectory() != null
                            ? null
                            : table.entry(member.directory(), member.path().name());
                    return entry == null
                            || entry.attributes().isSymlink()
                            || (entry.kind() == PackEntry.Kind.PACKED && spoiled.contains(entry.link()));
                },
                true,
                false);
        return new IndexBuilder(table, shards);
    }

    private boolean isOwn(String shard) {
        return workDirectory != null && shard.startsWith(workDirectory.name("shard", ""));
    }

    private PackResult conclude(IndexBuilder indexBuilder, String audience) throws IOException {
        if ((base == null || base.complete())
                && !options.full()
                && context.progress().leftOut().count(PackProgress.Reason.EXCLUDED) == 0
                && context.progress().found() * SUSPICIOUS_LOSS < previous.baseFiles()) {
            throw new UserError(
                    "the source has " + HumanFormat.count(context.progress().found()) + " of the pack's "
                            + HumanFormat.count(previous.baseFiles())
                            + " files left, so the pack may be their only copy; replace it with --full");
        }
        if (workDirectory == null) {
            if (directory != null && options.grace() != null) {
                notes.add("Would prune "
                        + Packer.describe(directory.unreferenced(directory.names(PackNames.PART), options.grace()))
                        + ".");
            }
            return outcome(
                    PackResult.State.PLANNED,
                    indexBuilder.files(),
                    indexBuilder.bytes(),
                    indexBuilder.used().stream().filter(shards::isWhole).count(),
                    indexBuilder.isComplete());
        }
        if (base != null
                && indexBuilder.digest() == previous.baseDigest()
                && workDirectory.writtenBytes() == 0
                && recipe.equals(base.recipe())
                && audience.equals(base.audience())) {
            workDirectory.concludeUnchanged();
            return outcome(
                    PackResult.State.UNCHANGED,
                    indexBuilder.files(),
                    indexBuilder.bytes(),
                    base.shards().size(),
                    base.complete());
        }
        // A shard of directories and symlinks alone has no file to keep it in use. It stays until those are written
        // again.
        Manifest manifest = indexBuilder.write(
                workDirectory,
                shard -> shard.payloadBytes() == 0 && (isOwn(shard.name()) || !namesRewritten),
                recipe,
                audience);
        if (base == null || !audience.equals(base.audience())) {
            workDirectory.protect(manifest.parts());
        }
        if (base != null && context.exposed().get()) {
            workDirectory.conceal(base.parts().stream()
                    .filter(part -> !manifest.parts().contains(part))
                    .toList()); // in case pruning has to wait
        }
        workDirectory.publish(manifest, base);
        return outcome(
                PackResult.State.PUBLISHED,
                indexBuilder.files(),
                indexBuilder.bytes(),
                manifest.shards().size(),
                manifest.complete());
    }

    private PackResult outcome(PackResult.State state, long files, long bytes, long shardCount, boolean complete) {
        return new PackResult(
                state,
                files,
                bytes,
                shardCount,
                workDirectory == null ? 0 : workDirectory.writtenBytes(),
                complete,
                context.permissions().whyPrivate(),
                notes);
    }

    @Override
    public void close() throws IOException {
        previous.close();
        table.close();
        scratch.close();
    }
}
