package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.OutsideLinks;
import io.balefs.pack.PackEntry;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.Globs;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * One attempt at packing a source. It loads what earlier runs packed, crawls the source, copies the members that are
 * new or changed, rewrites the shards that must go, and publishes the index and the manifest. One thread runs it.
 *
 * <p>In a job of several tasks, each task crawls the whole tree but copies only its own share; see {@link TaskShares}.
 * The task that finishes last then goes on as a lone packer would, and finds nearly everything in the others' resume
 * logs.
 */
final class PackRun {
    /** {@code --compact} rewrites a shard of which less than this fraction is in use. */
    private static final double COMPACT_BELOW = 0.5;

    private final PackOptions options;
    private final @Nullable PackDirectory directory;
    private final @Nullable WorkDirectory work;
    private final @Nullable Manifest base;
    private final PackPermissions permissions;
    private final PackProgress progress;
    private final ScratchDb scratch;
    private final String audience;
    private final ShardTable shards = new ShardTable();
    private final EntryTable entries;
    private final PreviousPack previous;
    private final Omissions omissions;
    private final List<String> notes = new ArrayList<>();

    /** The recipe's freshness may be filled in once the source has been crawled. */
    private Manifest.Recipe recipe;

    /** Whether this run has written the tar headers of all directories and symlinks again. */
    private boolean headersRewritten;

    /**
     * Prepares a run. A dry run has no work directory, and no pack directory unless one exists already.
     *
     * @param base the manifest that is current as the run begins, if there is one
     */
    PackRun(
            PackOptions options,
            @Nullable PackDirectory directory,
            @Nullable WorkDirectory work,
            @Nullable Manifest base,
            PackPermissions permissions,
            PackProgress progress,
            ScratchDb scratch,
            OpenFileCache openFiles)
            throws UserError {
        this.options = options;
        this.directory = directory;
        this.work = work;
        this.base = base;
        this.permissions = permissions;
        this.progress = progress;
        this.scratch = scratch;
        headersRewritten = options.full();
        recipe = options.recipe().apply(base == null ? Manifest.Recipe.DEFAULT : base.recipe());
        audience = permissions.audience();
        entries = new EntryTable(scratch);
        previous = new PreviousPack(scratch, shards, directory, openFiles);
        omissions = new Omissions(excluded(recipe), previous, progress);
    }

    /** The patterns may come from the manifest, which a mount reads without ever compiling them. */
    private static Globs excluded(Manifest.Recipe recipe) throws UserError {
        try {
            return new Globs(recipe.excludes());
        } catch (IllegalArgumentException e) {
            throw new UserError("the pack's manifest has a pattern that --exclude must replace", e);
        }
    }

    boolean exposesRestrictedFiles() {
        return omissions.exposesRestrictedFiles();
    }

    /** {@code host} is null unless the packer works in the background. */
    PackResult run(PosixSource source, Clock clock, TaskRank task, @Nullable BackgroundHost host) throws IOException {
        BackgroundRun background =
                host == null || work == null ? null : new BackgroundRun(host, source, work, base, scratch, clock);
        if (directory != null) {
            loadPrevious(directory, background == null ? "" : background.series());
        }
        MemberTable members = new MemberTable(scratch);
        new Crawler(source, permissions, omissions, scratch, members, entries, progress, clock, background).crawl();
        if (background != null) {
            background.announceSize(members, previous, progress, recipe.maxFileBytes());
        }

        MemberCopier.Output output =
                work == null ? null : outputTo(work, background == null ? task.job() : background.series());
        MemberLoader loader = new MemberLoader(
                source, permissions, previous, omissions, clock, recipe.maxFileBytes(), options.dryRun(), background);
        MemberCopier copier =
                new MemberCopier(source, loader, omissions, members, entries, progress, output, background);
        if (output == null || task.size() <= 1) {
            copier.copy(member -> true, /* rewrite= */ options.full(), /* logKept= */ background != null);
        } else {
            copier.copy(
                    member -> TaskShares.isInShare(member, task), /* rewrite= */ options.full(), /* logKept= */ true);
            output.resumeLog().complete();
            PackDirectory pack = requireNonNull(directory);
            List<String> unfinished = TaskShares.markDone(pack, base, task);
            if (!unfinished.isEmpty()) {
                notes.add(TaskShares.describeUnfinished(unfinished, task));
                return result(PackResult.State.SHARE_DONE, progress.writtenFiles(), progress.writtenBytes(), 0, false);
            }
            ResumeLog.readAll(pack, previous, audience, task.job());
            copier.copy(
                    member -> member instanceof Member.Leaf && !TaskShares.isInShare(member, task),
                    /* rewrite= */ false,
                    /* logKept= */ false);
        }

        IndexBuilder index = rewriteObsoleteShards(copier);
        if (!options.full()) {
            SourceCheck.refuseSuspiciousLoss(base, previous, progress);
        }
        adaptToPythonEnvironment(members);
        notes.addAll(LayoutAdvice.of(recipe, progress));
        if (index.hasSymlinks()) {
            // Following every link cannot be paused or resumed, so a background run makes do with a sample.
            progress.setOutsideLinks(
                    background == null ? LinkCount.of(source, members, entries) : OutsideLinks.look(source, clock));
        }
        Manifest.Links links = new Manifest.Links(source.location(), progress.outsideLinks());
        return work == null ? plan(index) : publish(work, index, links);
    }

