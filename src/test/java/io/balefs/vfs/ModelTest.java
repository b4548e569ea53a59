package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.mount.MountOption;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.PackReader;
import io.balefs.pack.build.Pruner;
import io.balefs.pack.inspect.Unpacker;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.TreeMap;
import net.jqwik.api.AfterFailureMode;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;
import net.jqwik.api.constraints.Size;

/**
 * Drives a mount with random edits, packs, crashes, deleted caches and remounts, and runs every request through the
 * path that restarts it. The source is the model. Before the TTL has passed, whatever is read must be a whole version
 * that its path has had; afterwards, the whole tree must be equal. At all times, an id that the kernel holds must give
 * its file's bytes for as long as that file is unchanged.
 *
 * <p>The kernel remembers names for as long as the replies allow, and jobs make the mount put names on lease. So the
 * comparison also shows that every lease ends in time, for a reader that starts at the root and for one that starts in a
 * directory which it already holds.
 */
class ModelTest {
    private static final Duration TTL = Duration.ofSeconds(60);
    private static final int ENOUGH_CHECKS = 3_000_000;

    private static final int JOB_USES = 800;
    private static final int JOB_EPOCHS = 20;
    private static final int STEPS_PER_TTL = 16;

    enum Action {
        EDIT,
        PACK,
        PACK_AND_PRUNE,
        REMOUNT,
        CRASH,
        DELETE_CACHE_AND_CRASH,
        DELETE_PACK_AND_CRASH,
        MOVE_INDEX_TO_MEMORY,
        FORGET,
        READ_HELD_FILES,
        READ_AT_ONCE,
        RUN_JOB,
        COMPARE_WHEN_DUE
    }

    record Step(Action action, RandomTree.Edit edit, long seed) {}

    @Provide
    Arbitrary<List<Step>> steps() {
        Arbitrary<Action> actions = Arbitraries.of(Action.values()).withoutEdgeCases();
        return Combinators.combine(
                        Arbitraries.oneOf(
                                actions,
                                actions,
                                Arbitraries.just(Action.EDIT),
                                Arbitraries.of(Action.READ_AT_ONCE, Action.READ_HELD_FILES, Action.RUN_JOB)),
                        Arbitraries.of(RandomTree.Edit.class),
                        Arbitraries.longs())
                .as(Step::new)
                .list();
    }

