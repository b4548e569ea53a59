package io.balefs.pack;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.Objects.requireNonNull;

import io.balefs.source.Globs;
import io.balefs.source.Source;
import io.balefs.sys.Clock;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.Placement;
import io.balefs.sys.TemporaryDirectory;
import io.balefs.sys.Words;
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
    private final @Nullable Workshop workshop;
    private final @Nullable Manifest base;
    private final Manifest.Recipe recipe;
    private final TemporaryDirectory scratch = new TemporaryDirectory("balefs-pack-");
    private final Worktable table = new Worktable(scratch.procPath());
    private final Shards shards = new Shards();
    private final Memory memory;
    private final Survey survey;
    private final List<String> notes = new ArrayList<>();
    private boolean namesRewritten;

    /** A dry run has no workshop, and perhaps no directory. */
    PackRun(
            Source source,
            Packer.Options options,
            @Nullable PackDirectory directory,
            @Nullable Workshop workshop,
            Audience audience,
            Tally tally,
            Clock clock,
            AtomicBoolean exposed)
            throws IOException {
        this.options = options;
        this.namesRewritten = options.full();
        this.directory = directory;
        this.workshop = workshop;
        base = directory == null ? null : directory.current();
        recipe = options.recipe().apply(base == null ? Manifest.Recipe.DEFAULT : base.recipe());
        memory = new Memory(table, shards, directory);
        survey = new Survey(source, audience, excluded(recipe), memory, tally, clock, exposed);
    }

    /** The patterns may come from the manifest, which a mount reads without ever compiling them. */
    private static Globs excluded(Manifest.Recipe recipe) throws Failure {
        try {
            return new Globs(recipe.excludes());
        } catch (IllegalArgumentException e) {
            throw new Failure("the pack's manifest has a pattern that --exclude must replace", e);
        }
    }

    Outcome run(Placement task) throws IOException {
        String audience = survey.audience().digest();
        if (base != null && base.audience().isEmpty() && !options.full()) {
            throw new Failure(requireNonNull(directory).path
                    + " was made from archives, and may be the only copy of them; replace it with --full");
        }
        if (directory != null) {
            if (!memory.load(base, base != null && !base.audience().equals(audience))) {
                notes.add("The index was lost, and has been rebuilt from the shards and the source.");
            }
            Ledger.readAll(directory, memory, audience, "");
        }
        Ledger ledger = workshop == null ? null : new Ledger(workshop, shards, task.job());
        ShardWriter writer = workshop == null
                ? null
                : new ShardWriter(workshop, shards, recipe.shardBytes(), requireNonNull(ledger)::complete);
        Copier copier = new Copier(survey, new Reader(survey, options, recipe.mostFileBytes()), table, writer, ledger);
        new Crawler(survey, table).crawl();

        boolean shared = ledger != null && task.size() > 1;
        if (shared) {
            copier.copy(member -> taskOf(member, task) == task.rank(), options.full(), true);
            requireNonNull(ledger).complete();
            if (!isLastToFinish(task)) {
                return outcome(
                        Outcome.State.SHARE_DONE,
                        survey.tally().writtenFiles(),
                        survey.tally().writtenBytes(),
                        0,
                        false);
            }
            Ledger.readAll(requireNonNull(directory), memory, audience, task.job());
        }
        copier.copy(
                member -> !shared || (taskOf(member, task) != task.rank() && member.ofDirectory() == null),
                options.full() && !shared,
                false);
        return conclude(rewriteSpoiled(copier), audience);
    }

    /** The members of one sample go to one task. */
    private static int taskOf(Worktable.Member member, Placement task) {
        return (int) (new Name(ShardWriter.sampleKey(member.path()).getBytes(ISO_8859_1)).hash() % task.size());
    }

    private boolean isLastToFinish(Placement task) throws IOException {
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
    private Census rewriteSpoiled(Copier copier) throws IOException {
        Census census = new Census(table, shards);
        Set<Integer> spoiled = new HashSet<>(
                survey.exposed().get() ? census.used() : options.compact() ? census.usedBelow(0.5) : Set.of());
        if (base != null && !base.audience().equals(survey.audience().digest())) {
            spoiled.addAll(census.usedBelow(1)); // new readers never could see what is dead in them
        }
        spoiled.removeIf(number -> !shards.isWhole(number) || isOwn(shards.nameOf(number)));
        if (survey.exposed().get()) {
            notes.add(
                    "Some packed files have become more restricted than the pack, so its older shards are replaced and deleted at once.");
        } else if (options.compact()) {
            notes.add(Words.count(spoiled.size(), "shard is", "shards are") + " mostly dead"
                    + (spoiled.isEmpty() || options.dryRun() ? "." : ", and rewritten."));
        }
        if (spoiled.isEmpty()) {
            return census;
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
        return new Census(table, shards);
    }

    private boolean isOwn(String shard) {
        return workshop != null && shard.startsWith(workshop.name("shard", ""));
    }

    private Outcome conclude(Census census, String audience) throws IOException {
        if ((base == null || base.complete())
                && !options.full()
                && survey.tally().leftOut().count(Tally.Reason.EXCLUDED) == 0
                && survey.tally().found() * SUSPICIOUS_LOSS < memory.baseFiles()) {
            throw new Failure("the source has " + Words.count(survey.tally().found()) + " of the pack's "
                    + Words.count(memory.baseFiles())
                    + " files left, so the pack may be their only copy; replace it with --full");
        }
        if (workshop == null) {
            if (directory != null && options.grace() != null) {
                notes.add("Would prune "
                        + Packer.describe(directory.unreferenced(directory.names(PackNames.PART), options.grace()))
                        + ".");
            }
            return outcome(
                    Outcome.State.PLANNED,
                    census.files(),
                    census.bytes(),
                    census.used().stream().filter(shards::isWhole).count(),
                    census.isComplete());
        }
        if (base != null
                && census.digest() == memory.baseDigest()
                && workshop.writtenBytes() == 0
                && recipe.equals(base.recipe())
                && audience.equals(base.audience())) {
            workshop.concludeUnchanged();
            return outcome(
                    Outcome.State.UNCHANGED,
                    census.files(),
                    census.bytes(),
                    base.shards().size(),
                    base.complete());
        }
        // A shard of directories and symlinks alone has no file to keep it in use. It stays until those are written
        // again.
        Manifest manifest = census.write(
                workshop,
                shard -> shard.payloadBytes() == 0 && (isOwn(shard.name()) || !namesRewritten),
                recipe,
                audience);
        if (base == null || !audience.equals(base.audience())) {
            workshop.protect(manifest.parts());
        }
        if (base != null && survey.exposed().get()) {
            workshop.conceal(base.parts().stream()
                    .filter(part -> !manifest.parts().contains(part))
                    .toList()); // in case pruning has to wait
        }
        workshop.publish(manifest, base);
        return outcome(
                Outcome.State.PUBLISHED,
                census.files(),
                census.bytes(),
                manifest.shards().size(),
                manifest.complete());
    }

    private Outcome outcome(Outcome.State state, long files, long bytes, long shardCount, boolean complete) {
        return new Outcome(
                state,
                files,
                bytes,
                shardCount,
                workshop == null ? 0 : workshop.writtenBytes(),
                complete,
                survey.audience().whyPrivate(),
                notes);
    }

    @Override
    public void close() throws IOException {
        memory.close();
        table.close();
        scratch.close();
    }
}