    private void loadPrevious(PackDirectory pack, String trustedJob) throws IOException {
        if (base != null && base.isFromArchives() && !options.full()) {
            throw new UserError(
                    pack.path() + " was made from archives, and may be the only copy of them; replace it with --full");
        }
        if (!previous.load(base, audienceChanged() ? new Trust.Suspect() : new Trust.IfUnchanged())) {
            notes.add("The index was lost, and has been rebuilt from the shards and the source.");
        }
        ResumeLog.readAll(pack, previous, audience, trustedJob);
    }

    private boolean audienceChanged() {
        return base != null && !base.audience().equals(audience);
    }

    private MemberCopier.Output outputTo(WorkDirectory target, String job) {
        ResumeLog resumeLog = new ResumeLog(target, shards, job);
        return new MemberCopier.Output(
                new ShardWriter(target, shards, recipe.shardBytes(), resumeLog::complete), resumeLog);
    }

    /**
     * Packs again the files of older shards that are mostly dead, or that hold something which the audience may not
     * read. Returns the totals after that.
     */
    private IndexBuilder rewriteObsoleteShards(MemberCopier copier) throws IOException {
        IndexBuilder index = IndexBuilder.scan(entries, shards);
        Set<Integer> obsolete = new HashSet<>(
                exposesRestrictedFiles()
                        ? index.usedShards()
                        : options.compact() ? index.shardsUsedBelow(COMPACT_BELOW) : Set.of());
        if (audienceChanged()) {
            // A dead member is a deleted or replaced file, which new readers were never allowed to see.
            obsolete.addAll(index.shardsUsedBelow(1));
        }
        obsolete.removeIf(number -> !shards.isComplete(number) || isFromThisRun(shards.nameOf(number)));
        if (exposesRestrictedFiles()) {
            notes.add(
                    "Some packed files have become more restricted than the pack, so its older shards are replaced and deleted at once.");
        } else if (options.compact()) {
            notes.add(HumanFormat.count(obsolete.size(), "shard is", "shards are") + " mostly dead"
                    + (obsolete.isEmpty() || options.dryRun() ? "." : ", and rewritten."));
        }
        if (obsolete.isEmpty()) {
            return index;
        }
        // The index does not say which shard has the header of a directory or a symlink, so all of them are rewritten.
        headersRewritten = true;
        MemberCopier.Filter affected = member -> {
            PackEntry entry = member instanceof Member.Leaf leaf
                    ? entries.find(leaf.directory(), leaf.path().name())
                    : null;
            return entry == null
                    || entry.attributes().isSymlink()
                    || (entry.isPacked() && obsolete.contains(entry.shard()));
        };
        copier.copy(affected, /* rewrite= */ true, /* logKept= */ false);
        return IndexBuilder.scan(entries, shards);
    }

    private boolean isFromThisRun(String shard) {
        return work != null && shard.startsWith(work.name("shard", ""));
    }

    private void adaptToPythonEnvironment(MemberTable members) throws IOException {
        if (!PythonEnvironment.isRootOf(entries)) {
            return;
        }
        if (recipe.freshness().isEmpty()) {
            recipe = new Manifest.Recipe(
                    recipe.shardBytes(), recipe.maxFileBytes(), recipe.excludes(), PythonEnvironment.FRESHNESS);
            notes.add(PythonEnvironment.NOTE);
        }
        notes.addAll(PythonEnvironment.adviceOnBytecode(members));
    }

    private PackResult plan(IndexBuilder index) throws IOException {
        if (directory != null && options.grace() != null) {
            notes.add(Pruner.plan(directory, options.grace()));
        }
        long shardCount = index.usedShards().stream().filter(shards::isComplete).count();
        return result(PackResult.State.PLANNED, index.files(), index.bytes(), shardCount, index.isComplete());
    }

    private PackResult publish(WorkDirectory target, IndexBuilder index, Manifest.Links links) throws IOException {
        if (base != null
                && index.digest() == previous.baseDigest()
                && target.writtenBytes() == 0
                && recipe.equals(base.recipe())
                && !LinkCount.outdates(base, links)
                && !audienceChanged()) {
            target.finishUnchanged();
            return result(
                    PackResult.State.UNCHANGED,
                    index.files(),
                    index.bytes(),
                    base.shards().size(),
                    base.complete());
        }
        // No entry refers to a shard that holds only directories and symlinks. Such a shard stays in the manifest until
        // those headers are written again.
        Manifest manifest = index.write(
                        target,
                        scratch,
                        shard -> shard.payloadBytes() == 0 && (isFromThisRun(shard.name()) || !headersRewritten),
                        recipe,
                        audience)
                .withLinks(links);
        if (base == null || audienceChanged()) {
            target.directory().applyPermissions(manifest.parts(), permissions);
        }
        if (base != null && exposesRestrictedFiles()) {
            // Pruning deletes the old files next, but it has to wait if another packer is at work.
            target.directory()
                    .makePrivate(base.parts().stream()
                            .filter(part -> !manifest.parts().contains(part))
                            .toList());
        }
        target.publish(manifest, base);
        return result(
                PackResult.State.PUBLISHED,
                index.files(),
                index.bytes(),
                manifest.shards().size(),
                manifest.complete());
    }

    private PackResult result(PackResult.State state, long files, long bytes, long shardCount, boolean complete) {
        return new PackResult(
                state,
                files,
                bytes,
                shardCount,
                work == null ? 0 : work.writtenBytes(),
                complete,
                permissions.whyPrivate(),
                List.copyOf(notes));
    }
}