    @Property(tries = 25, seed = "20261225", afterFailure = AfterFailureMode.RANDOM_SEED)
    void aMountShowsItsSource(
            @ForAll long treeSeed,
            @ForAll Freshness freshness,
            @ForAll("steps") @Size(min = 15, max = 40) List<Step> steps)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, freshness)) {
            for (Step step : steps) {
                trial.take(step);
            }
            trial.readHeldFiles();
            trial.compareWhenDue(1);
        }
    }

    /** The same with packs of the source's parent and of its subdirectories, which come and go in a store. */
    @Property(tries = 8, seed = "20261231", afterFailure = AfterFailureMode.RANDOM_SEED)
    void aMountShowsItsSourceThroughOverlappingPacks(
            @ForAll long treeSeed,
            @ForAll Freshness freshness,
            @ForAll("steps") @Size(min = 15, max = 30) List<Step> steps)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, freshness)) {
            trial.packOverlapping(3 * (treeSeed / 3), false);
            for (Step step : steps) {
                if (step.action == Action.PACK || step.action == Action.PACK_AND_PRUNE) {
                    trial.packOverlapping(step.seed, step.action == Action.PACK_AND_PRUNE);
                } else {
                    trial.take(step);
                }
            }
            trial.readHeldFiles();
            trial.compareWhenDue(1);
        }
    }

    /** Each edit meets names on lease, and is followed by nothing, by a crash, by a new pack or by a lost cache. */
    @Property(tries = 20, seed = "20261229", afterFailure = AfterFailureMode.RANDOM_SEED)
    void namesOnLeaseShowEveryChangeWithinTheTtl(
            @ForAll long treeSeed, @ForAll("steps") @Size(min = 3, max = 5) List<Step> steps) throws IOException {
        List<Action> sequels = List.of(Action.READ_AT_ONCE, Action.CRASH, Action.PACK, Action.DELETE_CACHE_AND_CRASH);
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, Freshness.AUTO)) {
            long leased = 0;
            for (Step step : steps) {
                trial.runJob();
                leased += trial.kernel.names.leased();
                trial.take(new Step(Action.EDIT, step.edit, step.seed));
                trial.take(new Step(sequels.get(Math.floorMod(step.seed, sequels.size())), step.edit, step.seed));
                trial.compareWhenDue(2);
            }
            assertThat(leased).isPositive();
        }
    }

    @Property(tries = 10, seed = "20261225", afterFailure = AfterFailureMode.RANDOM_SEED)
    void anyTreeSurvivesPackMountAndUnpack(@ForAll long treeSeed, @ForAll("steps") @Size(max = 12) List<Step> steps)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, Freshness.AUTO)) {
            for (Step step : steps) {
                trial.take(step);
            }
            trial.compareWithTheStandalonePack();
        }
    }

    /** A file as it was when the kernel was given an id for it. */
    private record Held(String path, Attributes attributes, String description) {}

    private static final class Trial implements AutoCloseable {
        private final FakeClock clock = new FakeClock();
        private final Path scratch;
        private final Path source;
        private final RandomTree tree;
        private final Freshness freshness;
        private final Map<Long, Held> held = new HashMap<>();
        private final Map<String, Entry> directories = new HashMap<>();
        private FakeKernel kernel;
        private boolean hasOverlappingPacks;

        Trial(Path scratch, long seed, Freshness freshness) throws IOException {
            this.freshness = freshness;
            this.scratch = scratch;
            source = Files.createDirectory(scratch.resolve("parent")).resolve("source");
            tree = new RandomTree(source, seed);
            if (seed % 2 == 0) {
                pack(seed);
            }
            kernel = mount(source, ENOUGH_CHECKS);
        }

        private void pack(long seed) throws IOException {
            // An emptied source replaces its pack only when told to.
            boolean full = seed % 5 == 0
                    || tree.snapshot().values().stream()
                                    .filter(file -> file.contains("regular"))
                                    .count()
                            < 3;
            InProcessMount.pack(source, 4096, seed % 3 == 0, full, clock);
        }

        /** Packs the parent, the source itself, or a few subdirectories, each of which may hold another. */
        void packOverlapping(long seed, boolean prune) throws IOException {
            hasOverlappingPacks = true;
            int kind = Math.floorMod(seed, 6);
            for (int i = 0; i < (kind == 1 || kind == 2 ? 1 : 3); i++) {
                Path directory = kind == 1 ? source.getParent() : kind == 2 ? source : tree.anySubdirectory(seed + i);
                if (directory != null) {
                    PackPlaces places = new PackPlaces(Optional.of(scratch + "/store"));
                    String pack = InProcessMount.pack(directory, places, 4096, false, true, clock);
                    if (prune) {
                        Pruner.prune(pack, Duration.ZERO, new SourceMetrics());
                    }
                }
            }
            clock.advance(Duration.ofSeconds(2));
            if (seed % 2 == 0) {
                kernel.mount().vfs().switchToNewPack();
            }
        }

        private FakeKernel mount(Path path, int checkRate) throws IOException {
            return new FakeKernel(
                    path,
                    scratch.resolve("cache"),
                    OptionalLong.empty(),
                    InProcessMount.settings(freshness, TTL, checkRate).with(MountOption.PACK_DIR, scratch + "/store"),
                    clock);
        }

        void take(Step step) throws IOException {
            int entriesAReply = 1 + Math.floorMod(step.seed, 3);
            switch (step.action) {
                case EDIT -> tree.edit(step.edit, step.seed);
                case PACK, PACK_AND_PRUNE -> {
                    pack(step.seed);
                    if (step.action == Action.PACK_AND_PRUNE) {
                        Pruner.prune(source + ".balefs", Duration.ZERO, new SourceMetrics());
                    }
                    clock.advance(Duration.ofSeconds(2));
                    kernel.mount().vfs().switchToNewPack();
                }
                case REMOUNT -> {
                    kernel.remount(step.seed % 4 == 0 ? OptionalLong.of(0) : OptionalLong.empty());
                    held.clear();
                }
                case CRASH -> kernel.crash(() -> {});
                case DELETE_CACHE_AND_CRASH -> kernel.crash(() -> remove("cache"));
                case DELETE_PACK_AND_CRASH ->
                    kernel.crash(() -> {
                        remove("parent/source.balefs");
                        remove("store");
                    });
                case MOVE_INDEX_TO_MEMORY -> kernel.mount().index().moveToMemory("a test");
                case FORGET -> {
                    kernel.forgetAll();
                    held.clear();
                }
                case READ_HELD_FILES -> readHeldFiles();
                case READ_AT_ONCE -> walk(Vfs.ROOT, "", entriesAReply, null);
                case RUN_JOB -> runJob();
                case COMPARE_WHEN_DUE -> compareWhenDue(entriesAReply);
            }
            assertThat(kernel.vfs().heldInodes()).isEqualTo(kernel.heldInodes());
        }

        /** Looks names up as often as it takes for the mount to see a job. */
        void runJob() throws IOException {
            directories.clear();
            for (int uses = 0, epoch = 0; uses < JOB_USES || epoch < JOB_EPOCHS; epoch++) {
                uses += 1 + lookUpAll(Vfs.ROOT, "");
            }
        }

        private int lookUpAll(long directory, String path) throws IOException {
            int found = 0;
            for (String name : RandomTree.names()) {
                try {
                    Entry entry = kernel.lookup(directory, name);
                    found += entry.exists() ? 1 : 0;
                    if (entry.attributes().isDirectory()) {
                        directories.put(path + "/" + name, entry);
                        found += lookUpAll(entry.id(), path + "/" + name);
                    }
                } catch (ErrnoException e) {
                    allowIfGone(e, null);
                }
            }
            return found;
        }

        /** A process whose working directory is one of these sends no request about that directory itself. */
        private void compareInHeldDirectories() throws IOException {
            for (Map.Entry<String, Entry> directory : directories.entrySet()) {
                Path path = Path.of(source + directory.getKey());
                for (String name : RandomTree.names()) {
                    Entry entry = kernel.names.get(directory.getValue().id(), name);
                    if (entry != null && entry.isLeased()) {
                        Attributes now = Fd.CWD.stat(Name.of(path.resolve(name).toString()), Fd.NOFOLLOW, 0);
                        assertThat(List.of(
                                        entry.attributes().inode(),
                                        entry.attributes().ctimeNanos()))
                                .as("the leased name %s/%s", directory.getKey(), name)
                                .containsExactly(now.inode(), now.ctimeNanos());
                    }
                }
            }
        }

        private void remove(String name) throws IOException {
            Fd.CWD.remove(Name.of(scratch.resolve(name).toString()));
        }

        void readHeldFiles() throws IOException {
            for (Map.Entry<Long, Held> pair : held.entrySet()) {
                Held file = pair.getValue();
                Path path = Path.of(source + file.path);
                if (Files.isRegularFile(path, LinkOption.NOFOLLOW_LINKS)
                        && path.toRealPath().equals(path)) {
                    Attributes now = Fd.CWD.stat(Name.of(path.toString()), Fd.NOFOLLOW, 0);
                    if (now.inode() == file.attributes.inode()
                            && now.sameData(file.attributes)
                            && !tree.wasOverwrittenKeepingMtime(now.inode())) {
                        assertThat(kernel.readAll(pair.getKey(), 1 << 20))
                                .as("the unchanged file %s", file.path)
                                .isEqualTo(Files.readAllBytes(path));
                    }
                }
            }
        }

        void compareWithTheStandalonePack() throws IOException {
            Files.setAttribute(source, "unix:mode", 0700); // or files that have been made private would stay out
            pack(3);
            kernel.close();
            Path pack = source.resolveSibling("source.balefs");
            kernel = mount(pack, 0);
            held.clear();
            compareWhenDue(2);

            Path restored = Files.createDirectory(source.resolveSibling("restored"));
            try (PosixSource from = PosixSource.open(pack.toString(), new SourceMetrics());
                    PosixSource to = PosixSource.open(restored.toString(), new SourceMetrics());
                    OpenFileCache open = new OpenFileCache()) {
                new Unpacker(new PackReader(from, Manifest.read(from), open, PackReader.Use.ONCE), to).run();
            }
            assertThat(RandomTree.snapshot(restored, RandomTree::describeCopy))
                    .isEqualTo(RandomTree.snapshot(source, RandomTree::describeCopy));
        }

        void compareWhenDue(int entriesAReply) throws IOException {
            boolean hasLeases = kernel.names.leased() > 0;
            kernel.pass(clock, TTL, hasLeases ? STEPS_PER_TTL : 1);
            if (freshness == Freshness.FROZEN || (freshness == Freshness.SAMPLED && hasLeases)) {
                kernel.mount().vfs().refresh(SourcePath.ROOT);
            }
            if (tree.takeChangedInPlace() && hasLeases) {
                // Only the sweep finds such a change in a file on lease, and the sweep runs while the files are in use.
                walk(Vfs.ROOT, "", entriesAReply, null);
                kernel.pass(clock, TTL.dividedBy(4), STEPS_PER_TTL);
            }
            compareInHeldDirectories();
            Map<String, String> seen = new TreeMap<>();
            seen.put("/", RandomTree.describe(kernel.getattr(Vfs.ROOT).attributes(), new byte[0]));
            walk(Vfs.ROOT, "", entriesAReply, seen);
            assertThat(seen).isEqualTo(tree.snapshot());
            // A pack that has been pruned or deleted under a mount counts as damaged.
            // A pack in the store is foreign once another directory has taken its source's name.
            List<String> allowed = new ArrayList<>(
                    List.of("source_edited", "source_changed", "pack_stale", "pack_damaged", "cache_disk"));
            if (hasOverlappingPacks) {
                allowed.add("pack_foreign");
            }
            assertThat(kernel.mount().warnings()).isSubsetOf(allowed);
        }

        /** With {@code seen}, everything must be current and is put there. Without, things may have gone. */
        private void walk(long directory, String path, int entriesAReply, Map<String, String> seen) throws IOException {
            Map<String, Entry> listed = new HashMap<>();
            try {
                listed = kernel.list(directory, entriesAReply);
            } catch (ErrnoException e) {
                allowIfGone(e, seen);
            }
            for (String name : RandomTree.names()) {
                try {
                    Entry entry = listed.get(name) != null ? listed.get(name) : kernel.resolve(directory, name);
                    if (seen != null) {
                        assertThat(entry.exists()).as("%s/%s", path, name).isEqualTo(listed.containsKey(name));
                    }
                    if (entry.exists()) {
                        visit(entry, path + "/" + name, entriesAReply, seen);
                    }
                } catch (ErrnoException e) {
                    allowIfGone(e, seen);
                }
            }
        }

        private static void allowIfGone(ErrnoException error, Map<String, String> seen) throws ErrnoException {
            if (seen != null || !(error.is(Errno.ESTALE) || error.isAbsent())) {
                throw error;
            }
        }

        private void visit(Entry entry, String path, int entriesAReply, Map<String, String> seen) throws IOException {
            Attributes attributes = entry.attributes();
            int piece = entry.size() > 100_000 ? 300_001 : entry.id() % 2 == 0 ? 1 << 20 : 3000;
            byte[] content = attributes.isRegular()
                    ? kernel.readAll(entry.id(), piece)
                    : attributes.isSymlink()
                            ? FakeKernel.request(() -> kernel.vfs().readlink(entry.id()))
                            : new byte[0];
            String description = RandomTree.describe(attributes, content);
            // Such a write looks like a change of ctime alone, through which a reader goes on, as it would without
            // balefs.
            boolean racesAWrite = tree.wasOverwrittenKeepingMtime(attributes.inode());
            if (attributes.isDirectory()) {
                walk(entry.id(), path, entriesAReply, seen);
            } else if (!racesAWrite) {
                assertThat(held.computeIfAbsent(entry.id(), id -> new Held(path, attributes, description)).description)
                        .as("the version that the id of %s names", path)
                        .isEqualTo(description);
            }
            if (attributes.isRegular() && !(racesAWrite && entry.size() > PackEntry.MAX_SMALL_BYTES)) {
                assertThat(tree.everHeld(path, content))
                        .as("%s has had the bytes read", path)
                        .isTrue();
            }
            if (seen != null) {
                seen.put(path, description);
            }
        }

        @Override
        public void close() throws IOException {
            kernel.close();
        }
    }
}
